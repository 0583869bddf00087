"""Testing the claims of Fu et al. (ICML 2022): what to train, what to measure and how to judge."""

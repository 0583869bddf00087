"""One-step games given by a payoff."""

"""One run on several devices or hosts."""

"""A run on disk: its folder, config, tensors and migrations."""

"""Finishing runs whose folders are written, several at once."""

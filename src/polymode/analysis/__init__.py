"""Answers about games and trained policies."""

"""Compiled environments. Nothing here knows a method."""

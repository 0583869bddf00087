"""Copying a run's metrics to other tools."""

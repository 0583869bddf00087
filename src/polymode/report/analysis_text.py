"""A released import path."""

from polymode.report.text.analysis import describe

__all__ = ["describe"]

"""What can be known about a one-step game without training."""

from polymode.analysis.payoff.summary import Analysis, analyze_table

__all__ = ["Analysis", "analyze_table"]

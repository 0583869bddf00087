"""A released import path."""

from polymode.report.figures.heatmaps import draw_analysis, draw_joint_tables

__all__ = ["draw_analysis", "draw_joint_tables"]

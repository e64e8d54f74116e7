"""Judging a model: metrics, label-free validation, plots and the report."""

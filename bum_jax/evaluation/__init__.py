"""Judging a model: metrics, label-free evidence and plots."""

"""Benchmark data sets by name."""

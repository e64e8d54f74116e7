"""Side-by-side timing against PyTorch. See docs/performance.md."""

"""The one loop, and what it needs: devices, data pools, checkpoints and the run folder."""

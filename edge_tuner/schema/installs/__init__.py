"""What Edge Tuner is to install on a machine, and what it has installed there."""

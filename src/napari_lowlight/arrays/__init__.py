"""Arrays in memory: axes, value ranges and the `Picture` type."""

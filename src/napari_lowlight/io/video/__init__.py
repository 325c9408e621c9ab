"""Video through PyAV, one frame at a time."""

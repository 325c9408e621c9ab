"""Arrays and files: axes, levels, reading and writing."""

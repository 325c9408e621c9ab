"""Files: one module a format, atomic writes, and finding and pairing images."""

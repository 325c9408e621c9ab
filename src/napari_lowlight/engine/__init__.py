"""Tiles, devices, lazy arrays and the preview: one path for every restorer and every interface."""

"""Denoising a measurement: the result is float32 in the input's units, and local sums are kept."""

"""Cameras, specimens and detectors, simulated a batch at a time on the training device.

Nothing here reads a value back, branches on one or copies one from the host, so it can be part of a CUDA graph.
The ranges of the random draws are those that the bundled models were trained with.
"""

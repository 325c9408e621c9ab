"""Datasets make batches: real crops on the host, and whatever is simulated on the training device."""

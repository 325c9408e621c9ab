"""Adapting `fluorescence` to noisy images that have no references.

The noise is measured in the images. The network learns to remove such noise from simulated specimens, and Stein's
unbiased risk estimate tells whether that helps on the images themselves.
"""

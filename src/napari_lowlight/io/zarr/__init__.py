"""Zarr arrays and OME-Zarr: single images, plates, and the stores of bioformats2raw."""

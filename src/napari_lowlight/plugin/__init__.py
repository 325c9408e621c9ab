"""The napari panels: thin layers on the library."""

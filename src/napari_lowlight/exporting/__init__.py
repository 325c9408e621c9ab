"""Models as files that other programs run: ONNX, and bioimage.io packages."""

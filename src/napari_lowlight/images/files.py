IMAGE_SUFFIXES={".png"}
def imread(p):
    import numpy, PIL.Image
    return numpy.array(PIL.Image.open(p).convert("RGB"))

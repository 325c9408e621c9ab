"""Rectangles in a plane, and the arithmetic of cutting one up."""

Box = tuple[slice, slice]  # rows and columns
Size = tuple[int, int]
EVERYTHING: Box = (slice(None), slice(None))


def ceil_div(value: int, divisor: int) -> int:
    return (value + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def equal_parts(length: int, longest: int) -> int:
    """The length of the fewest equal parts that cover `length`.

    >>> equal_parts(1100, 1024)
    550
    """
    return ceil_div(length, ceil_div(length, longest))


def whole(size: Size) -> Box:
    return slice(0, size[0]), slice(0, size[1])


def extent(box: Box) -> Size:
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def within(box: Box, outer: Box) -> Box:
    """The same pixels, counted from the corner of `outer`."""
    top, left = outer[0].start, outer[1].start
    return slice(box[0].start - top, box[0].stop - top), slice(box[1].start - left, box[1].stop - left)


def spans(part: slice, step: int) -> list[slice]:
    return [slice(start, min(start + step, part.stop)) for start in range(part.start, part.stop, step)]


def grid(box: Box, step: Size) -> list[Box]:
    """Cut a box into smaller ones, row by row."""
    return [(rows, columns) for rows in spans(box[0], step[0]) for columns in spans(box[1], step[1])]

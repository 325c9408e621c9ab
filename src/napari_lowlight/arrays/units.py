"""Units of length and time, by the symbols that a `Picture` uses."""

from typing import NamedTuple


class Unit(NamedTuple):
    name: str  # as OME-Zarr spells it
    size: float  # in micrometres or seconds


LENGTHS = {
    "pm": Unit("picometer", 1e-6),
    "Å": Unit("angstrom", 1e-4),
    "nm": Unit("nanometer", 1e-3),
    "µm": Unit("micrometer", 1.0),
    "mm": Unit("millimeter", 1e3),
    "cm": Unit("centimeter", 1e4),
    "inch": Unit("inch", 25_400.0),
    "dm": Unit("decimeter", 1e5),
    "ft": Unit("foot", 304_800.0),
    "m": Unit("meter", 1e6),
    "km": Unit("kilometer", 1e9),
}
TIMES = {
    "fs": Unit("femtosecond", 1e-15),
    "ps": Unit("picosecond", 1e-12),
    "ns": Unit("nanosecond", 1e-9),
    "µs": Unit("microsecond", 1e-6),
    "ms": Unit("millisecond", 1e-3),
    "s": Unit("second", 1.0),
    "min": Unit("minute", 60.0),
    "h": Unit("hour", 3600.0),
    "d": Unit("day", 86_400.0),
}
UNITS = LENGTHS | TIMES
PRINT_UNITS = ("inch", "cm")  # a photo's dots per inch are no physical size
_SYMBOLS = {unit.name: symbol for symbol, unit in UNITS.items()} | {
    "um": "µm", "micron": "µm", "in": "inch", "inche": "inch", "us": "µs", "usec": "µs", "msec": "ms", "sec": "s",
    "hr": "h", "pixel": "", "px": "",
}  # fmt: skip


def symbol_of(name: str) -> str:
    """The one spelling of a unit. Pixels are no unit, and an unknown one stays as it is.

    >>> symbol_of("microns"), symbol_of("nanometre"), symbol_of("pixels"), symbol_of("furlong")
    ('µm', 'nm', '', 'furlong')
    """
    name = name.strip().replace("\N{GREEK SMALL LETTER MU}", "µ").replace("\N{ANGSTROM SIGN}", "Å")
    word = name.lower().replace("metre", "meter")
    return name if name in UNITS else _SYMBOLS.get(word, _SYMBOLS.get(word.removesuffix("s"), name))


def converted(value: float, unit: str | None, to: str | None) -> float | None:
    """None unless both are lengths, both are times, or they are the same."""
    for kind in (LENGTHS, TIMES):
        if unit in kind and to in kind:
            return value * (kind[unit].size / kind[to].size)
    return value if unit == to else None

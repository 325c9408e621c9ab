"""The panels' plots, readable on either theme."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pyqtgraph

from .panel import GREY

_BLUE, _ORANGE = "#3d8fd1", "#e08e0b"
_COLOURS = (_BLUE, _ORANGE, "#2ca581", "#cc6fae", "#8d8d3a")
_MOST_POINTS, _MOST_DOTS = 300, 2000


def _canvas(height: int) -> pyqtgraph.GraphicsLayoutWidget:
    canvas = pyqtgraph.GraphicsLayoutWidget()
    canvas.setBackground(None)
    canvas.setStyleSheet("background: transparent")
    canvas.setFixedHeight(height)
    return canvas


def _plot(canvas: pyqtgraph.GraphicsLayoutWidget, row: int, label: str) -> pyqtgraph.PlotItem:
    plot = canvas.addPlot(row=row, col=0, enableMenu=False)
    plot.setLabel("left", label, color=GREY)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    plot.getAxis("left").setWidth(68)
    for side in ("left", "bottom"):
        plot.getAxis(side).enableAutoSIPrefix(False)
        plot.getAxis(side).setPen(GREY)
        plot.getAxis(side).setTextPen(GREY)
    return plot


class Curves:
    """Live loss and validation score."""

    def __init__(self) -> None:
        self.native = _canvas(220)
        self.loss = _plot(self.native, 0, "loss").plot(pen=_BLUE)
        self.psnr = _plot(self.native, 1, "PSNR, dB").plot(pen=_ORANGE, symbol="o", symbolSize=4, symbolBrush=_ORANGE)
        self._points: dict[pyqtgraph.PlotDataItem, list[tuple[int, float]]] = {self.loss: [], self.psnr: []}

    def add(self, curve: pyqtgraph.PlotDataItem, step: int, value: float) -> None:
        points = self._points[curve]
        points.append((step, value))
        group = 1 + len(points) // _MOST_POINTS  # a long run is drawn as means
        if len(points) % group == 0:
            curve.setData(*np.reshape(points, (-1, group, 2)).mean(1).T)

    def clear(self) -> None:
        for curve, points in self._points.items():
            points.clear()
            curve.clear()


class BeforeAndAfter:
    """A dot for each object. Those on the diagonal have kept their intensity."""

    def __init__(self) -> None:
        self.native = _canvas(210)
        self.plot = _plot(self.native, 0, "after")
        self.plot.setLabel("bottom", "before, above background", color=GREY)
        for side in ("left", "bottom"):
            self.plot.getAxis(side).enableAutoSIPrefix(True)
        self.plot.addLegend(offset=(4, 1), labelTextColor=GREY, verticalSpacing=-6)

    def show(self, pairs: Mapping[str, Sequence[tuple[float, float]]]) -> None:
        self.plot.clear()
        self.plot.addItem(pyqtgraph.InfiniteLine(angle=45, pen=GREY), ignoreBounds=True)
        for number, (name, points) in enumerate(pairs.items()):
            before, after = np.array(points[:: 1 + len(points) // _MOST_DOTS]).T
            colour = _COLOURS[number % len(_COLOURS)]
            self.plot.plot(
                before, after, pen=None, symbolSize=5, symbolPen=None, symbolBrush=colour, symbol="o", name=escape(name)
            )
        self.native.setVisible(bool(pairs))

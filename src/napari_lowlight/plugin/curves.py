"""Live loss and PSNR curves."""

from typing import Any

import numpy as np
import pyqtgraph
from qtpy.QtWidgets import QWidget

from .panel import GREY


class Curves:
    def __init__(self) -> None:
        self.native: QWidget = pyqtgraph.GraphicsLayoutWidget()
        self.native.setBackground(None)
        self.native.setStyleSheet("background: transparent")
        self.native.setFixedHeight(220)
        self.loss = self._plot(0, "loss", pen="#3d8fd1")
        self.psnr = self._plot(1, "held-out dB", pen="#e08e0b", symbol="o", symbolSize=4, symbolBrush="#e08e0b")
        self._points: dict[Any, list[tuple[int, float]]] = {self.loss: [], self.psnr: []}

    def add(self, curve: Any, step: int, value: float) -> None:
        points = self._points[curve]
        points.append((step, value))
        group = 1 + len(points) // 300  # a long run is drawn as 300 means
        if len(points) % group == 0:
            curve.setData(*np.reshape(points, (-1, group, 2)).mean(1).T)

    def clear(self) -> None:
        for curve, points in self._points.items():
            points.clear()
            curve.clear()

    def _plot(self, row: int, label: str, **style: Any) -> Any:
        plot = self.native.addPlot(row=row, col=0, enableMenu=False)
        plot.setLabel("left", label, color=GREY)
        plot.setMouseEnabled(False, False)
        plot.getAxis("left").enableAutoSIPrefix(False)
        plot.getAxis("left").setWidth(52)
        for side in ("left", "bottom"):
            plot.getAxis(side).setPen(GREY)
            plot.getAxis(side).setTextPen(GREY)
        return plot.plot(**style)

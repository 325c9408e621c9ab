"""The part of the Measure panel that compares models, openly or blind."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox
from qtpy.QtWidgets import QAbstractItemView, QFileDialog, QListWidget

from ..arrays.levels import Levels
from ..io.paths import user_path
from ..progress import Job
from .geometry import beside_the_data, box_in_view, look_at, plane_in_view
from .layers import TemporaryLayer, source_of
from .panel import button, row
from .source import Source

if TYPE_CHECKING:
    from .measure import MeasureWidget


class Comparison:
    def __init__(self, panel: "MeasureWidget") -> None:
        self._panel, self._trial = panel, None
        self.blind = CheckBox(
            name="blind", text="blind", tooltip="Shuffle the results, hide their names, and rank them."
        )
        tip = "Run the models and classical baselines on the current view of the first chosen layer, or of its source."
        self.button = button("Compare models", tip, panel.guarded(self._compare))
        self.ranking = QListWidget()
        self.ranking.setDragDropMode(QAbstractItemView.DragDropMode.InternalMove)
        self.ranking.setToolTip("Drag the best result to the top.")
        self.ranking.setFixedHeight(190)
        self.save_button = button(
            "Save ranks…", "Add this ranking to a CSV, and reveal the names.", panel.guarded(self._ask)
        )
        self.rows = row(self.button, self.blind), self.ranking, self.save_button
        self.grid = TemporaryLayer(panel.viewer)

    def show_ranking(self, trial: Any) -> None:
        self._trial = trial
        self.ranking.clear()
        self.ranking.addItems(list(trial.candidates) if trial else [])
        self.ranking.setVisible(trial is not None)
        self.save_button.visible = trial is not None

    def save_ranks(self, path: Path) -> None:
        if self._trial is not None:
            best_first = [self.ranking.item(at).text() for at in range(self.ranking.count())]
            self._panel.show_rows(self._trial.save(path, best_first))
            self.show_ranking(None)
            self._panel.say(f"Added the ranks to {path}.")

    def _ask(self) -> None:
        adding = QFileDialog.Option.DontConfirmOverwrite
        path, _ = QFileDialog.getSaveFileName(
            self._panel.native, "Add ranks to", "ranks.csv", "CSV (*.csv)", options=adding
        )
        if path:
            self.save_ranks(user_path(path).with_suffix(".csv"))

    def _compare(self) -> None:
        panel, blind = self._panel, self.blind.value
        layer = panel.chosen_layers()[0]
        source = Source.of(source_of(panel.viewer, layer) or layer)
        reference, protocol, layout = panel.reference_data(), panel.protocol(), source.layout()
        index, box = plane_in_view(panel.viewer, source.layer, layout), box_in_view(panel.viewer, source.layer, layout)

        def job() -> Job[tuple[np.ndarray, Any, list[Any]]]:
            from ..comparison.models import BlindTrial, compare_models, labelled_grid
            from ..engine.preview import View

            limits = Levels(*source.style["contrast_limits"]) if source.is_measurement() else None
            candidates = yield from compare_models(
                source.data, reference, View(index, box), source.axes, protocol, limits
            )
            if blind:
                trial = BlindTrial(source.name, candidates)
                return trial.grid(), trial, []
            return labelled_grid(candidates), None, [candidate.row() for candidate in candidates]

        panel.start(job, self._show)

    def _show(self, outcome: tuple[np.ndarray, Any, list[Any]]) -> None:
        grid, trial, rows = outcome
        viewer = self._panel.viewer
        self.grid.remove()
        self.grid.show(
            grid, name="comparison", rgb=True, interpolation2d="linear", **beside_the_data(viewer, len(grid))
        )
        look_at(viewer, self.grid.layer)
        self.show_ranking(trial)
        self._panel.show_rows(rows)
        protocols = ", ".join(dict.fromkeys(row["protocol"].rstrip(".") for row in rows))
        self._panel.say(
            "Drag the results into order, best first, then save the ranks." if trial else f"Protocol: {protocols}."
        )

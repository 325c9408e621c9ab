"""The part of the Measure panel that compares models, openly or blind."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox
from qtpy.QtWidgets import QAbstractItemView, QFileDialog, QListWidget

from ..io.paths import user_path
from ..progress import Job
from .layers import TemporaryLayer, data_of, field_of_view, guessed_axes
from .panel import button, row

if TYPE_CHECKING:
    from .measure import MeasureWidget


class Comparison:
    def __init__(self, panel: "MeasureWidget") -> None:
        self._panel, self._trial = panel, None
        self.blind = CheckBox(
            name="blind", text="blind", tooltip="Shuffle the results, hide their names, and rank them."
        )
        tip = "Run every model and two baselines on the current view of the first chosen layer."
        self.button = button("Compare models", tip, panel.guarded(self._compare))
        self.ranking = QListWidget()
        self.ranking.setDragDropMode(QAbstractItemView.DragDropMode.InternalMove)
        self.ranking.setToolTip("Drag the best result to the top.")
        self.ranking.setFixedHeight(190)
        self.save_button = button(
            "Save ranks…", "Add this ranking to a CSV, and reveal the names.", panel.guarded(self._ask)
        )
        self.rows = row(self.button, self.blind), self.ranking, self.save_button
        self.grid = TemporaryLayer(panel.viewer, "comparison")

    def show_ranking(self, trial: Any) -> None:
        self._trial = trial
        self.ranking.clear()
        self.ranking.addItems(list(trial.candidates) if trial else [])
        self.ranking.setVisible(trial is not None)
        self.save_button.visible = trial is not None

    def save_ranks(self, path: Path) -> None:
        if self._trial is not None:
            best_first = [self.ranking.item(at).text() for at in range(self.ranking.count())]
            self._panel.table.show_rows(self._trial.save(path, best_first))
            self.show_ranking(None)
            self._panel.update_buttons()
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
        source = panel.chosen_layers()[0]
        image, reference, protocol, axes = (
            data_of(source),
            panel.reference_data(),
            panel.protocol(),
            guessed_axes(source),
        )
        index, box = field_of_view(panel.viewer, source, axes, level=0)
        name = source.name

        def job() -> Job[tuple[np.ndarray, Any, list[Any]]]:
            from ..comparison.models import BlindTrial, compare_models, labelled_grid
            from ..engine.preview import View

            candidates = yield from compare_models(image, reference, View(index, box), axes, protocol)
            if blind:
                trial = BlindTrial(name, candidates)
                return trial.grid(), trial, []
            return labelled_grid(candidates), None, [candidate.row() for candidate in candidates]

        panel.start(job, self._show)

    def _show(self, outcome: tuple[np.ndarray, Any, list[Any]]) -> None:
        grid, trial, rows = outcome
        viewer = self._panel.viewer
        self.grid.remove()
        # Beside the images, so that it hides none of them.
        corner, far = np.array(viewer.layers.extent.world)[:, -2:]
        scale = max(far[0] - corner[0], 1e-9) / grid.shape[0]
        where = {"scale": (scale, scale), "translate": (corner[0], far[1] + 20 * scale)}
        self.grid.show(grid, where | {"rgb": True, "interpolation2d": "linear", "units": viewer.layers[0].units[-2:]})
        viewer.fit_to_view(layers=[self.grid.layer])
        self.show_ranking(trial)
        self._panel.table.show_rows(rows)
        self._panel.update_buttons()
        self._panel.say("Drag the results into order, best first, then save the ranks." if trial else "")

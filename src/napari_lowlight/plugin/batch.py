"""The part of the Enhance panel that works on a folder."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from magicgui.widgets import CheckBox, FileEdit, LineEdit

from ..errors import LowlightError
from ..options import COMPRESS_HELP, KEEP_DTYPE_HELP, Options
from ..progress import Job
from .panel import FOLDER, Panel, button, form

if TYPE_CHECKING:
    from ..batch.report import BatchReport


class Batch:
    def __init__(self, panel: Panel, options: Callable[[], Options]) -> None:
        self._panel, self._options = panel, options
        self.folder = FileEdit(
            name="folder", mode=FOLDER, tooltip="A folder of images and videos, with its subfolders."
        )
        self.output = FileEdit(name="output", mode=FOLDER, tooltip="Where the results go.")
        self.axes = LineEdit(name="batch_axes", label="axes", tooltip="For all files. By default each file's own.")
        self.axes.native.setPlaceholderText("each file's own")
        self.overwrite = CheckBox(
            name="overwrite", tooltip="Also replace files that no batch made from the same source."
        )
        self.keep_dtype = CheckBox(name="keep_dtype", text="keep the input's dtype", tooltip=KEEP_DTYPE_HELP)
        self.compress = CheckBox(name="compress", tooltip=COMPRESS_HELP)
        self.button = button("Enhance folder", "Run it again to resume.", panel.guarded(self._run))
        self.form = form(self.folder, self.output, self.axes, self.overwrite, self.keep_dtype, self.compress)

    def _run(self) -> None:
        folder, output, panel = self.folder.line_edit.value, self.output.line_edit.value, self._panel
        if not (folder and output):
            raise LowlightError("Choose a folder of images and a folder for the results.")
        options = self._options().replace(axes=self.axes.value.strip().upper() or None)
        overwrite, keep_dtype, compress = self.overwrite.value, self.keep_dtype.value, self.compress.value

        def job() -> Job["BatchReport"]:
            from ..batch.enhance import batch_job

            return batch_job(folder, output, options, overwrite=overwrite, keep_dtype=keep_dtype, compress=compress)

        panel.start(job, lambda report: (panel.say if report.complete else panel.complain)(str(report)))

"""What became of every file of a batch."""

from dataclasses import dataclass, field
from pathlib import Path

from ..errors import listed


@dataclass
class BatchReport:
    """`written`, `done` and `kept` hold outputs, and the others hold inputs. `str()` gives it all in words."""

    written: list[Path] = field(default_factory=list)
    done: list[Path] = field(default_factory=list)  # by an earlier run, from the same source and settings
    kept: list[Path] = field(default_factory=list)  # files that were in the way, and are untouched
    failed: dict[Path, str] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)  # what may be or hold an image, but could not be opened
    ignored: dict[str, list[Path]] = field(default_factory=dict)  # what is no input, by kind
    notes: list[str] = field(default_factory=list)  # why a file was kept, or is outdated already
    remarks: list[str] = field(default_factory=list)  # what a result could not take along, such as a sound track
    series: dict[Path, int] = field(default_factory=dict)  # of the outputs that hold several
    models: dict[Path, str] = field(default_factory=dict)  # which one made each output, and why

    @property
    def complete(self) -> bool:
        """Whether every image has an up-to-date result."""
        return not (self.kept or self.failed or self.skipped or self.notes)

    def __str__(self) -> str:
        counts = {
            "written": self.written,
            "already done": self.done,
            "kept": self.kept,
            "skipped": self.skipped,
            "failed": self.failed,
        }
        by_model: dict[str, list[str]] = {}
        for path in self.written:
            by_model.setdefault(self.models[path], []).append(
                path.name + (f" ({self.series[path]} series)" if path in self.series else "")
            )
        lines = [f"Model {model}: {listed(names)}." for model, names in by_model.items()]
        lines += [f"Ignored as {kind}: {listed(paths)}." for kind, paths in self.ignored.items() if paths]
        lines += [f"Skipped {path}: {cause}." for path, cause in self.skipped.items()]
        lines += [*self.remarks, *self.notes, *self.failed.values()]
        return "\n".join([*lines, ", ".join(f"{len(paths)} {label}" for label, paths in counts.items() if paths)])

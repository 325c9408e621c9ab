"""Rows of scores as CSV or JSON."""

import csv
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import LowlightError, explained
from ..io.atomic import Approval, atomic

Row = dict[str, Any]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_table(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".json"):
        raise LowlightError(f"Cannot write {path.name}: a table must end in .csv or .json.")


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def write_table(path: Path, rows: Sequence[Row], approve: Approval = None) -> None:
    check_table(path)
    with atomic(path, approve) as draft:
        if path.suffix.lower() == ".json":
            strict = [{name: _for_json(value) for name, value in row.items()} for row in rows]
            draft.write_text(json.dumps(strict, indent=2, ensure_ascii=False), "utf-8")
            return
        with draft.open("w", newline="", encoding="utf-8-sig") as file:  # the mark tells Excel that this is UTF-8
            writer = csv.DictWriter(file, columns_of(rows))
            writer.writeheader()
            writer.writerows({name: _for_csv(value) for name, value in row.items()} for row in rows)


def read_csv(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows of a table that is to be added to. It raises if the file holds anything else."""
    with explained(f"Cannot read {path}"), path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        if reader.fieldnames not in (None, list(columns)):
            raise LowlightError(f"{path} holds something other than {', '.join(columns)}; choose another file.")
        return list(reader)


def _for_csv(value: Any) -> Any:
    """An apostrophe stops a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _for_json(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

"""The `evaluate` command."""

from pathlib import Path

from ..comparison.folders import find_inputs, score_folder
from ..comparison.tables import Row, check_table, write_table
from ..io.atomic import check_writable
from ..io.files import as_picture, check_format, write_picture
from ..metrics.protocol import Protocol
from ..options import Options
from ..progress import Job
from .journal import Outputs


def evaluate_job(
    source: Path,
    reference: Path | None,
    protocol: Protocol,
    options: Options | None,
    table: Path | None,
    sheet: Path | None,
    overwrite: bool,
) -> Job[list[Row]]:
    """Score a folder, and write a table and a contact sheet if they are wanted."""
    if table:
        check_table(table)
    if sheet:
        check_format(sheet)
    images = [path for pair in find_inputs(source, reference) for path in pair if path]
    outputs, claims = Outputs(images, "", overwrite), {}
    for target in filter(None, (table, sheet)):
        claims[target] = outputs.claim(target, source)
        check_writable(target)
    scores = yield from score_folder(source, reference, protocol, options, pictures=bool(sheet))
    if table:
        write_table(table, scores.rows, claims[table].approve)
    if sheet:
        write_picture(sheet, as_picture(scores.sheet()), approve=claims[sheet].approve)
    return scores.rows

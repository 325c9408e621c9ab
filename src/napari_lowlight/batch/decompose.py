"""The `decompose` command."""

from dataclasses import replace
from pathlib import Path

from ..engine.api import render
from ..engine.plan import make_plan
from ..io.atomic import check_writable
from ..io.files import as_picture, check_replaceable, imread
from ..options import Options
from ..progress import Job, within
from ..restorers.retinex import Retinex
from .enhance import describe
from .journal import Outputs
from .writer import Writer


def decompose_job(source: Path, folder: Path, options: Options, overwrite: bool = False) -> Job[list[Path]]:
    """Write the four layers of one image as float TIFFs, or as zarr if the input is."""
    suffix = ".zarr" if source.is_dir() else ".tif"
    outputs = Outputs([source], describe(options), overwrite)
    claims = [outputs.claim(folder / f"{source.stem}-{name}{suffix}", source) for name in Retinex._fields]
    picture = as_picture(imread(source), options.axes)
    for claim in claims:
        check_replaceable(claim.target)
        check_writable(claim.target)
    layers = yield from render(make_plan(picture, options, layers=True), picture)
    with Writer() as writer:
        for number, (claim, layer) in enumerate(zip(claims, layers, strict=True)):
            job = writer.start(claim, replace(layer, icc_profile=None))
            (yield from within(job, number, len(claims), claim.target.name)).result()
    return [claim.target for claim in claims]

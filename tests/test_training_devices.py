"""What GPUs and other systems need of training, as far as a CPU can show it."""

import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import safetensors.torch
import torch
import torch._dynamo  # these tests load it, and that must come before any test opens a window: see docs/contributing.md
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from napari_lowlight import load_model, train
from napari_lowlight.models.store import Card, Model
from napari_lowlight.models.vgg import VGG
from napari_lowlight.nets.rfr import RFR
from napari_lowlight.nets.scene_retinex import SceneRetinex
from napari_lowlight.nets.stack_denoiser import StackDenoiser
from napari_lowlight.nets.udcl import PCFormer
from napari_lowlight.restorers.denoise.restorer import Denoiser
from napari_lowlight.restorers.relight.meter import Meter
from napari_lowlight.restorers.relight.restorer import Relighter
from napari_lowlight.samples import darken, dim_cells, shipped
from napari_lowlight.training import loop
from napari_lowlight.training.datasets.pairs import MixedPairs
from napari_lowlight.training.descent import Descent
from napari_lowlight.training.replay import EAGER_CALLS, Replayed

LIT = [shipped("astronaut.png")[y : y + 96 : 2, 200:328:2] for y in (40, 140, 240)]
PHOTOS = [darken(image) for image in LIT], LIT
NOISY, CLEAN = (stack[:, :48, :64] for stack in dim_cells(13))
SPECIMENS = [LIT[0], CLEAN[0] / 200, CLEAN / 200]
SIMULATED = {"darkened_share": 0.3, "fluorescence_share": 0.2, "resaved_share": 0.2, "reframed_share": 0.5}
LOSSES = {"shadows_weight": 0.1, "perceptual_weight": 0.1}
# A small network, its images, and settings that reach all the code of its dataset and recipe.
RUNS = {
    "photo": (lambda: SceneRetinex((16, 16), 8), PHOTOS, {"batch": 3, "tinted_share": 0.5, **SIMULATED, **LOSSES}),
    "fluorescence": (
        lambda: StackDenoiser((16, 16), (0, 0)),
        (NOISY[:2], CLEAN[:2]),
        {"batch": 9, "fluorescence_share": 0.8, "photos": SPECIMENS},
    ),
    "self-supervised": (lambda: StackDenoiser((16, 16), (0, 0)), (NOISY, None), {"recipe": "self-supervised"}),
    "rfr-cl": (lambda: RFR((2, 2)), PHOTOS, {"recipe": "rfr-cl", "decomposition_share": 0.9}),
    "rfr-sd": (lambda: RFR((2, 2)), PHOTOS, {"recipe": "rfr-sd", "decomposition_share": 0.1}),
    "udcl": (lambda: PCFormer(2, 4, (1,) * 4, (1,) * 4), PHOTOS, {"recipe": "udcl", "vgg": "vgg16"}),
}
# These read a value back to the host, or bring one from it.
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero", "lift_fresh", "_unique2"}


@pytest.fixture(autouse=True)
def narrow_vgg(monkeypatch, vgg_file):
    monkeypatch.setattr("napari_lowlight.models.vgg._WIDTHS", (4,) * 5)
    monkeypatch.setattr("napari_lowlight.models.vgg._downloaded", lambda *_: vgg_file)


@pytest.fixture(scope="module")
def vgg_file(tmp_path_factory):

    generator, weights = torch.Generator().manual_seed(0), {}
    for layer in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        weights[f"features.{layer}.weight"] = torch.randn(4, 4 if layer else 3, 3, 3, generator=generator) / 4
        weights[f"features.{layer}.bias"] = torch.full((4,), 0.1)
    path = tmp_path_factory.mktemp("vgg") / "narrow.safetensors"
    safetensors.torch.save_file(weights, path)
    return str(path)


def run(name, **options):
    make, images, settings = RUNS[name]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = make()
    parts = (Denoiser, Card("tiny")) if isinstance(network, StackDenoiser) else (Relighter, Card("tiny"), Meter())
    return train(*images, init=Model(network, *parts), **{"crop": 32, "batch": 2, "device": "cpu"} | settings | options)


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph. It runs the kernels that it recorded on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.kernels, self.just_recorded = [], True

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        result = kernel(*args, **kwargs or {})
        self.kernels.append((kernel, args, kwargs or {}, result))
        return result

    def register_generator_state(self, generator):
        pass

    def replay(self):
        if self.just_recorded:  # unlike a graph, a tape does the work as it records
            self.just_recorded = False
            return
        with torch.no_grad():
            for kernel, args, kwargs, result in self.kernels:
                args, kwargs = tree_map(lambda x: x.data if torch.is_tensor(x) else x, (args, kwargs))
                for old, new in zip(tree_leaves(result), tree_leaves(kernel(*args, **kwargs)), strict=True):
                    if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)


@contextmanager
def replaying(monkeypatch):
    tapes = []
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "CUDAGraph", lambda: tapes.append(Tape()) or tapes[-1])
        patch.setattr(torch.cuda, "graph", lambda tape, **_: tape)
        for name, stand_in in {"Stream": Mock(), "current_stream": Mock(), "stream": nullcontext}.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(torch.cuda, "device", nullcontext)
        patch.setattr(Descent, "_runner", lambda self, work: Replayed(work, self._draws.generator, self._device))
        yield tapes


@pytest.mark.parametrize("name", RUNS)
def test_a_recorded_step_replays_to_the_same_weights_and_never_waits(name, monkeypatch, float32):
    steps = EAGER_CALLS + 3
    monkeypatch.setattr(loop.Trainer, "keeps_start", False)  # the trained weights are to be compared
    with replaying(monkeypatch) as tapes:
        replayed = run(name, steps=steps)
    assert replayed.digest == run(name, steps=steps).digest
    kernels = [(kernel.overloadpacket.__name__, args, result) for kernel, args, _, result in tapes[-1].kernels]
    assert len(kernels) > 500
    assert [name for name, _, _ in kernels if name in WAITING] == []
    tensors = [x for _, args, result in kernels for x in tree_leaves((args, result)) if torch.is_tensor(x)]
    assert torch.float64 not in {tensor.dtype for tensor in tensors}  # Apple GPUs have none
    # On CUDA, torch hands batched outer products to triton.
    assert not any(name == "bmm" and args[0].shape[2] == 1 for name, args, _ in kernels)


@pytest.mark.parametrize("name", RUNS)
def test_a_step_runs_on_a_device_without_foreach_kernels_or_values(name, monkeypatch):
    """As on an Apple GPU, foreach=True raises on the meta device. So do reading a value, and a tensor left behind."""
    step, meta = Descent.step, torch.device("meta")

    def on_meta(descent, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "Generator", lambda _, on_cpu=descent._draws.generator: on_cpu)
            patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know the meta device
            moved = Descent(descent.recipe.to(meta), descent.dataset.to(meta), descent.average.to(meta))
            assert step(moved, *arguments).values.is_meta
        raise InterruptedError

    monkeypatch.setattr(Descent, "step", on_meta)
    with pytest.raises(InterruptedError):
        run(name, steps=1)


def test_on_a_gpu_the_host_waits_once_in_ten_steps(monkeypatch):
    begin, events = loop.Trainer.run, []

    def as_on_a_gpu(trainer, stop):
        trainer._steps_per_reading = loop._STEPS_PER_READING
        return begin(trainer, stop)

    monkeypatch.setattr(loop.Trainer, "run", as_on_a_gpu)
    run("rfr-cl", steps=21, decomposition_share=0.3, progress=events.append)
    assert [(event.step, *event.losses) for event in events if getattr(event, "losses", None)] == [
        (10, "reconstruction"),
        (20, "reconstruction"),
    ]


def test_the_next_crops_are_read_during_a_step(monkeypatch):
    read, step, readers, second = MixedPairs.read, Descent.step, [], threading.Event()

    def reading(dataset, rng):
        readers.append(threading.current_thread())
        if len(readers) == 2:
            second.set()
        return read(dataset, rng)

    monkeypatch.setattr(MixedPairs, "read", reading)
    monkeypatch.setattr(Descent, "step", lambda *arguments: second.wait(60) and step(*arguments))
    run("photo", steps=2)
    assert threading.current_thread() not in readers
    assert not any(thread.is_alive() for thread in readers)


def test_a_step_with_an_infinite_gradient_changes_no_weight(monkeypatch):
    step, before = Descent.step, {}

    def spoiled(descent, number, fraction, parts):
        if number == 1:
            parts = parts | {"pixels": torch.full_like(parts["pixels"], torch.nan)}
            before.update({weight: weight.clone() for weight in descent.recipe.parameters()})
        losses = step(descent, number, fraction, parts)
        assert all(torch.equal(*pair) for pair in before.items()) == (number < 2)
        assert losses.values.isnan().all() == (number == 1)
        return losses

    monkeypatch.setattr(Descent, "step", spoiled)
    assert np.isfinite(run("rfr-cl", steps=3).card.training["gain"])


@pytest.mark.skipif(sys.platform != "linux", reason="Windows itself refuses to replace such a file")
def test_no_file_is_mapped_or_open_while_it_may_be_replaced(tmp_path, vgg_file):
    def held():
        links = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
        return [
            line
            for line in Path("/proc/self/maps").read_text().splitlines() + links
            if str(tmp_path) in line or vgg_file in line
        ]

    def interrupt(event):
        if getattr(event, "step", 0) == 1:
            raise KeyboardInterrupt

    output, found = tmp_path / "m.safetensors", []
    with pytest.raises(KeyboardInterrupt):
        run("rfr-sd", steps=3, output=output, progress=interrupt)
    train(*PHOTOS, output=output, resume=True, progress=lambda _: found.extend(held()))
    in_use = load_model(output), VGG("vgg16", (2,), vgg_file, "udcl")
    assert found + held() == [], in_use


def test_nothing_imports_torchs_compiler(vgg_file):
    """It imports triton, whose LLVM crashes a process in which Mesa has loaded another."""
    code = f"""
import sys, numpy as np
from napari_lowlight import train
from napari_lowlight.models import vgg
photo = np.random.default_rng(0).integers(0, 256, (48, 48, 3), "u1")
vgg._WIDTHS = (4,) * 5
train(photo // 8, photo, recipe="udcl", vgg="vgg16", vgg_file={vgg_file!r}, steps=1, crop=32, batch=1)
import napari_lowlight.metrics.lpips
assert not {{"triton", "torch._dynamo"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)

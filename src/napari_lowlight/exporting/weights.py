"""A graph as ONNX or as TorchScript.

Both are traced. torch's newer exporter imports triton, which crashes a process that draws with Mesa, and it makes no
TorchScript, which is what ilastik and QuPath run as they are installed.
"""

import io
import json
import threading
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import torch

from ..arrays.history import software
from .graphs import Graph

OPSET = 17  # the first with LayerNormalization; Fiji has engines up to 18
_one_at_a_time = threading.Lock()  # torch's exporter keeps its state in globals


def onnx_bytes(graph: Graph) -> bytes:
    import onnx

    file = io.BytesIO()
    with _recording():
        torch.onnx.export(
            graph,
            graph.example(),
            file,  # type: ignore[arg-type]
            input_names=list(graph.inputs),
            output_names=[graph.output],
            dynamic_axes=graph.axes,
            opset_version=OPSET,
            dynamo=False,
        )
    proto = onnx.load_from_string(file.getvalue())
    proto.doc_string = graph.usage
    facts = {"software": software(), "sha256": graph.digest, "card": json.dumps(asdict(graph.card) | {"training": {}})}
    onnx.helper.set_model_props(proto, facts)
    return proto.SerializeToString()


def torchscript_bytes(graph: Graph) -> bytes:
    file = io.BytesIO()
    with _recording():
        traced = torch.jit.trace(graph, graph.example(), check_trace=False)
        _follow_the_inputs_device(traced.graph)
        torch.jit.save(traced, file)
    return _without_tracebacks(file)


def _without_tracebacks(saved: io.BytesIO) -> bytes:
    """torch notes where each step came from, with the folders of whoever exported it."""
    file = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(name, source.read(name))
    return file.getvalue()


@contextmanager
def _recording() -> Iterator[None]:
    """torch warns that tracing is its older way, and of each fixed size that it meets. No user can act on either."""
    with _one_at_a_time, warnings.catch_warnings(action="ignore"), torch.no_grad():
        yield


def _follow_the_inputs_device(graph: torch.Graph) -> None:
    """A trace makes its new tensors on the CPU, which would fail in a program that runs it on a GPU."""
    _module, image, *_ = graph.inputs()
    device = graph.prependNode(graph.create("prim::device", [image], 1)).output()
    device.setType(torch._C.DeviceObjType.get())
    for node in graph.nodes():
        if node.kind() == "prim::Constant" and node.output().type() == device.type():
            node.output().replaceAllUsesWith(device)

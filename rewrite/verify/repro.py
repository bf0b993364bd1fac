"""A node that TVM gets wrong, as a small model for a bug report."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnx_rewrite.graph.model import Value
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.writer import write_info
from onnx_rewrite.storage import atomic
from onnx_rewrite.storage.load import load
from onnx_rewrite.storage.save import save
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.pieces import Parts
from onnx_rewrite.verify.runtime import Values


def data_path(path: Path) -> Path:
    return path.with_suffix(".npz")


def declare(proto: ModelProto, model: Parts, inputs: Sequence[Value], known: Values) -> None:
    """Give a piece the types that make it a valid model."""
    outputs = [model.values[output.name] for output in proto.graph.output]
    tensors = [v for v in (*inputs, *outputs) if isinstance(known.get(v.name), np.ndarray)]
    infos = {info.name: info for info in pieces.declare_like({v: known[v.name] for v in tensors})}
    proto.graph.input.extend(infos[value.name] for value in inputs)
    for output, value in zip(proto.graph.output, outputs, strict=True):
        if value.name in infos:
            output.CopyFrom(infos[value.name])
        else:
            write_info(value, output)


def write(piece: Path, feeds: Values, wants: Values, path: Path) -> str:
    """Gives the words for the user. The inputs stay apart, as TVM would fold constants."""
    loaded = load(piece)
    model = loaded.read()
    loaded.data.files.clear()  # or the weights would stay external, however small they are
    save(model, loaded, path)
    arrays = {f"in:{name}": array for name, array in feeds.items()}
    arrays |= {f"out:{name}": a for name, a in wants.items() if isinstance(a, np.ndarray)}
    with atomic.staged(data_path(path)) as file:
        np.savez(
            file, **{key: a.astype(str) if a.dtype == object else a for key, a in arrays.items()}
        )
    model_word, data_word = (shlex.quote(str(name)) for name in (path, data_path(path)))
    return (
        f"wrote {path}, and its inputs and right outputs to {data_path(path)}; to see the error "
        f"again: onnx-rewrite verify {model_word} --inputs {data_word} --in-tvm"
    )

"""Fuzz the wire reader against protobuf's own parser.

pip install atheris
python tests/fuzz/wire_reader.py -max_total_time=60

`tests/test_wire.py` holds the same property on seeded inputs.
"""

import contextlib
import struct
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["onnx_rewrite"])
else:
    instrumented = contextlib.nullcontext()

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

with instrumented:
    from onnx_rewrite import ModelError
    from onnx_rewrite.graph.writer import write_model
    from onnx_rewrite.storage import external, load, wire

TOKEN = b"\xfeswapped\xfdout\xfc\xfb\xfa\xf9"


def holds(data, folder):
    """Whatever the bytes, we read what protobuf reads, or refuse them with our own error."""
    (path := folder / "model.onnx").write_bytes(data)
    try:
        ours = write_model(load.load(path).read(), _embed_if_small)
    except ModelError:
        ours = None
    try:
        theirs = onnx.load_model_from_string(data)
    except DecodeError:
        assert ours is None
        return
    if ours is not None and not any(t.data_location for t in external.tensors_in(theirs)):
        assert _bytes(ours) == _bytes(write_model(load.load(theirs).read(), _embed_if_small))
    try:
        skeleton = load.skeleton(lambda at, count: data[at : at + count], len(data), TOKEN)
    except wire.WireError:  # such as a group, which protobuf skips and ONNX has never had
        return
    assert _bytes(_restored(onnx.ModelProto.FromString(skeleton), data)) == _bytes(_raw(theirs))


def _embed_if_small(tensor, proto, _):
    if tensor.nbytes < 1 << 20:  # a few bytes can ask for gigabytes of sparse zeros
        proto.raw_data = tensor.tobytes()


def _bytes(proto):
    return proto.SerializeToString(deterministic=True)


def _restored(model, data):
    for tensor in external.tensors_in(model):
        if tensor.raw_data.startswith(TOKEN):
            offset, length = struct.unpack("<QQ", tensor.raw_data[len(TOKEN) :])
            tensor.raw_data = data[offset : offset + length]
    return _raw(model)


def _raw(model):
    """Packed floats and raw data are the same bytes, and the reader takes one for the other."""
    for tensor in external.tensors_in(model):
        field = {TensorProto.FLOAT: "float_data", TensorProto.DOUBLE: "double_data"}
        name = field.get(tensor.data_type)
        if name and getattr(tensor, name) and not tensor.HasField("raw_data"):
            alone = TensorProto.FromString(_bytes(tensor))
            for other, _ in alone.ListFields():
                if other.name != name:
                    alone.ClearField(other.name)
            alone.DiscardUnknownFields()
            width = 4 if name == "float_data" else 8
            tensor.raw_data = _bytes(alone)[-width * len(getattr(tensor, name)) :]
            tensor.ClearField(name)
    return model


def seed_models():
    """A big tensor in each place and encoding that the reader knows."""
    values = np.arange(260, dtype=np.float32)
    tensors = [
        numpy_helper.from_array(values, "w"),
        helper.make_tensor("w", TensorProto.FLOAT, [260], values),
        helper.make_tensor("w", TensorProto.DOUBLE, [130], values[:130]),
    ]
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n"])
    for tensor in tensors:
        inner = helper.make_graph([helper.make_node("Neg", ["w"], ["y"])], "g", [], [y], [tensor])
        yield helper.make_model(inner)
        for content in (tensor, [tensor, tensor], inner, [inner]):
            node = helper.make_node("Use", [], ["y"], domain="acme", what=content, sizes=[1, 2])
            yield helper.make_model(helper.make_graph([node], "g", [], [y]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        for number, model in enumerate(seed_models()):
            (corpus / str(number)).write_bytes(model.SerializeToString())
        atheris.Setup([*sys.argv, str(corpus)], lambda data: holds(data, Path(scratch)))
        atheris.Fuzz()

"""Models as JSON and in protobuf's text format, which `onnx.load` tells by these suffixes."""

from __future__ import annotations

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph.protos import ModelProto

_JSON, _TEXT = "JSON", "protobuf's text format"
FORMATS = {
    ".json": _JSON, ".onnxjson": _JSON,
    ".pbtxt": _TEXT, ".prototxt": _TEXT, ".textproto": _TEXT, ".txtpb": _TEXT,
}  # fmt: skip


def parse(data: bytes, suffix: str, name: str) -> ModelProto:
    from google.protobuf import json_format, text_format

    proto = ModelProto()
    try:
        (json_format if FORMATS[suffix] == _JSON else text_format).Parse(text.decode(data), proto)
    except (json_format.Error, text_format.Error, ValueError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise ModelError(f"{name} is not an ONNX model in {FORMATS[suffix]}: {cause}") from None
    return proto


def exact_text(proto: ModelProto, suffix: str) -> str | None:
    """The model as text, or None if that would not read back as the same model."""
    from google.protobuf import json_format, text_format

    if FORMATS[suffix] == _JSON:
        printed = json_format.MessageToJson(proto, preserving_proto_field_name=True) + "\n"
    else:
        printed = text_format.MessageToString(proto)
    try:
        back = parse(printed.encode(), suffix, "the text")
    except ModelError:
        return None
    before, after = (each.SerializeToString(deterministic=True) for each in (proto, back))
    return str(printed) if before == after else None

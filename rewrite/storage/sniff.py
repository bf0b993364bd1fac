"""Name a file that is not an ONNX model for what it is."""

from __future__ import annotations

import re

from onnx_rewrite.base.errors import ModelError

DATA_MARK = b"onnx-rewrite weights, format 1\n".ljust(64, b"\0")  # starts our own data files

_TEXT_SYNTAX = "in ONNX's text syntax; name it .onnxtxt"
_PROTO_TEXT = "JSON or protobuf text; if it is an ONNX model, name it .json or .pbtxt"
_KINDS = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)",
     "a web page (HTML or XML), not the model; download the raw file"),
    (rb"PK\x03\x04", "a zip archive, such as a PyTorch or Keras checkpoint; export it to ONNX"),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as an old PyTorch checkpoint; export it to ONNX"),
    (rb"\x89HDF", "an HDF5 file, such as a Keras model; convert it with tf2onnx"),
    (rb"\x1f\x8b", "compressed with gzip; unpack it first"),
    (rb"(?s)BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar",
     "an archive; unpack it first"),
    (rb"(\.\./)*\.git/annex/objects/|/annex/objects/", "a git-annex pointer; run `git annex get`"),
    (rb"GGUF", "a GGUF file; export the original model to ONNX"),
    (rb"(?s).{4}TFL3", "a TFLite model; convert it with tf2onnx, or use TVM's TFLite importer"),
    (rb"(?s).{4}ORTM", "in onnxruntime's .ort format; use the .onnx that it was made from"),
    (rb'(?s).{4}\0\0\0\0\{\s*"', "a safetensors file, which holds weights but no graph"),
    (rb"\x93NUMPY", "a numpy array"),
    (rb"onnx-rewrite weights", "the weights of a model; give the .onnx file beside it"),
    (rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*<\s*(ir_version|opset_import)",
     _TEXT_SYNTAX),
    (rb"(\xef\xbb\xbf)?\s*(\{\s*\"|ir_version:|node \{)",
     _PROTO_TEXT),
    (rb"(?s)\x0a.{1,5}\x0a.{2,200}?\x12.(Placeholder|Const|NoOp|VariableV2|VarHandleOp)",
     "a TensorFlow GraphDef; convert it with tf2onnx"),
    (rb"(?s)\x08\x01\x12.{1,5}\x0a.{0,2000}?(serve|Placeholder|VarHandleOp|Assign|Const)",
     "a TensorFlow SavedModel; convert it with tf2onnx"),
)  # fmt: skip
HEAD_BYTES = 4096


class NotPulledError(ModelError):
    """Git LFS left a pointer in the place of the model or of its data."""


def describe(head: bytes) -> str:
    """What a file that starts so is, to follow "it is"; empty if we cannot tell."""
    return next((kind for start, kind in _KINDS if re.match(start, head)), "")


def is_foreign_to_text(head: bytes, is_proto_text: bool = False) -> bool:
    """Whether a file that is named as text is something else, or a binary model."""
    own = _PROTO_TEXT if is_proto_text else _TEXT_SYNTAX
    return head.startswith(b"\x08") or describe(head) not in ("", own)


def is_lfs_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs")

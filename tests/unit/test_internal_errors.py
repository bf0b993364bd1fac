"""A rule that breaks is named with its node, unless the model is to blame."""

import subprocess
import sys

import pytest
from support import parse

from onnx_rewrite import ModelError, rewrite
from onnx_rewrite.engine.rule import model_pass, node_pass


@node_pass("Sqrt")
def broken(b, node):
    return {}["key"]


@model_pass("tidy")
def broken_whole(editor, rule, targets):
    return {}["key"]


def test_an_internal_error_names_the_rule_and_the_node():
    model = parse("(float[2] x) => (y) { y = Sqrt(x) }")
    with pytest.raises(ModelError, match=r"Sqrt 'y': internal error in broken \(KeyError.*--skip"):
        rewrite(model, rules=[broken])
    with pytest.raises(ModelError, match="the model: internal error in broken-whole"):
        rewrite(model, rules=[broken_whole])


def test_an_invalid_model_gets_the_checkers_words_instead():
    with pytest.raises(ModelError, match=r"not valid ONNX: .*colour") as raised:
        rewrite(parse("(float[2] x) => (y) { y = Sqrt<colour = 1>(x) }"), rules=[broken])
    assert "internal" not in str(raised.value)


def test_onnx_is_whole_when_it_is_imported_after_the_command_put_it_off():
    code = """
import sys
from onnx_rewrite.cli import startup
startup.defer_onnx()
from onnx_rewrite.graph import protos
import onnx_rewrite.api
assert "onnx.helper" not in sys.modules
import onnx.helper
assert onnx.onnx_ml_pb2.ModelProto is onnx.ModelProto is protos.ModelProto
assert onnx.onnx_cpp2py_export.defs is protos.registry and onnx.defs.has("Relu")
"""
    subprocess.run([sys.executable, "-c", code], check=True)

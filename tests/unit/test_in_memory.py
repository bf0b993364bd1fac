"""Models that the caller holds: a proto, an onnx-ir model, a GraphSurgeon graph."""

import numpy as np
import onnx
import onnx_graphsurgeon as gs
import onnx_ir as ir
import pytest
from files_support import answer, layers, same_answer, snapshot, write
from onnx import helper
from support import parse

from onnx_rewrite import ModelError, UsageError, rewrite
from onnx_rewrite.storage import save


def test_a_proto_is_left_untouched(tmp_path):
    model = layers(transposed=True)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch size"
    before = model.SerializeToString()
    result = rewrite(model, {"x": (1, 32)}, outputs="h1")
    result.save(tmp_path / "out.onnx", external_data="always")
    assert same_answer(result.model, tmp_path / "out.onnx")
    assert model.SerializeToString() == before


@pytest.mark.parametrize("convert", [lambda model: model, ir.from_proto, gs.import_onnx])
def test_weights_go_to_a_data_file_near_the_limit(tmp_path, monkeypatch, convert):
    assert len(rewrite(convert(layers())).save(tmp_path / "small.onnx")) == 1
    monkeypatch.setattr(save, "NEAR_LIMIT", 8000)
    assert len(rewrite(convert(layers())).save(tmp_path / "big.onnx")) == 2
    assert same_answer(tmp_path / "big.onnx", layers())


def test_an_ir_model_is_left_untouched_and_its_weights_are_read_late():
    proto, reads = layers(), []
    proto.graph.initializer[1].doc_string = "kept"
    model = ir.from_proto(proto)
    value = model.graph.initializers["w0"]
    held = value.const_value
    lazy = ir.LazyTensor(lambda: reads.append(1) or held, held.dtype, held.shape, name="w0")
    value.const_value = lazy
    before = str(model)
    result = rewrite(model, rules="remove-dead-code")
    assert not reads
    assert same_answer(result.model, proto)
    assert result.model.graph.initializer[1].doc_string == "kept"
    assert (str(model), value.const_value) == (before, lazy)


def test_ir_weights_come_from_their_own_folders(tmp_path):
    first, second = (
        ir.load(write(layers(seed=seed), tmp_path / str(seed) / "model.onnx", "model.onnx.data"))
        for seed in (0, 1)
    )
    first.graph.initializers["w1"].const_value = second.graph.initializers["w1"].const_value
    mixed, before = layers(), snapshot(tmp_path)
    mixed.graph.initializer[1].CopyFrom(layers(seed=1).graph.initializer[1])
    result = rewrite(first)
    assert same_answer(result.model, mixed)
    assert snapshot(tmp_path) == before
    assert len(result.save(tmp_path / "out.onnx")) == 2


def test_a_surgeon_graph_is_left_untouched_and_nothing_is_printed(capfd):
    proto = layers()
    proto.producer_name = "kept"
    for node in proto.graph.node[:2]:
        node.name = "same"  # GraphSurgeon warns of this
    original = proto.SerializeToString()
    graph = gs.import_onnx(proto)
    graph.nodes[0].domain = "acme"
    graph.nodes[1].inputs[1].name = "renamed"
    array = graph.nodes[2].inputs[1].values
    graph.nodes[2].inputs[1].values = np.asfortranarray(array)
    before = str(graph), list(graph.import_domains)
    capfd.readouterr()
    result = rewrite(graph).model
    assert capfd.readouterr() == ("", "")
    assert (str(graph), list(graph.import_domains)) == before
    assert proto.SerializeToString() == original
    assert result.producer_name == "kept"
    del result.graph.node[0]
    assert np.array_equal(answer(result), answer(layers()))


@pytest.mark.parametrize("convert", [ir.from_proto, gs.import_onnx])
def test_functions_and_sequences_come_through(convert):
    model = parse("""<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (seq(float[2]) s, int64 i) => (float[2] y) { x = SequenceAt(s, i) y = local.F(x) }
        <domain: "local", opset_import: ["" : 18]> F (p) => (q) { q = Relu(p) }""")
    result = rewrite(convert(model), target="onnx").model
    assert result.graph.input[0].type.HasField("sequence_type")
    assert [node.op_type for node in result.graph.node] == ["SequenceAt", "Relu"]
    onnx.checker.check_model(result)


def test_a_long_surgeon_chain_needs_no_recursion():
    model = layers(1)
    model.graph.node.extend(
        helper.make_node("Tanh", [f"t{i}" if i else "y"], [f"t{i + 1}"]) for i in range(2000)
    )
    model.graph.output[0].name = "t2000"
    assert len(rewrite(gs.import_onnx(model)).model.graph.node) == 2001


def test_what_cannot_be_exported_or_is_no_model_raises_our_errors():
    graph = gs.import_onnx(layers())
    graph.nodes[0].attrs["odd"] = object()
    with pytest.raises(ModelError, match="cannot export"):
        rewrite(graph)
    with pytest.raises(UsageError, match="not bytes"):
        rewrite(layers().SerializeToString())

"""Files that break a rule of ONNX or of an importer, though each of their nodes is supported."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from support import parse

BASE = """opset 13 (float[2,3,2] x) => (float[2,3,2] y) <float[2] w = {1, 2}> {
    a = LeakyRelu<alpha = 2.0>(x) b = Mul(a, w) y = Softmax<axis = 1>(b) }"""
BRANCHES = """opset 13 (float[2] x, bool c) => (float[2] y) { n = Neg(x) y = If(c) <
    then_branch = t () => (float[2] p) { s = Sin(n) p = Add(s, n) },
    else_branch = e () => (float[2] q) { q = Cos(x) }> }"""
FLAWS = {}


def flaw(source=BASE):
    def register(spoil):
        def make():
            spoil(model := parse(source))
            return model

        FLAWS[spoil.__name__] = make
        return spoil

    return register


def _refill(field, items):
    items = list(items)
    del field[:]
    field.extend(items)


def _then(model):
    return model.graph.node[1].attribute[0].g


def _unused(name, dtype, content):
    def spoil(model):
        model.graph.initializer.add(name="spare", data_type=dtype, dims=[2], **content)

    spoil.__name__ = f"unused_{name}_weight"
    flaw()(spoil)


_unused("string", TensorProto.STRING, {"string_data": [b"a", b"b"]})
_unused("int4", TensorProto.INT4, {"raw_data": b"\x21"})
_unused("bfloat16", TensorProto.BFLOAT16, {"raw_data": bytes(4)})
_unused("float8", TensorProto.FLOAT8E4M3FN, {"raw_data": bytes(2)})
_unused("complex", TensorProto.COMPLEX64, {"raw_data": bytes(16)})
_unused("float", TensorProto.FLOAT, {"raw_data": bytes(8)})


@flaw()
def unused_string_weight_that_is_an_input(model):
    model.graph.initializer.add(name="spare", data_type=TensorProto.STRING, string_data=[b"a"])
    model.graph.input.append(helper.make_tensor_value_info("spare", TensorProto.STRING, []))


@flaw(BRANCHES)
def unused_string_weight_in_a_branch(model):
    _then(model).initializer.add(name="spare", data_type=TensorProto.STRING, string_data=[b"a"])


@flaw()
def unused_string_constant(model):
    value = helper.make_tensor("", TensorProto.STRING, [1], [b"a"])
    model.graph.node.append(helper.make_node("Constant", [], ["spare"], value=value))


@flaw()
def nameless_weight(model):
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32)))


@flaw()
def weight_named_by_a_space(model):
    model.graph.initializer[0].name = model.graph.node[1].input[1] = " "


@flaw()
def unsorted_nodes(model):
    _refill(model.graph.node, reversed(model.graph.node))


@flaw(BRANCHES)
def unsorted_nodes_in_a_branch(model):
    _refill(_then(model).node, reversed(_then(model).node))


@flaw(BRANCHES)
def branch_before_what_it_reads(model):
    _refill(model.graph.node, reversed(model.graph.node))


@flaw(BRANCHES)
def branch_that_hides_an_outer_name(model):
    _then(model).node[0].output[0] = _then(model).node[1].input[0] = "x"


@flaw(BRANCHES)
def branch_that_returns_an_outer_value(model):
    del _then(model).node[:]
    _then(model).output[0].name = "n"


@flaw()
def older_opset_imported_first(model):
    _refill(model.opset_import, [helper.make_opsetid("", 11), helper.make_opsetid("", 13)])


@flaw()
def newer_opset_imported_first(model):
    model.opset_import.add(domain="", version=11)


@flaw()
def opset_imported_under_both_names(model):
    _refill(model.opset_import, [helper.make_opsetid("ai.onnx", 11), helper.make_opsetid("", 13)])


@flaw()
def same_opset_imported_twice(model):
    model.opset_import.add(domain="", version=13)


@flaw()
def opset_imported_by_its_long_name(model):
    model.opset_import[0].domain = "ai.onnx"


@flaw()
def node_with_the_long_domain(model):
    model.graph.node[0].domain = "ai.onnx"


@flaw()
def standard_opset_not_imported(model):
    _refill(model.opset_import, [helper.make_opsetid("ai.onnx.ml", 1)])


@flaw()
def no_ir_version(model):
    model.ClearField("ir_version")


@flaw()
def ir_version_2(model):
    model.ir_version = 2


@flaw()
def ir_version_3_with_a_weight_that_is_no_input(model):
    model.ir_version = 3


@flaw()
def ir_version_of_the_future(model):
    model.ir_version = 99


@flaw()
def nameless_graph(model):
    model.graph.name = ""


@flaw(BRANCHES)
def nameless_branch(model):
    _then(model).name = ""


@flaw()
def nodes_of_one_name(model):
    for node in model.graph.node:
        node.name = "same"


@flaw()
def repeated_metadata_key(model):
    for value in "ab":
        model.metadata_props.add(key="author", value=value)


@flaw()
def repeated_weight(model):
    model.graph.initializer.append(model.graph.initializer[0])


@flaw()
def repeated_weight_that_is_an_input(model):
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32), "w"))


@flaw()
def repeated_input(model):
    model.graph.input.append(model.graph.input[0])


@flaw()
def repeated_output(model):
    model.graph.output.append(model.graph.output[0])


@flaw()
def repeated_attribute(model):
    model.graph.node[0].attribute.append(helper.make_attribute("alpha", 3.0))


@flaw()
def attribute_without_a_type(model):
    model.graph.node[0].attribute[0].ClearField("type")


@flaw()
def attribute_without_its_zero(model):  # as a writer of proto3 leaves it
    model.graph.node[2].attribute[0].ClearField("i")


@flaw()
def attribute_with_two_values(model):
    model.graph.node[0].attribute[0].i = 5


@flaw()
def whole_number_for_a_float(model):
    _refill(model.graph.node[0].attribute, [helper.make_attribute("alpha", 2)])


@flaw()
def unknown_attribute(model):
    model.graph.node[1].attribute.append(helper.make_attribute("colour", 2))


@flaw()
def reference_outside_a_function(model):
    reference = AttributeProto(name="alpha", type=AttributeProto.FLOAT, ref_attr_name="slope")
    _refill(model.graph.node[0].attribute, [reference])


@flaw()
def output_without_a_type(model):
    model.graph.output[0].ClearField("type")


@flaw()
def output_of_another_dtype(model):
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64


@flaw()
def output_of_another_shape(model):
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 7


@flaw()
def stale_value_info(model):
    model.graph.value_info.append(helper.make_tensor_value_info("b", TensorProto.INT64, [9]))


@flaw()
def input_without_a_type(model):
    model.graph.input[0].ClearField("type")


@flaw()
def nameless_input(model):
    model.graph.input.append(helper.make_tensor_value_info("", TensorProto.FLOAT, [1]))


@flaw()
def input_that_is_an_output(model):
    model.graph.output.append(model.graph.input[0])


@flaw()
def weight_that_is_an_output(model):
    model.graph.output.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))


@flaw()
def string_weight_that_is_an_output(model):
    model.graph.initializer.add(name="labels", data_type=TensorProto.STRING, string_data=[b"a"])
    model.graph.output.append(helper.make_tensor_value_info("labels", TensorProto.STRING, []))


@flaw()
def operands_of_two_dtypes(model):
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.array([2, 3], np.int64), "w"))


@flaw("(int32[2] x) => (int32[2] y) { y = Sqrt(x) }")
def operand_of_a_dtype_that_the_op_lacks(model):
    pass


@flaw("(float[2] x) => (float[2] y) { y = Cast<to = 99>(x) }")
def cast_to_no_dtype(model):
    pass


@flaw()
def weight_with_its_data_twice(model):
    model.graph.initializer[0].raw_data = np.array([3, 4], np.float32).tobytes()


@flaw()
def node_without_an_op(model):
    model.graph.node[0].op_type = ""


@flaw()
def node_whose_output_has_no_name(model):
    model.graph.node.append(helper.make_node("Neg", ["x"], [""]))


@flaw()
def variadic_operand_left_out(model):
    model.graph.node[1].op_type = "Sum"
    model.graph.node[1].input.append("")


@flaw()
def constant_with_two_values(model):
    del model.graph.initializer[:]
    constant = helper.make_node("Constant", [], ["w"], value_float=2.0, value_floats=[3.0, 4.0])
    _refill(model.graph.node, [constant, *model.graph.node])


@flaw()
def constant_as_a_list(model):
    del model.graph.initializer[:]
    constant = helper.make_node("Constant", [], ["w"], value_floats=[3.0, 4.0])
    _refill(model.graph.node, [constant, *model.graph.node])


@flaw()
def repeated_weight_with_other_data(model):
    model.graph.initializer.append(numpy_helper.from_array(np.array([3, 4], np.float32), "w"))


@flaw("(float[2,3] x) => (float[3,2] y) { y = Transpose<perm = [1, 0]>(x) }")
def list_attribute_given_twice(model):
    model.graph.node[0].attribute.append(model.graph.node[0].attribute[0])


@flaw("(float[2,3] x) => (float[2,1,3] y) <int64 axes = {1}> { y = Unsqueeze(x, axes) }")
def scalar_for_a_list(model):
    pass


@flaw("opset 11 (int64[2] x, int64[2] z) => (int64[2] y) { y = Min(x, z) }")
def dtype_that_only_a_later_opset_takes(model):
    pass


@flaw("(float[2,2] x) => (float[2,2] y) { dead = com.microsoft.Inverse(x) y = Neg(x) }")
def unread_op_of_onnxruntime(model):
    pass


@flaw("(float[2,3] x) => (float[2,1,3] y) <int64[1] axes = {1}> { y = Unsqueeze(x, axes) }")
def axes_as_an_input_under_an_older_first_import(model):
    _refill(model.opset_import, [helper.make_opsetid("", 11), helper.make_opsetid("", 13)])


@flaw()
def axis_out_of_range(model):
    model.graph.node[2].attribute[0].i = 9


@flaw("(float[1,1,4] x) => (y) { y = MaxPool<kernel_shape = [2], dilations = [1, 1]>(x) }")
def list_of_the_wrong_length(model):
    pass


@flaw("(float[2,3] x) => (y) { y = ArgMax<keepdims = 2>(x) }")
def flag_that_is_neither_0_nor_1(model):
    pass

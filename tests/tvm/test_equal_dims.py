"""Dims that are equal, where Relax cannot see that they are."""

import numpy as np
import pytest
from support import assert_right_in_tvm, parse

from onnx_rewrite import rewrite

CONSTANTS = """int64[3] channels_last = {0, -1, 35}, int64[3] channels_first = {0, 35, -1},
    int64[3] column = {0, -1, 1}, int64[1] one = {1}, int64[1] two = {2}, int64[1] zero = {0},
    int64 rows = {2}, int64 columns = {3}, float unit = {1}"""
LEVELS = {
    "strided": "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
    "shrunk": "MaxPool<kernel_shape = [3, 3]>(x)",
    "whole": "Neg(x)",
}
# Each makes `@`, of shape [1, boxes, 1], from the feature map `$`.
ROUTES = {
    "last": """@t = Transpose<perm = [0, 2, 3, 1]>($) @r = Reshape(@t, channels_last)
        @ = ReduceMax(@r, two)""",
    "first": """@r = Reshape($, channels_first) @m = ReduceMax(@r, one)
        @ = Transpose<perm = [0, 2, 1]>(@m)""",
    "swapped": """@m = ReduceMax($, one) @t = Transpose<perm = [0, 1, 3, 2]>(@m)
        @ = Reshape(@t, column)""",
    "flattened": "@m = ReduceMax($, one) @f = Flatten(@m) @ = Unsqueeze(@f, two)",
    "multiplied": """@s = Shape($) @h = Gather(@s, rows) @w = Gather(@s, columns) @n = Mul(@h, @w)
        @v = Unsqueeze(@n, zero) @to = Concat<axis = 0>(one, @v, one) @ = Expand(unit, @to)""",
}


@pytest.mark.parametrize(
    ("level", "routes"),
    [
        ("strided", ("multiplied", "first")),
        ("shrunk", ("multiplied", "first")),
        ("shrunk", ("last", "flattened")),
        ("whole", ("swapped", "flattened")),
    ],
)
def test_a_count_of_boxes_reached_in_two_ways(relax, level, routes):
    body = f"f = {LEVELS[level]}"
    for name, route in zip("ab", routes, strict=True):
        for source in "fz":
            body += " " + ROUTES[route].replace("@", name + source).replace("$", source)
        body += f" {name} = Concat<axis = 1>({name}f, {name}z)"
    model = parse(f"""(float[1,35,h,w] x, float[1,35,p,q] z) => (y) <{CONSTANTS}> {{
        {body} sum = Add(a, b) y = Neg(sum) }}""")
    draw = np.random.default_rng(0).standard_normal
    feeds = [
        {"x": draw((1, 35, *size), "float32"), "z": draw((1, 35, 2, 3), "float32")}
        for size in ((7, 4), (5, 8))
    ]
    assert_right_in_tvm(relax, rewrite(model, target="relax"), model, feeds)


@pytest.mark.parametrize(
    "inputs",
    ["float[?,?] x, int64[?,1] i, float[?,?] u", "float[?,?] x, int64[?,?] i, float[2,5] u"],
)
def test_scatter_nd_on_unnamed_dims(tvm, inputs):
    model = parse(f"({inputs}) => (y) {{ s = ScatterND(x, i, u) y = Neg(s) }}")
    draw = np.random.default_rng(0).standard_normal
    feeds = {"x": draw((4, 5), "float32"), "i": np.array([[-1], [1]]), "u": draw((2, 5), "float32")}
    assert_right_in_tvm(tvm, rewrite(model), model, [feeds])

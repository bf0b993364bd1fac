"""Make the nodes of a replacement. Nothing touches the graph until the editor takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from onnx_rewrite.graph import dtypes, emit, evaluate, schema
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value, making
from onnx_rewrite.graph.reader import constant_of
from onnx_rewrite.graph.schema import Schema
from onnx_rewrite.graph.sizes import Sizes
from onnx_rewrite.graph.tensor import Tensor


class Builder:
    """`b.Add(x, 1)` makes an Add, as does `x + 1` inside `with b.active()`.

    Ops take operands by position or by name, as the newest opset has them, and are emitted for the
    model's. Numbers, lists and arrays become constants of the dtype that the op calls for; dims
    become the nodes that read them at run time. An op on constants gives a constant.
    """

    def __init__(self, graph: Graph, root: Node | None = None) -> None:
        self.graph = graph
        self.model = graph.model
        self.root = root  # the node that is being replaced
        self.nodes: list[Node] = []
        self.sizes = Sizes(self)
        self.note = ""  # what the user should know about this step
        self._constants: dict[object, Value] = {}

    @contextmanager
    def active(self) -> Iterator[Builder]:
        token = making.set(self.op)
        try:
            yield self
        finally:
            making.reset(token)

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if not op[:1].isupper():
            raise AttributeError(op)
        return partial(self.op, op)

    def op(self, kind: str, /, *args: Any, **keywords: Any) -> Value:
        return self.multi(kind, 1, *args, **keywords)[0]

    def multi(self, kind: str, count: int, /, *args: Any, **keywords: Any) -> list[Value]:
        """An op with `count` outputs."""
        domain, _, op = kind.rpartition(".")
        if domain not in schema.newest_opsets():
            attrs = {k: emit.attribute(k, v) for k, v in keywords.items() if v is not None}
            given = [None if arg is None else self.value(arg) for arg in args]
            return self.add(domain, op, given, attrs, None, count).outputs
        opset = self.model.opsets.get(domain, 1)
        if op in ("LessOrEqual", "GreaterOrEqual") and opset < 12:
            return [self.Or(self.op(op.removesuffix("OrEqual"), *args), self.Equal(*args))]
        if op == "Split" and opset >= 18 and len(args) == 1 and keywords.get("split") is None:
            keywords["num_outputs"] = count
        formal, operands, attrs = emit.for_opset(domain, op, opset, args, keywords)
        node = self.add(domain, op, self._inputs(formal, operands), attrs, formal, count)
        folded = evaluate.fold(node, copy_shared=True, use_runtime=False)
        if folded is None:
            return node.outputs
        self.nodes.pop()
        return [self.const(tensor) for tensor in folded]

    def add(
        self,
        domain: str,
        op: str,
        inputs: list[Value | None],
        attrs: dict[str, Any],
        formal: Schema | None,
        count: int = 1,
    ) -> Node:
        """A node exactly as given."""
        node = Node(domain, op, inputs, attrs, formal, self.graph)
        node.outputs = [Value("", self.graph, node) for _ in range(count)]
        if node.kind == "Constant":
            node.y.hold(constant_of(node))
        infer(node)
        self.nodes.append(node)
        return node

    def remake(self, node: Node, *inputs: Any, **changes: Any) -> list[Value]:
        """The same op at the same version. Inputs given replace the first ones; None drops one."""
        formal = node.schema
        operands: list[Any] = [*inputs, *node.inputs[len(inputs) :]]
        attrs = dict(node.attrs)
        for name, content in changes.items():
            own = (formal.own_name(name) if formal else None) or name
            if formal and own in formal.inputs:
                index = formal.inputs.index(own)
                operands += [None] * (index + 1 - len(operands))
                operands[index] = content
            elif content is None:
                attrs.pop(own, None)
            else:
                kind = formal.attribute_types[own] if formal else 0
                attrs[own] = emit.attribute(name, content, kind)
        while operands and operands[-1] is None:
            operands.pop()
        given = self._inputs(formal, operands) if formal else operands
        return self.add(node.domain, node.op, given, attrs, formal, node.output_count).outputs

    def _inputs(self, formal: Schema, operands: Sequence[Any]) -> list[Value | None]:
        typed = {
            formal.input_type(i): operand.dtype
            for i, operand in enumerate(operands)
            if isinstance(operand, Value) and operand.dtype
        }
        untyped = {formal.input_type(i) for i, o in enumerate(operands) if isinstance(o, Value)}
        inputs: list[Value | None] = []
        for i, operand in enumerate(operands):
            if operand is not None and not isinstance(operand, Value):
                type_name = formal.input_type(i)
                allowed = formal.dtypes_of(type_name)
                dtype = typed.get(type_name) or (min(allowed) if len(allowed) == 1 else None)
                if formal.op == "Pow" and i == 1:
                    dtype = typed.get(formal.input_type(0))
                if dtype is None and type_name in untyped:
                    raise Unknown(f"the dtype of an operand of {formal.op} is not known")
                operand = self.value(operand, dtype)
            inputs.append(operand)
        return inputs

    def value(self, content: Any, dtype: str | None = None) -> Value:
        """Whatever a rule may pass as an operand, as a value of the graph."""
        if isinstance(content, Value):
            return content
        if isinstance(content, Expr):
            return self.sizes.as_tensor(self.sizes.scalar(content), dtype)
        if isinstance(content, list | tuple) and any(isinstance(item, Expr) for item in content):
            return self.sizes.as_tensor(self.sizes.vector(content), dtype)
        return self.const(content, dtype)

    def const(self, content: Any, dtype: str | None = None) -> Value:
        if not isinstance(content, Tensor):
            if dtype is not None and dtype not in dtypes.PLAIN:
                return self.Cast(self.const(content, "float32"), to=dtype)
            array = np.asarray(content)
            if array.dtype.name not in dtypes.PLAIN:
                raise TypeError(f"{content!r} cannot be a tensor")
            if dtype is None and not isinstance(content, np.ndarray | np.generic):
                dtype = (
                    "int64" if not array.size else "float32" if array.dtype.kind == "f" else None
                )
            with np.errstate(all="ignore"):
                content = Tensor.of(array.astype(dtype or array.dtype, copy=False))
        key = content.key
        if key not in self._constants:
            self._constants[key] = Value("", self.graph).hold(content)
        return self._constants[key]

    def cast(self, x: Value, dtype: str) -> Value:
        """A Cast, unless there is nothing to do."""
        return x if x.dtype == dtype else self.Cast(x, to=dtype)

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        """`x` with these dims, which may be dynamic, by the simplest Reshape that says so."""
        return x if x.shape == tuple(shape) else self.sizes.reshape(x, shape)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        return x if list(perm) == sorted(perm) else self.Transpose(x, perm=perm)

    def slice(self, x: Value, axis: int, start: Any, end: Any, step: int = 1) -> Value:
        return self.Slice(x, [start], [end], [x.axis(axis)], None if step == 1 else [step])

    def full(self, shape: Sequence[Any], fill: float, dtype: str) -> Value:
        if not shape:
            return self.const(fill, dtype)
        return self.ConstantOfShape(list(shape), value=np.array([fill], dtype))

    def ramp(self, count: Any) -> Value:
        """0, 1, ... count - 1 as int64, for a count that may be dynamic."""
        return self.Range(0, count, 1)

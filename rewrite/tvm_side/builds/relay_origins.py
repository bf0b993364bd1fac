"""Which ONNX nodes each kernel of a Relay library computes. Its spans keep their names."""

from __future__ import annotations

from typing import Any


def recording(mod: Any, origins: dict[str, list[str]]) -> dict[str, Any]:
    """The arguments of a `PassContext` under which a Relay build fills in `origins`."""
    from tvm import relay

    kinds: set[type] = set()
    for function in mod.functions.values():
        relay.analysis.post_order_visit(function, lambda expr: kinds.add(type(expr)))
    # These passes drop every span, and change nothing else where there is no control flow.
    disabled = [] if relay.If in kinds else ["ToBasicBlockNormalForm", "EtaExpand"]
    return {"instruments": [_origin_recorder(origins)], "disabled_pass": disabled}


def _origin_recorder(origins: dict[str, list[str]]) -> Any:
    """A pass instrument that fills in, for each of Relay's kernels, the spans of its ops."""
    import tvm
    from tvm import relay

    spans: dict[str, dict[str, None]] = {}

    def in_function(function: Any) -> None:
        if isinstance(function, relay.Function) and function.attrs and "hash" in function.attrs:
            names = spans.setdefault(str(function.attrs["hash"]), {})

            def in_op(op: Any) -> None:
                if isinstance(op, relay.Call) and op.span:  # hhb-tvm appends @@ and the output
                    names[str(op.span.source_name.name).partition("@@")[0]] = None

            relay.analysis.post_order_visit(function.body, in_op)

    def in_call(call: Any) -> None:
        if isinstance(call, relay.Call) and getattr(call.op, "name", "") == "call_lowered":
            attrs = call.attrs.metadata.get("relay_attrs")
            if attrs and "hash" in attrs:
                origins[call.args[0].name_hint] = list(spans.get(str(attrs["hash"]), ()))

    class Recorder:
        def run_after_pass(self, mod: Any, info: Any) -> None:
            visit = {"LabelOps": in_function, "LowerTE": in_call}.get(info.name)
            if visit and "main" in (name.name_hint for name in mod.get_global_vars()):
                relay.analysis.post_order_visit(mod["main"], visit)

    return tvm.instrument.pass_instrument(Recorder)()

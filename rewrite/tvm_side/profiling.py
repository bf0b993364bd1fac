"""Time each kernel call of a library, and say what ties it to the ONNX model.

Relay keeps the names of the nodes in its spans. Relax keeps none, so its calls are known by the
values that they compute.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import compat

_RUNS = 5


def moments(array: Any) -> list[float]:
    """Equal for one tensor in any layout, and with any padding of zeros."""
    import numpy as np

    values = np.nan_to_num(np.asarray(array, "float64").ravel(), nan=0, posinf=0, neginf=0)
    values = np.clip(values, -1e30, 1e30)
    found = (np.maximum(values, 0).sum(), np.minimum(values, 0).sum(), values @ values)
    return [*map(float, found), float(np.abs(values).max(initial=0))]


def relax_calls(module: Any, device: Any, arrays: Sequence[Any]) -> list[dict[str, Any]]:
    """Each with its kernel, its seconds, the moments of its result, and the calls that it reads."""
    from tvm.runtime.vm import VirtualMachine

    machine, inputs = VirtualMachine(module, device), [compat.tensor(a, device) for a in arrays]
    calls: list[dict[str, Any]] = []
    writers: dict[int, int] = {}
    stamps: list[float] = []

    def describe(name: str, is_before: bool, args: Sequence[Any]) -> None:
        if not is_before:
            *operands, result = (arg for arg in args if hasattr(arg, "numpy"))
            reads = [writers[a.data_ptr()] for a in operands if a.data_ptr() in writers]
            writers[result.data_ptr()] = len(calls)
            calls.append({"kernel": name, "moments": moments(result.numpy()), "reads": reads})

    def stamp(*_: object) -> None:
        device.sync()
        stamps.append(time.perf_counter())

    def run(observe: Callable[[str, bool, Sequence[Any]], None]) -> None:
        def instrument(_: Any, name: str, is_before: bool, __: Any, *args: Any) -> int:
            if not name.startswith("vm.") and any(hasattr(arg, "numpy") for arg in args):
                observe(name, is_before, args)
            return 0

        machine.set_instrument(instrument)
        machine["main"](*inputs)

    run(describe)
    for _ in range(_RUNS):
        run(stamp)
    spans = [stamps[i + 1] - stamps[i] for i in range(0, len(stamps), 2)]
    return [{**call, "seconds": min(spans[i :: len(calls)])} for i, call in enumerate(calls)]


def relay_calls(
    path: str, module: Any, executor: str, device: Any, feeds: dict[str, Any]
) -> list[dict[str, Any]]:
    """Each with its kernel, its seconds, and the first outputs of its kernel's nodes."""
    if executor == "graph":
        from tvm.contrib.debugger.debug_executor import GraphModuleDebug

        debugged, graph = module["debug_create"]("default", device), module["get_graph_json"]()
        machine = GraphModuleDebug(debugged, [device], graph, None)
    else:
        from tvm.runtime.profiler_vm import VirtualMachineProfiler
        from tvm.runtime.vm import Executable

        machine = VirtualMachineProfiler(Executable(module), device)
    runs = [json.loads(machine.profile(**feeds).json())["calls"] for _ in range(_RUNS)]
    origins = json.loads(origins_file(path).read_text()) if origins_file(path).exists() else {}
    return [
        {
            "kernel": name.replace("tvmgen_default_", ""),
            "seconds": min(run[i]["Duration (us)"]["microseconds"] for run in runs) / 1e6,
            "values": origins.get(name, []),
        }
        for i, call in enumerate(runs[0])
        if not (name := call["Name"]["string"]).startswith("VM::")
    ]


def origins_file(library: str) -> Path:
    return Path(f"{library}.kernels.json")


def name_nodes_after_outputs(graph: Any) -> None:
    """Relay's spans hold the names of nodes, which may be missing or repeated."""
    for node in graph.node:
        node.name = next(filter(None, node.output), "")
        for attribute in node.attribute:
            name_nodes_after_outputs(attribute.g)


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

"""The page of op support, made from the targets and rules.

`python -m onnx_rewrite.report.op_support`, in the checkout, writes docs/ops.md.
"""

from __future__ import annotations

from pathlib import Path

from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import schema
from onnx_rewrite.graph.protos import registry
from onnx_rewrite.targets.description import KnownDefect
from onnx_rewrite.targets.target import Target, Targets

_HEAD = """# Op support

Made from the targets and rules by `python -m onnx_rewrite.report.op_support`, for opset {opset}.

| word | meaning |
|---|---|
| native | the importer gets the op right, and it stays |
| partly | it stays where the importer gets it right; other cases go to the rules listed |
| rewritten | the importer never gets it right; the rules listed replace it |
| blocked | you get a blocker |

What no rule legalises is a blocker too. Dtypes, empty tensors and dynamic dims have rules that
serve every op, which are not listed; `body` is the op's function body in the ONNX spec.

| op | Relay | Relax | rules |
|---|---|---|---|
"""


def _has_body(kind: str) -> bool:
    domain, _, op = kind.rpartition(".")
    formal = schema.newest(domain, op) if domain in schema.newest_opsets() else None
    return bool(formal and (formal.raw.has_function or formal.raw.has_context_dependent_function))


def _is_unconditional(defect: KnownDefect) -> bool:
    return defect.condition.strip() == ("true" if defect.affects else "false")


def _status(kind: str, target: Target, has_rules: bool) -> str:
    entry, defects = target.data.ops.get(kind), target.known.get(kind, [])
    if entry is None or any(map(_is_unconditional, defects)):
        return "rewritten" if has_rules else "blocked"
    domain, _, op = kind.rpartition(".")
    formal = schema.newest(domain, op)
    lacks_attributes = formal is not None and not entry.attrs >= formal.attribute_types.keys()
    is_limited = kind in target.known_corners or defects or entry.const or entry.dtypes
    return "partly" if is_limited or entry.since > 1 or lacks_attributes else "native"


def page() -> str:
    rules = [rule for rule in rulesets.select("default") if rule.apply]
    kinds = {
        f"{raw.domain}.{raw.name}" if raw.domain else raw.name
        for raw in registry.get_all_schemas()
        if "training" not in raw.domain
    }
    kinds |= {kind for rule in rules for kind in rule.ops} - {"*"}
    rows, targets = [], Targets.named("tvm")
    for kind in sorted(kinds, key=lambda kind: ("." in kind, kind)):
        entries = [target.data.ops.get(kind) for target in targets]
        stages = ("legalise", "harden", "cut", *(() if all(entries) else ("convert", "simplify")))
        names = [f"`{rule.name}`" for rule in rules if kind in rule.ops and rule.stage in stages]
        names += ["body"] * _has_body(kind)
        statuses = [_status(kind, target, bool(names)) for target in targets]
        shown = "" if set(statuses) == {"native"} else ", ".join(names)
        rows.append(f"| {kind} | {' | '.join(statuses)} | {shown} |\n")
    return _HEAD.format(opset=schema.newest_opsets()[""]) + "".join(rows)


if __name__ == "__main__":
    Path("docs/ops.md").write_text(page(), encoding="utf-8")

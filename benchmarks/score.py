"""Rewrite a suite of cases, then judge each result in onnxruntime and in stock TVM.

usage: score.py SUITE_DIR... --tvm-python PYTHON [--target tvm] [--rules default] [--pin]
                [--relay-mode vm|build|unfrozen] [--relax-mode plain|fused|cuda|cuda-build]
                [--only FILE] [--keep DIR]

Run it where onnx_rewrite is installed. A case is NAME.onnx or NAME.onnxtxt, beside NAME.npz.
`--pin` passes the shapes of the case's inputs to rewrite(); without it dynamic dims stay dynamic.
Only blockers for the importer at PYTHON count. Prints a row for each case that is not a plain
pass, then the counts:

  pass         right in TVM, and no blocker reported
  false-alarm  right in TVM, though a blocker was reported
  flagged      fails in TVM, and a blocker said so
  missed       TVM refuses it, and no blocker said so
  silent       TVM gives a wrong answer, and no blocker said so
  broken       the output is invalid, has another interface or a frozen dim, or computes other
               values in onnxruntime (without --pin, also with every dynamic dim doubled)
  error        rewrite() raised, crashed or ran out of time
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort
from common import in_child, mismatch
from onnx import helper

from onnx_rewrite import rewrite

GRADES = ("pass", "false-alarm", "flagged", "missed", "silent", "broken", "error")


def inputs_of(data) -> dict[str, np.ndarray]:
    return {key[3:]: data[key] for key in data.files if key.startswith("in:")}


def run_rewrite(source: Path, result: Path, args) -> tuple[str, str]:
    data = np.load(result.with_suffix(".npz"))
    shape = {name: array.shape for name, array in inputs_of(data).items()} if args.pin else None
    try:
        rewritten = rewrite(source, shape, rules=args.rules, target=args.target)
        rewritten.save(result)
    except Exception as error:
        return "error", f"{type(error).__name__}: {error}"
    draw_random_inputs(result)
    blockers = [blocker for blocker in rewritten.blockers if args.importer in blocker.importers]
    return ("blocked", str(blockers[0])) if blockers else ("fit", "")


def random_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Those that the rule set random-as-inputs has added."""
    keys = {entry.key for entry in model.metadata_props}
    return [v for v in model.graph.input if f"onnx_rewrite.random.{v.name}" in keys]


def draw_random_inputs(result: Path) -> None:
    """A case has right answers only if it scales its noise to nothing, so any draw will do."""
    drawn = {}
    for value in random_inputs(onnx.load(result, load_external_data=False)):
        declared = value.type.tensor_type
        draw = np.random.default_rng(0).random([dim.dim_value or 16 for dim in declared.shape.dim])
        drawn[f"in:{value.name}"] = draw.astype(helper.tensor_dtype_to_np_dtype(declared.elem_type))
    if drawn:
        np.savez(result.with_suffix(".npz"), **np.load(result.with_suffix(".npz")), **drawn)


def answers(model: Path, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(str(model), options).run(None, feeds)


def run_onnxruntime(model: Path, case: Path, args) -> tuple[str, str]:
    data = np.load(case)
    try:
        gots = answers(model, inputs_of(data))
    except Exception as error:
        return "refused", str(error)
    cause = mismatch(gots, data, args.rtol, args.atol)
    return ("wrong" if cause else "pass"), cause


def interface(path: Path) -> list[list[tuple[str, int]]]:
    model = onnx.load(path, load_external_data=False)
    left_out = {each.name for each in (*model.graph.initializer, *random_inputs(model))}
    sides = ([v for v in model.graph.input if v.name not in left_out], model.graph.output)
    return [[(v.name, v.type.tensor_type.elem_type) for v in side] for side in sides]


def dynamic_axes(path: Path) -> set[tuple[str, int]]:
    inputs = onnx.load(path, load_external_data=False).graph.input
    dims = ((v.name, a, d) for v in inputs for a, d in enumerate(v.type.tensor_type.shape.dim))
    return {(name, axis) for name, axis, dim in dims if dim.dim_value <= 0}


def invalid(path: Path) -> str:
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        return "invalid: " + " ".join(str(error).split())[:150]
    return ""


def write_doubled(source: Path, case: Path, doubled: Path) -> tuple[str, str]:
    data = np.load(case)
    feeds = inputs_of(data)
    for name, axis in dynamic_axes(source):
        if name in feeds:
            feeds[name] = np.concatenate([feeds[name]] * 2, axis)
    arrays = {f"in:{name}": array for name, array in feeds.items()}
    arrays |= {f"out:{i}": array for i, array in enumerate(answers(source, feeds))}
    np.savez(doubled, **arrays, **{key: data[key] for key in ("rtol", "atol") if key in data})
    return "written", ""


def change_in_values(source: Path, result: Path, case: Path, args) -> str:
    """onnxruntime's own gaps and errors are not held against the rewrite."""
    after, cause = in_child(lambda: run_onnxruntime(result, case, args), args.timeout)
    if after == "pass":
        return ""
    if random_inputs(onnx.load(result, load_external_data=False)):
        return cause
    before, _ = in_child(lambda: run_onnxruntime(source, case, args), args.timeout)
    return cause if before == "pass" or (after == "wrong" and before != "wrong") else ""


def damage(source: Path, result: Path, args) -> str:
    """Say what the rewrite broke."""
    if interface(source) != interface(result):
        return "inputs or outputs changed"
    if (cause := invalid(result)) and not invalid(source):
        return cause
    case = result.with_suffix(".npz")
    cause = change_in_values(source, result, case, args)
    if cause or args.pin or not dynamic_axes(source):
        return cause
    if dynamic_axes(source) - dynamic_axes(result):
        return "a dynamic dim was frozen"
    doubled = result.parent / "parsed" / "doubled.npz"
    if in_child(lambda: write_doubled(source, case, doubled), args.timeout)[0] != "written":
        return ""  # the original does not run at that size either
    cause = change_in_values(source, result, doubled, args)
    return cause and f"with dynamic dims doubled: {cause}"


def run_tvm(folder: Path, args) -> dict[str, tuple[str, str]]:
    command = [args.tvm_python, Path(__file__).with_name("run_tvm.py"), folder]
    command += [f"--{flag}={getattr(args, flag)}" for flag in ("timeout", "rtol", "atol")]
    command += [f"--relay-mode={args.relay_mode}", f"--relax-mode={args.relax_mode}"]
    rows = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    fields = (row.split("\t") for row in rows.splitlines() if row.count("\t") == 2)
    return {name: (verdict, cause) for name, verdict, cause in fields}


def grade(claim: str, verdict: str) -> str:
    if verdict == "pass":
        return "pass" if claim == "fit" else "false-alarm"
    if claim == "blocked":
        return "flagged"
    return "silent" if verdict == "wrong" else "missed"


def score(cases: list[Path], folder: Path, args) -> dict[str, tuple[str, str]]:
    (folder / "parsed").mkdir(parents=True)
    claims = {}
    for case in cases:
        source, result = case.with_suffix(".onnx"), folder / f"{case.stem}.onnx"
        if not source.exists():
            source = folder / "parsed" / source.name
            onnx.save(onnx.parser.parse_model(case.with_suffix(".onnxtxt").read_text()), source)
        shutil.copyfile(case, folder / case.name)
        claim, cause = in_child(partial(run_rewrite, source, result, args), args.timeout)
        if claim not in ("fit", "blocked"):
            claim = "error"
        elif harm := damage(source, result, args):
            claim, cause = "broken", harm
        claims[case.stem] = claim, cause
    verdicts, grades = run_tvm(folder, args), {}
    for name, (claim, cause) in claims.items():
        if claim in ("error", "broken"):
            grades[name] = claim, cause
        else:
            verdict, why = verdicts[name]
            grades[name] = grade(claim, verdict), cause or f"{verdict}: {why}"
    return grades


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--tvm-python", default=sys.executable)
    parser.add_argument("--target", default="tvm")
    parser.add_argument("--rules", default="default")
    parser.add_argument("--relay-mode", default="vm")
    parser.add_argument("--relax-mode", default="plain")
    parser.add_argument("--pin", action="store_true")
    parser.add_argument("--only", type=Path, help="file of case names, one a line")
    parser.add_argument("--keep", type=Path, help="new folder for the rewritten models")
    parser.add_argument("--timeout", type=int, default=300)
    parser.add_argument("--rtol", type=float, default=1e-3)
    parser.add_argument("--atol", type=float, default=1e-5)
    args = parser.parse_args()
    probe = subprocess.run([args.tvm_python, "-c", "import tvm.relay"], capture_output=True)
    args.importer = "relax" if probe.returncode else "relay"
    cases = sorted(case for suite in args.suites for case in suite.glob("*.npz"))
    if args.only:
        names = set(args.only.read_text().split())
        cases = [case for case in cases if case.stem in names]
    if not cases:
        parser.error("no cases found")
    with tempfile.TemporaryDirectory() as scratch:
        grades = score(cases, args.keep or Path(scratch), args)
    for name, (mark, cause) in grades.items():
        if mark != "pass":
            print(name, mark, cause, sep="\t")
    counts = Counter(mark for mark, _ in grades.values())
    print(f"cases={len(cases)}", *(f"{mark}={counts[mark]}" for mark in GRADES))


if __name__ == "__main__":
    main()

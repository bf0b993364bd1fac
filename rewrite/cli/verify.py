"""`onnx-rewrite verify ORIGINAL [REWRITTEN]`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli import flags, terminal, verifying
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.pipeline import options
from onnx_rewrite.pipeline.trace import Trace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("original", metavar="ORIGINAL", type=Path, help="the model to judge by")
    parser.add_argument("rewritten", metavar="REWRITTEN", type=Path, nargs="?",
                        help="the model to judge (default: ORIGINAL, as it is)")  # fmt: skip
    verifying.add_flags(parser)
    add = parser.add_argument_group("in TVM").add_argument
    add("--in-tvm", action="store_true", help="also compile and run the model in TVM")
    add("--tvm-python", metavar="PYTHON", help="the Python that has TVM; implies --in-tvm")
    add("--tvm-target", metavar="TARGET", help="such as cuda (default: llvm); implies --in-tvm")
    add("--repro", type=Path, metavar="FILE.onnx",
        help="save the failing node, and its inputs as FILE.npz; implies --in-tvm")  # fmt: skip
    add("--timeout", default="600", metavar="SECONDS", help="for each compilation (default: 600)")
    add = parser.add_argument_group("what was asked of the rewrite").add_argument
    add("--trace", type=Path, metavar="FILE.json", help="its trace: has all below, and names rules")
    add("--shape", action="append", metavar="INPUT=1,3,224,224", help="an input's shape")
    add("--dim", action="append", metavar="NAME=1", help="the size of a named dim")
    add("--outputs", action="append", metavar="NAME,...", help="cut ORIGINAL at these values")
    add("--append-softmax", action="append", nargs="?", const="", metavar="OUTPUT",
        help="add a Softmax to ORIGINAL")  # fmt: skip
    add("--data-dir", metavar="DIR", help="where ORIGINAL's weights are, if not beside it")


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.storage import atomic
    from onnx_rewrite.storage.load import load
    from onnx_rewrite.verify import repro
    from onnx_rewrite.verify.run import of_files

    if args.trace and not args.rewritten:
        raise UsageError("--trace tells how REWRITTEN was made, so it needs both models")
    request = replace(
        verifying.request_from(args),
        in_tvm=bool(args.in_tvm or args.tvm_python or args.tvm_target or args.repro),
        tvm_target=args.tvm_target,
        tvm_python=args.tvm_python,
        repro=args.repro,
        timeout=min(max(options.size(args.timeout, "--timeout"), 1), 2**31 - 1),
    )
    asked = options.Options(**flags.requested(args), data_dir=args.data_dir)
    if args.repro:
        if args.repro.suffix != ".onnx":
            raise UsageError(f"--repro takes a name that ends in .onnx, unlike {args.repro}")
        written = args.repro, repro.data_path(args.repro)
        verifying.refuse_overlap(written, [args.original, args.rewritten, args.inputs, args.expect])
        for path in written:
            atomic.check_writable(path)
    with terminal.progress(f"reading {args.original}") as status:
        original = load(args.original, args.data_dir)
        rewritten = load(args.rewritten) if args.rewritten else None
        trace = _read_trace(args.trace) if args.trace else None
        findings = of_files(original, rewritten, asked, request, trace, status)
    verifying.show(findings)
    return verifying.exit_code(findings)


def _read_trace(path: Path) -> Trace:
    try:
        return Trace.from_json(text.decode(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None

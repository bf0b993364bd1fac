"""`onnx-rewrite IN OUT`."""

from __future__ import annotations

import argparse
from pathlib import Path

from onnx_rewrite.cli import flags, terminal, verifying
from onnx_rewrite.cli.exits import Exit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", type=Path, help="the model, .onnx or .onnxtxt")
    parser.add_argument("output", metavar="OUT", type=Path, help="the result; may be IN")
    flags.add_rewriting_flags(parser)
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="write every step here")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page to read")
    verifying.add_flags(parser).add_argument(
        "--verify",
        action="store_true",
        help="write OUT only if onnxruntime gets the same from it; the flags above imply this",
    )


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.cli import summary
    from onnx_rewrite.pipeline.run import rewrite_model
    from onnx_rewrite.storage import atomic

    options = flags.options_from(args)
    is_implied = any(flag is not None for flag in (args.inputs, args.expect, args.rtol, args.atol))
    request = verifying.request_from(args) if args.verify or is_implied else None
    side_files = [path for path in (args.trace, args.report) if path]
    for path in (args.output, *side_files):
        atomic.check_writable(path)
    verifying.refuse_overlap([args.output, *side_files], [args.inputs, args.expect])
    findings, texts = None, {}
    with terminal.progress(f"reading {args.input}") as status:
        record = rewrite_model(args.input, options, status)
        verifying.refuse_overlap(side_files, [file.path for file in record.loaded.files])
        if request:
            from onnx_rewrite.verify.run import of_record

            findings = of_record(record, request, status)
        written = []
        if findings is None or not findings.failed:
            if args.trace:
                texts[args.trace] = record.trace.to_json()
            if args.report:
                from onnx_rewrite.report.page import render

                status(f"drawing {args.report}")
                texts[args.report] = render(record, args.input.name, findings)
            status(f"writing {args.output}")
            written = record.save(args.output)
        for path, content in texts.items():
            atomic.write_text(path, content)
    if findings is not None and findings.failed:
        verifying.show(findings, "; nothing is written")
        return Exit.MISMATCH
    summary.show(record, written)
    if findings is not None:
        verifying.show(findings)
    if record.blockers:
        if not args.input.samefile(args.output):  # or the model that they are for is gone
            summary.show_remedy(record, args)
        return Exit.FINDINGS
    return Exit.FIT if findings is None else verifying.exit_code(findings)

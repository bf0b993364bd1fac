"""The rewriting options, which every subcommand that rewrites takes."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from onnx_rewrite import options
from onnx_rewrite.options import Options


def add_rewriting_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("rewriting").add_argument
    add("--rules", action="append", metavar="NAME|PATH,...",
        help="rule sets, rules and your own YAML files (default: default)")  # fmt: skip
    add("--skip", action="append", metavar="RULE", help="leave out a rule")
    add("--target", metavar="TARGET", help="tvm (default), relay, relax, onnx, or a target file")
    add("--shape", action="append", metavar="INPUT=1,3,224,224", help="pin an input's shape")
    add("--dim", action="append", metavar="NAME=1", help="pin a named dim in all inputs")
    add("--outputs", action="append", metavar="NAME,...", help="cut the model at these values")
    add("--allow", action="append", metavar="OP", help="accept an op that your own TVM has")
    add("--append-softmax", action="append", nargs="?", const="", metavar="OUTPUT",
        help="add a Softmax after this output, or after the model's logits")  # fmt: skip
    add("--external-data", choices=options.EXTERNAL_DATA,
        help="put weights in OUT.data (auto: if the input did, or the model nears 2 GB)")  # fmt: skip
    add("--data-dir", metavar="DIR", help="where the input's weights are, if not beside it")


def options_from(args: argparse.Namespace, defaults: Options | None = None) -> Options:
    """The flags that were given, over `defaults`."""
    base = defaults or Options()
    given: dict[str, Any] = {
        "shapes": {**base.shapes, **dict(map(options.parse_shape, args.shape or ()))},
        "dims": {**base.dims, **dict(map(options.parse_dim, args.dim or ()))},
        "rules": args.rules,
        "skip": options.names(args.skip),
        "target": args.target,
        "outputs": options.names(args.outputs),
        "allow": options.names(args.allow),
        "append_softmax": options.names(args.append_softmax) or bool(args.append_softmax),
        "external_data": args.external_data,
        "data_dir": args.data_dir,
    }
    return replace(base, **{name: content for name, content in given.items() if content})

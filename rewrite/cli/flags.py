"""The rewriting options, which every subcommand that rewrites takes from flags and the config."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli import config, terminal
from onnx_rewrite.cli.config import Config, Settings
from onnx_rewrite.pipeline import options
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.storage import EXTERNAL_DATA

_MODEL_ARGUMENTS = ("input", "model", "original")


def add_rewriting_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("rewriting").add_argument
    # fmt: off
    add("--rules", action="append", metavar="NAME|PATH,...",
        help="rule sets, rules and your own YAML files (default: default)")
    add("--skip", action="append", metavar="RULE", help="leave out a rule")
    add("--target", metavar="TARGET",
        help="tvm (default), relay, relax, relax-0.25, relax-0.26, relax-cuda, onnx, or a file")
    add("--shape", action="append", metavar="INPUT=1,3,224,224", help="pin an input's shape")
    add("--dim", action="append", metavar="NAME=1",
        help="pin a named dim in all inputs; 'NAME<=16' keeps it dynamic, up to that size")
    add("--outputs", action="append", metavar="NAME,...", help="cut the model at these values")
    add("--allow", action="append", metavar="OP", help="accept an op that your own TVM has")
    add("--append-softmax", action="append", nargs="?", const="", metavar="OUTPUT",
        help="add a Softmax after this output, or after the model's logits")
    add("--external-data", choices=EXTERNAL_DATA,
        help="put weights in OUT.data (auto: if the input did, or the model nears 2 GB)")
    add("--data-dir", metavar="DIR", help="where the input's weights are, if not beside it")
    add("--config", type=Path, metavar="FILE",
        help=f"settings (default: the nearest {config.FILE_NAME} or {config.PYPROJECT})")
    add("--no-config", action="store_true", help="read no settings")
    # fmt: on


def options_from(args: argparse.Namespace, model: Path | None = None) -> Options:
    """The flags that were given, over the model's config. Says on stderr that there is one."""
    named = (getattr(args, name, None) for name in _MODEL_ARGUMENTS)
    path = Path(model or next(filter(None, named), "-"))
    found = config_for(args, path)
    settings = found.settings_for(path) if found else {}
    if found and settings:
        terminal.say(f"Using {found.path}", "dim", sys.stderr)
        refuse_unknown_names(found, settings, given(args))
    return combine(found, settings, given(args), path)


def refuse_unknown_names(found: Config | None, settings: Settings, flags: Settings) -> None:
    """Those that the config gives are refused with its name."""
    from onnx_rewrite.engine import rulesets
    from onnx_rewrite.targets.target import Targets

    chosen = config.overlay(settings, flags)
    rules = chosen.get("rules", "default")
    checks: dict[str, Callable[[], object]] = {
        "rules": lambda: rulesets.select(rules),
        "skip": lambda: rulesets.select(rules, chosen["skip"]),
        "target": lambda: Targets.named(chosen["target"]),
        "accept": lambda: _refuse_unknown_guesses(chosen["accept"], rules),
    }
    for key in (key for key in checks if key in chosen):
        try:
            checks[key]()
        except UsageError as error:
            if found is None or key in flags:
                raise
            raise found.error(key, str(error)) from None


def _refuse_unknown_guesses(accepted: Sequence[str], rules: Any) -> None:
    from onnx_rewrite.check.judging import UNLISTED_GUESSES
    from onnx_rewrite.engine import rulesets

    known = rulesets.built_in_rules() | {rule.name: rule for rule in rulesets.select(rules)}
    assumed = [name for name, rule in known.items() if rule.exactness == "assumed"]
    assumed += UNLISTED_GUESSES
    for name in (name for name in accepted if name not in known and name not in assumed):
        raise UsageError(f"cannot accept the unknown rule {name!r}{text.suggest(name, assumed)}")


def config_for(args: argparse.Namespace, model: Path) -> Config | None:
    if args.no_config:
        return None
    return config.read(args.config) if args.config else config.find(model)


def requested(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that change what the model means or takes."""
    return {
        "shapes": dict(map(options.parse_shape, args.shape or ())),
        "dims": dict(map(options.parse_dim, args.dim or ())),
        "outputs": options.names(args.outputs),
        "append_softmax": options.names(args.append_softmax) or bool(args.append_softmax),
    }


def given(args: argparse.Namespace) -> Settings:
    flags = requested(args) | {
        "rules": args.rules,
        "skip": options.names(args.skip),
        "target": args.target,
        "allow": options.names(args.allow),
        "external_data": args.external_data,
        "data_dir": args.data_dir,
    }
    return {name: content for name, content in flags.items() if content}


def combine(found: Config | None, settings: Settings, flags: Settings, model: Path) -> Options:
    has_pins = "shapes" in flags or "dims" in flags
    if settings.get("dims") or (settings.get("shapes") and has_pins):
        settings = settings | _pins_that_apply(settings, flags, dim_names(model))
    merged = config.overlay(settings, flags)
    if found and (settings.get("shapes") or settings.get("dims")):
        merged["pins_from"] = f"{found.path}{' with the flags' * has_pins}"
    return Options(**{name: content for name, content in merged.items() if name != "accept"})


def dim_names(model: Path) -> dict[str, list[str]]:
    """For each input, the name of each dim; empty where it has none."""
    from onnx_rewrite.storage.load import load

    inputs = load(model).proto.graph.input
    return {i.name: [dim.dim_param for dim in i.type.tensor_type.shape.dim] for i in inputs}


def _pins_that_apply(settings: Settings, flags: Settings, names: dict[str, list[str]]) -> Settings:
    """The config's pins, less the dims that a flag decides, and those that this model lacks.

    One pattern serves many models, and a model that has been pinned no longer has the name.
    """
    decided = set(flags.get("dims", ()))
    for name, shape in flags.get("shapes", {}).items():
        pairs = zip(names.get(name, ()), shape, strict=False)
        decided |= {dim for dim, size in pairs if dim and size is not None}
    free = {dim for dims in names.values() for dim in dims} - decided
    shapes = {}
    for name, shape in settings.get("shapes", {}).items():
        own = dict(enumerate(names.get(name, ())))
        shapes[name] = tuple(None if own.get(i) in decided else n for i, n in enumerate(shape))
    dims = {name: size for name, size in settings.get("dims", {}).items() if name in free}
    return {"shapes": shapes, "dims": dims}

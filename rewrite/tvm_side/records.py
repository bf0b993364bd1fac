"""The jobs that the server does, and their results. Both sides import this, and send it as JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

Result = TypeVar("Result")
_KIND = ""  # the key that names a record's class


class Record:
    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Record.kinds[cls.__name__] = cls


def encode(content: object) -> str:
    return json.dumps(
        content, default=lambda record: {_KIND: type(record).__name__, **vars(record)}
    )


def decode(line: str) -> Any:
    def revive(fields: dict[str, Any]) -> Any:
        return Record.kinds[fields.pop(_KIND)](**fields) if _KIND in fields else fields

    return json.loads(line, object_hook=revive)


@dataclass(frozen=True)
class Platform(Record):
    """The machine to build for, as the user names it."""

    target: str | None = None
    cc: str | None = None
    tracker: tuple[str, int, str] | None = None
    cpus: tuple[str, ...] | None = ()  # that get kernels too; None is this one, if that can be


@dataclass(frozen=True)
class Guard(Record):
    """What a library checks before a node reads an operand; see `runtime/linked/guards.c`."""

    node: str  # its first output; empty for the start of a run
    operand: int
    tensors: list[str]  # that the program numbers
    read: int  # it reads the elements of so many, and only the dims of the rest
    program: str


@dataclass(frozen=True)
class Source(Record):
    """An ONNX file, and the way to build it."""

    path: str
    executor: str  # relax_vm, graph or relay_vm
    pipeline: str  # fast, stock, or TVM's own fused one
    unfrozen: bool = False  # Relay's importer is not shown the weights' values
    weights_apart: bool = False
    profiled: bool = False
    guards: list[Guard] | None = None  # None for a build that is linked with no C code of ours


@dataclass(frozen=True)
class Description(Record):
    """What can be done for a platform."""

    target: str
    device_kind: str
    out_of_reach: str  # why nothing can be run on it
    has_schedules: bool  # of ours
    lacking: list[str]  # the features of the target that this CPU does not have
    tunes_stock: bool = False  # the tuner works on the stock pipeline's kernels
    cpus: tuple[str, ...] = ()  # for the Platform of the later jobs


@dataclass(frozen=True)
class Library(Record):
    path: str
    executor: str
    inputs: list[str]  # TVM's names for them
    weights: list[str]  # the same for the arrays of the file beside it, if it has one
    stamp: list[int]
    origins: dict[str, list[str]]  # by kernel, the first outputs of its nodes
    unscheduled: dict[str, str]  # by kernel, how our schedule failed; empty if we have none for it
    cpus: list[str] = field(default_factory=list)  # that it chooses from, the best first
    usable: list[str] = field(default_factory=list)  # those whose kernels this CPU can run
    # For each call of a kernel, the nodes' outputs that it writes, and the order of their axes.
    results: dict[str, list[list[tuple[str, list[int]]]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Counts(Record):
    tuner: str
    tasks: int = 0
    covered: int = 0  # tasks for which the log has a schedule
    resumed: int = 0  # trials of these tasks that the log had
    added: int = 0


@dataclass(frozen=True)
class Tuned(Record):
    counts: Counts
    library: Library | None = None
    not_built: str = ""  # why there is none


@dataclass(frozen=True)
class TvmRuntime(Record):
    libraries: list[str]
    licences: str


@dataclass(frozen=True)
class Job(Record, Generic[Result]):
    platform: Platform


@dataclass(frozen=True)
class Describe(Job[Description]):
    pass


@dataclass(frozen=True)
class Survey(Job[Description]):
    """Also look for whatever would stop the later jobs."""

    library: str
    trials: int = 0
    log: str | None = None


@dataclass(frozen=True)
class Attempt(Job[None]):
    """Take a model as far as the stage `until`: import, compile or run."""

    source: Source
    until: str
    timeout: int
    library: str | None = None  # without one it stays in memory
    runs: list[tuple[list[str], str, str]] = field(default_factory=list)  # names, from, to


@dataclass(frozen=True)
class Build(Job[Library]):
    source: Source
    library: str


@dataclass(frozen=True)
class BuildRuntime(Job[bool]):
    """Build what InferenceSession runs a library with. False for a system that it is not for."""

    path: str


@dataclass(frozen=True)
class FindTvmRuntime(Job[TvmRuntime]):
    """For a bundle: in that folder, or else that of this TVM."""

    folder: str | None


@dataclass(frozen=True)
class Tune(Job[Tuned]):
    """Add trials to a log, and build with it."""

    source: Source
    library: str
    log: str
    scratch: str
    trials: int
    jobs: int
    drop: int  # so many of the fastest schedules of each task


@dataclass(frozen=True)
class Run(Job["list[float]"]):
    """Run each library on each set of inputs. Gives the seconds of each on the first."""

    libraries: list[Library]
    feeds: list[str]
    is_timed: bool = True
    runtime: str | None = None  # with it, libraries for this CPU run in an InferenceSession
    cpu: str = ""  # whose kernels run, in place of the best

    @staticmethod
    def outputs(library: Library, number: int) -> str:
        return f"{library.path}.{number}.npz"


@dataclass(frozen=True)
class Force(Job["list[str]"]):
    """Run with these values in the place of the kernels' results. Gives the names of those that
    were replaced, and writes what the kernels made of them, and then the outputs."""

    library: Library
    feeds: str
    names: list[str]
    values: str
    made: str
    cpu: str


@dataclass(frozen=True)
class Profile(Job["list[tuple[str, float]]"]):
    """Gives the kernel and the seconds of each call in one run."""

    library: Library
    feeds: str

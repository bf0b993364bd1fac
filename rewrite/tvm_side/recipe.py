"""The one way to import and build a model, for the probe, `verify`, `compile` and tuning."""

from __future__ import annotations

from . import compat
from .builds.base import Imported
from .machine import Machine
from .messages import send
from .records import Source


def _kind() -> type[Imported]:
    """Each module imports a part of TVM that the other's TVM lacks."""
    if compat.importer() == "relay":
        from .builds.relay import Relay

        return Relay
    from .builds.relax import Relax

    return Relax


def has_schedules(machine: Machine) -> bool:
    return _kind().has_schedules(machine)


def imported(source: Source, machine: Machine, library: str) -> Imported:
    send(stage="import", status="importing into TVM")
    return _kind()(source, machine, library)

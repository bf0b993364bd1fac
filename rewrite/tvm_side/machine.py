"""The machine that a library is for: its target, its linker, and the way to reach it."""

from __future__ import annotations

import json
import os
import platform
import shlex
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ..runtime import native
from . import compat, cpu_features, cpus, gpu, linking
from .compat import host_target
from .messages import Refusal, gist
from .records import Platform

_SAME_ARCH = {"arm64": "aarch64", "amd64": "x86_64"}
_SYSTEMS = {"android": "android", "linux": "linux", "apple": "darwin", "windows": "win32"}
_CONNECT_SECONDS = 20
_MOST_CPUS = 16
_TRIPLES = ("x86_64-linux-gnu", "aarch64-linux-gnu", "riscv64-linux-gnu")


def settings(target: str | Mapping[str, Any]) -> dict[str, Any]:
    """A target as a dict, from JSON or from `llvm -mcpu=x`. Each TVM prints one of the two."""
    if not isinstance(target, str):
        return dict(target)
    if target.lstrip().startswith("{"):
        return dict(json.loads(target))
    kind, *words = shlex.split(target)
    found: dict[str, Any] = {"kind": kind}
    flags: list[str] = []
    for word in words:  # a value may follow its flag as a word of its own: `-num-cores 4`
        is_value = flags and not word.startswith("-") and "=" not in flags[-1]
        flags.append(f"{flags.pop()}={word}" if is_value else word)
    for flag in flags:
        name, has_value, value = flag.lstrip("-").partition("=")
        if name in ("keys", "libs", "mattr"):
            found[name] = value.split(",")
        else:
            found[name] = (int(value) if value.isdigit() else value) if has_value else True
    return found


def _arch(triple: str) -> str:
    arch = (triple.split("-")[0] or platform.machine()).lower()
    return _SAME_ARCH.get(arch, arch)


def chip(target: str | Mapping[str, Any]) -> tuple[str, ...]:
    """Equal for targets on which a schedule performs alike."""
    given = settings(target)
    model = given.get("mcpu") or given.get("arch") or ""
    features = sorted(given.get("mattr") or ())
    return given["kind"], _arch(given.get("mtriple") or ""), model, *features


def as_flags(target: str | Mapping[str, Any]) -> str:
    """What a user would give --tvm-target, without the defaults that TVM fills in."""
    given = settings(target)
    for name in ("mattr", "libs"):
        given[name] = ",".join(given.get(name) or ())
    shown = "mtriple", "mcpu", "arch", "mattr", "libs", "num-cores"
    flags = [f"-{name}={given[name]}" for name in shown if given.get(name)]
    return " ".join([given["kind"], *flags])


class Machine:
    def __init__(self, given: Platform) -> None:
        self.tracker, self._cc = given.tracker, given.cc
        self.target = self.least = parse_target(given.target or "llvm")
        self.triple = str((self.target.host or self.target).attrs.get("mtriple", ""))
        self.architecture = _arch(self.triple)
        self.cpus = self._cpus(given.cpus)
        self.target = self.cpus[0].target  # which the weights are packed for, and a tuner tunes
        self.guesses_architecture = self.is_cuda and _guesses_architecture(given.target or "")
        if self.guesses_architecture:
            gpu.build_for_any_gpu()

    def _cpus(self, named: Sequence[str] | None) -> list[cpus.Cpu]:
        """The best first. The last is that of the target, which the others add to."""
        can_ask = self.architecture == "x86_64" or self.system in ("linux", "android")
        is_plain = self.least.kind.name == "llvm" and not self.least.attrs.get("system-lib")
        architecture = self.architecture if can_ask and is_plain else ""

        def cpu(target: Any, name: str) -> cpus.Cpu:
            own = str(target.attrs.get("mcpu") or "generic")
            needs = cpus.needs(target, architecture)
            return cpus.Cpu(name if own == "generic" else own, target, needs)

        least = cpu(self.least, "generic")
        if architecture not in cpu_features.BY_ARCHITECTURE or not compat.tells_cpu_features():
            if named:
                raise Refusal("--cpus takes an llvm target for x86-64, or for 64-bit Arm on Linux")
            return [least]
        found = {least.needs: least}
        for name in ("native",) if named is None else named:
            if name == "native" and self.is_foreign:
                raise Refusal(f"this machine's CPU is no CPU of {self.triple}; name one")
            other = cpu(
                parse_target(json.dumps({**settings(as_flags(str(self.least))), "mcpu": name})),
                name,
            )
            if not other.needs >= least.needs:
                raise Refusal(f"the CPU {name!r} lacks features of the target, which is the least")
            found.setdefault(other.needs, other)
        if len(found) > _MOST_CPUS:
            raise Refusal(f"a library has kernels for at most {_MOST_CPUS} CPUs")
        return sorted(found.values(), key=lambda each: -len(each.needs))

    @property
    def system(self) -> str:
        """As `sys.platform` names it."""
        named = (name for word, name in _SYSTEMS.items() if word in self.triple)
        return next(named, "") if self.triple else sys.platform

    @property
    def is_foreign(self) -> bool:
        return (_arch(self.triple), self.system) != (_arch(""), sys.platform)

    @property
    def is_cuda(self) -> bool:
        return bool(self.target.kind.name == "cuda")

    def out_of_reach(self) -> str:
        """Why nothing can be run; empty if it can."""
        if self.tracker:
            return ""
        if self.is_foreign:
            return f"it is a cross build for {self.triple}"
        if not self.device().exist:
            if self.is_cuda:
                return gpu.why_no_device()
            return f"this machine has no {self.target.kind.name} device"
        return ""

    def wider_vectors(self) -> str:
        """What this CPU has, if the target leaves it unused for want of an `-mcpu`."""
        given = settings(str(self.target))
        is_generic = given["kind"] == "llvm" and not (given.get("mcpu") or given.get("mattr"))
        return cpus.widest_vectors() if is_generic and not (self.is_foreign or self.tracker) else ""

    def lacking(self, target: Any) -> list[str]:
        """The features that its kernels may use, and that the CPU that runs it here has not."""
        is_local = self.target.kind.name == "llvm" and not (self.is_foreign or self.tracker)
        return cpus.lacking(target.export()) if is_local else []

    def check_reach(self) -> None:
        if why := self.out_of_reach():
            raise Refusal(f"nothing can be run for {as_flags(str(self.target))}, as {why}")

    @property
    def device_kind(self) -> str:
        kind = str(self.target.kind.name)
        return {"llvm": "cpu", "c": "cpu", "nvptx": "cuda"}.get(kind, kind)

    def device(self, session: Any = None) -> Any:
        import tvm

        return (session or tvm).device(self.device_kind, 0)

    def compiler(self) -> list[str]:
        """The command that links for this machine; empty to leave the choice to TVM."""
        if self._cc:
            is_posix = os.name == "posix"  # else a backslash is part of a path
            return [word.strip('"') for word in shlex.split(self._cc, posix=is_posix)]
        if not self.is_foreign:
            return []
        arch, *rest = (part for part in self.triple.split("-") if part not in ("unknown", "pc"))
        names = (f"{prefix}-g++" for prefix in (self.triple, "-".join([arch, *rest])))
        return [name for name in names if shutil.which(name)][:1]

    def linker(self) -> Any:
        """For `export_library`."""
        command = self.compiler()
        return linking.linker(command, self.system) if command else None

    def check_linker(self) -> None:
        command = self.compiler()
        if self.is_foreign and not command:
            raise Refusal(
                f"nothing here links for {self.triple}: name a cross compiler with --cc, or "
                "write a .tar of object files, which TVM links when the board loads it"
            )
        if not (shutil.which(command[0]) if command else native.local_compiler()):
            wanted = repr(command[0]) if command else "C++ compiler"
            raise Refusal(f"there is no {wanted} to link the library with; name one with --cc")

    def check_tracker(self) -> None:
        """TVM would wait for ever for a key that no server has."""
        if not self.tracker:
            return
        from tvm import rpc

        host, port, key = self.tracker
        socket.setdefaulttimeout(_CONNECT_SECONDS)
        try:
            socket.create_connection((host, port)).close()
            servers = rpc.connect_tracker(host, port).summary()["server_info"]
        except (OSError, RuntimeError) as error:
            raise Refusal(f"no RPC tracker answers at {host}:{port}: {gist(error)}") from None
        finally:
            socket.setdefaulttimeout(None)
        keys = sorted({server["key"].partition(":")[2] for server in servers})
        if key not in keys:
            has = ", ".join(map(repr, keys)) or "none at all"
            raise Refusal(f"the tracker at {host}:{port} has no server {key!r}; it has {has}")

    def session(self) -> Any:
        if not self.tracker:
            return None
        from tvm import rpc

        host, port, key = self.tracker
        return rpc.connect_tracker(host, port).request(key)


def parse_target(given: str) -> Any:
    import tvm
    from tvm.target import Target

    host = settings(host_target())
    try:
        is_llvm = "llvm" in given and settings(given)["kind"] == "llvm"
        # Newer TVMs no longer read `llvm -mcpu=x`, and all take a dict; but a tag is no kind.
        config = settings(given) if is_llvm or " " in given.strip() else None
        if "cuda" in given and settings(given).get("kind") == "cuda":
            config = {**gpu.LIMITS, "arch": gpu.architecture(), **settings(given)}
        if not is_llvm:
            target = Target(config or given.strip())
            if target.kind.name != "llvm":
                return target if target.host else Target(target, Target(host))
            config = settings(str(target))
        config = {**host, **(config or {})}
        if config.get("mcpu") == "native":  # which LLVM would ignore
            config = cpus.native(config)
        _check_cpu(config)
        # MetaSchedule splits its loops by it.
        config.setdefault("num-cores", max(1, tvm.runtime.num_threads()))
        return Target(config)
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"TVM does not take the target {given!r}: {gist(error)}") from None


def _guesses_architecture(given: str) -> bool:
    import tvm

    config = settings(given)
    return config.get("kind") == "cuda" and "arch" not in config and not tvm.cuda().exist


def _check_cpu(config: Mapping[str, Any]) -> None:
    """LLVM only warns of a CPU that the architecture does not have, and builds for a plain one."""
    from tvm.target import codegen

    cpu = config.get("mcpu")
    if cpu is None or cpu == "generic" or not compat.tells_cpu_features():
        return
    if cpus.exists(cpu, triple := config.get("mtriple") or codegen.llvm_get_system_triple()):
        return
    built_in = set(map(str, codegen.llvm_get_targets()))
    others = [each for each in _TRIPLES if _arch(each) in built_in]
    fitting = next((each for each in others if cpus.exists(cpu, each)), None)
    advice = f"; for a cross build, give -mtriple={fitting}" if fitting else ""
    raise Refusal(f"LLVM knows no CPU {cpu!r} of {_arch(triple)}{advice}")

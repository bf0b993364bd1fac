"""Read a log of any of TVM's three tuners, and keep from TVM the lines that it would trip on."""

from __future__ import annotations

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

from ..machine import as_flags, chip
from ..messages import Refusal

AUTOTVM, AUTO_SCHEDULER, META_SCHEDULE = "AutoTVM", "auto_scheduler", "MetaSchedule"
WORKLOADS, RECORDS = "database_workload.json", "database_tuning_record.json"
BASELINES = "untuned_seconds.json"  # of the fast pipeline's own kernels, a line for each
FAILED = 1e10  # the time that MetaSchedule records for a trial that failed


class Log:
    """`lines` are the records of one tuner that are whole and were measured on this target."""

    def __init__(self, path: str, target: str) -> None:
        self.path = Path(path)
        self.notes: list[str] = []
        if self.path.name in (WORKLOADS, RECORDS):
            self.path = self.path.parent
        self.records_file = self.path / RECORDS if self.path.is_dir() else self.path
        self.workloads: list[str] = []
        self.is_whole = True  # but for a last line of the workloads, perhaps
        if self.path.is_dir():
            self.workloads = self._read_workloads()
        found = [(line, *about) for line, row in self._rows() if (about := self._about(row))]
        kinds = Counter(kind for _, kind, _ in found)
        self.kind = kinds.most_common(1)[0][0] if kinds else ""
        if len(kinds) > 1:
            self.notes.append(f"{self.path} mixes tuners; only its {self.kind} records are used")
        found = [record for record in found if record[1] == self.kind]
        self.lines = [line for line, _, made_for in found if chip(made_for) == chip(target)]
        if others := [made_for for _, _, made_for in found if chip(made_for) != chip(target)]:
            self.notes.append(
                f"{len(others)} of the {len(found)} records in {self.path} were made for another "
                f"target, and are left out: '{as_flags(others[0])}', not '{as_flags(target)}'; "
                "--tvm-target sets the target"
            )

    def _read_workloads(self) -> list[str]:
        """Records go by a workload's line number, so nothing after a damaged line can be used."""
        lines = _lines(self.path / WORKLOADS)
        whole = next((i for i, line in enumerate(lines) if _parsed(line) is None), len(lines))
        if whole < len(lines):
            self.notes.append(f"{self.path / WORKLOADS} is cut off in line {whole + 1}")
        self.is_whole = whole >= len(lines) - 1
        return lines[:whole]

    def _rows(self) -> list[tuple[str, Any]]:
        lines = [line for line in _lines(self.records_file) if not line.startswith("#")]
        rows = [(line, _parsed(line)) for line in lines]
        bad = [i for i, (_, row) in enumerate(rows) if _kind_and_target(row) is None]
        is_cut_off = bad == [len(rows) - 1] and rows[-1][1] is None
        is_cut_off = is_cut_off and (len(rows) > 1 or _starts_a_record(lines[0]))
        if is_cut_off:
            self.notes.append(f"{self.records_file} is cut off mid-line; that record is left out")
        elif bad and len(bad) == len(rows):
            raise Refusal(f"{self.path} is not a log of AutoTVM, auto_scheduler or MetaSchedule")
        elif bad:
            self.notes.append(
                f"{self.records_file} has lines that are cut off or damaged ({len(bad)}); "
                "they are left out"
            )
        return rows

    def _about(self, row: Any) -> tuple[str, Any] | None:
        about = _kind_and_target(row)
        if about and about[0] == META_SCHEDULE and not self.path.is_dir():
            raise Refusal(f"a MetaSchedule log is the folder that holds {WORKLOADS} and {RECORDS}")
        return None if about and about[0] == META_SCHEDULE and self._is_orphan(row) else about

    def _is_orphan(self, row: Any) -> bool:
        return isinstance(row, list) and row[0] not in range(len(self.workloads))

    @property
    def is_of_stock_kernels(self) -> bool:
        return bool(self.workloads) and not (self.path / BASELINES).exists()

    def baselines(self, target: str) -> dict[str, float]:
        """By the kernel's hash."""
        return {
            row["kernel"]: row["seconds"]
            for row in map(_parsed, _lines(self.path / BASELINES))
            if isinstance(row, dict)
            and row.keys() == {"kernel", "chip", "seconds"}
            and row["chip"] == list(chip(target))
        }

    def add_baseline(self, kernel: str, target: str, seconds: float) -> None:
        _end_on_whole_line(self.path / BASELINES)
        with (self.path / BASELINES).open("a") as file:
            print(
                json.dumps({"kernel": kernel, "chip": chip(target), "seconds": seconds}), file=file
            )

    def drop_fastest(self, count: int) -> None:
        """Leave out so many schedules of each task, but never its last."""
        tasks: dict[str, list[tuple[float, str]]] = {}
        for line in self.lines if count else ():
            task, times = _task_and_times(json.loads(line))
            if times and max(times) < FAILED:
                tasks.setdefault(task, []).append((sum(times) / len(times), line))
        dropped = {line for found in tasks.values() for _, line in sorted(found)[:-1][:count]}
        self.lines = [line for line in self.lines if line not in dropped]

    def copy_to(self, folder: Path) -> Path:
        """A log that TVM can read. It is the folder for MetaSchedule, and else a file in it."""
        folder.mkdir(exist_ok=True)
        (folder / WORKLOADS).write_text("".join(f"{line}\n" for line in self.workloads))
        (folder / RECORDS).write_text("".join(f"{line}\n" for line in self.lines))
        return folder if self.path.is_dir() else folder / RECORDS

    def reopen(self) -> None:
        """Make ready for more records. Only what an interruption left half written is dropped."""
        if not self.path.is_dir():
            _end_on_whole_line(self.records_file)
            return
        orphans = any(self._is_orphan(_parsed(line)) for line in _lines(self.records_file))
        if orphans or not self.is_whole:  # new workloads would take the numbers of the lost ones
            raise Refusal(f"{self.path / WORKLOADS} is damaged; tune into another --tuning-log")
        _end_on_whole_line(self.path / WORKLOADS)
        _end_on_whole_line(self.records_file)


def _lines(path: Path) -> list[str]:
    try:
        content = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    return [line for line in content.splitlines() if line.strip()]


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _starts_a_record(line: str) -> bool:
    return line.startswith(('{"i": [[', '{"input": [', "[0,[["))


def _kind_and_target(row: Any) -> tuple[str, Any] | None:
    try:
        if isinstance(row, list):
            found = META_SCHEDULE, row[1][2]
        elif "i" in row and "r" in row:
            found = AUTO_SCHEDULER, row["i"][0][1]
        else:
            found = AUTOTVM, row["input"][0]
        chip(found[1])
    except (TypeError, KeyError, IndexError, ValueError):
        return None
    return found


def _task_and_times(row: Any) -> tuple[str, list[float]]:
    if isinstance(row, list):
        return str(row[0]), row[1][1]
    task, result = (row["i"][0][0], row["r"]) if "r" in row else (row["input"][1:], row["result"])
    return str(task), [] if result[1] else result[0]


def _end_on_whole_line(path: Path) -> None:
    with path.open("ab+") as file:
        file.seek(0)
        content = file.read()
        tail = content.rpartition(b"\n")[2]
        if tail and not tail.startswith(b"#") and _parsed(tail.decode(errors="replace")) is None:
            os.truncate(path, len(content) - len(tail))
        elif tail:
            file.write(b"\n")

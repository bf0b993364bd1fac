"""The command's exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    FIT = 0
    FINDINGS = 1
    BAD_INPUT = 2
    MISMATCH = 3
    UNVERIFIED = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141

"""What `decide` can ask the driver to do.

Most are msgspec structs, because a launch defines those far faster than attrs classes.
"""

from typing import Any

from attrs import frozen
from msgspec import Struct

from skein_core import events as e
from skein_core.evidence.judge import Trial
from skein_core.tape.messages import Tape


@frozen(init=False)
class Append:
    """A step that needs nothing from the world. A crash may keep any prefix of the events."""

    events: tuple[e.Record, ...]

    def __init__(self, *events: e.Record) -> None:
        object.__setattr__(self, "events", events)


class CallModel(Struct, frozen=True):
    tape: Tape


@frozen
class RunTool:
    name: str
    arguments: dict[str, Any]
    subject: str
    approved: bool  # by the user; otherwise the permissions judge it first
    may_edit: bool
    read_only: bool
    resumes: bool = False  # unless it only reads, the paused unit goes on and runs it


class RunCheckCall(Struct, frozen=True):
    """The model's `check` call, which is judged and confined as `bash` is."""

    shell: RunTool
    check: e.Check
    adopts: bool  # it becomes the unit's check
    remark: str  # ends the result


class RunCheck(Struct, frozen=True):
    check: e.Check
    approved: bool
    baseline: bool = False


class Compare(Struct, frozen=True):
    """Find how the files differ from those of the unit's first checkpoint."""

    command: str  # the check, since the scripts that it runs count as tests
    by_checks: frozenset[str]  # the files that only runs of a check have changed


class RunTrial(Struct, frozen=True):
    trial: Trial
    check: e.Check


class RunAttempts(Struct, frozen=True):
    """At once. One that was cut short goes on."""

    numbers: tuple[int, ...]


class ApplyAttempt(Struct, frozen=True):
    attempt: e.Attempt
    earlier: tuple[e.Attempt, ...]  # others of its ranking that were applied, and now give way


class AskApproval(Struct, frozen=True):
    question: e.ApprovalAsked


class AskUser(Struct, frozen=True):
    question: str


class Probe(Struct, frozen=True):
    read_only: bool  # the unit changes nothing, not even through a command


class TakeCheckpoint(Struct, frozen=True):
    pass


class Done(Struct, frozen=True):
    """Nothing happens until the user says something."""


Effect = (
    Append
    | CallModel
    | RunTool
    | RunCheckCall
    | RunCheck
    | Compare
    | RunTrial
    | RunAttempts
    | ApplyAttempt
    | AskApproval
    | AskUser
    | Probe
    | TakeCheckpoint
    | Done
)

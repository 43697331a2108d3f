"""What `decide` can ask the driver to do. As structs, these cost the launch next to nothing."""

from typing import TYPE_CHECKING, Any

from attrs import frozen
from msgspec import Struct

from skein_core import events as e
from skein_core.tape.messages import Tape

if TYPE_CHECKING:
    from skein_core.evidence.runs import Trial


@frozen(init=False)
class Append:
    """A step that needs nothing from the world. A crash may keep any prefix of the events."""

    events: tuple[e.Record, ...]

    def __init__(self, *events: e.Record) -> None:
        object.__setattr__(self, "events", events)


class CallModel(Struct, frozen=True):
    tape: Tape


class RunTool(Struct, frozen=True):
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
    """Find how the files differ from those at the start of the work."""

    command: str  # the check, since the scripts that it runs count as tests
    start: str | None  # the first checkpoint and the latest; None where checkpoints are off
    end: str | None
    changed: frozenset[str]  # by the agent, also where no checkpoint holds them
    by_checks: frozenset[str]  # the files that only runs of a check have changed


class RunTrial(Struct, frozen=True):
    trial: "Trial"
    check: e.Check
    compare: Compare  # says which files it swaps


class Inspect(Struct, frozen=True):
    """Cut the changed code into what the probes can try."""

    compare: Compare


class RunAttempts(Struct, frozen=True):
    """At once. One that was cut short goes on."""

    numbers: tuple[int, ...]


class CrossTest(Struct, frozen=True):
    """Run one attempt's own tests on the code of each of the others."""

    author: e.Attempt
    others: tuple[e.Attempt, ...]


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


OfAttempts = RunAttempts | CrossTest | ApplyAttempt
Effect = (
    Append
    | CallModel
    | RunTool
    | RunCheckCall
    | RunCheck
    | Compare
    | RunTrial
    | Inspect
    | OfAttempts
    | AskApproval
    | AskUser
    | Probe
    | TakeCheckpoint
    | Done
)

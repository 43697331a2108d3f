"""Everything that can happen in a session. The journal is a sequence of these and nothing else.

An event becomes a record when the journal stamps it with `seq` and `at`. Tags and field names are
the stored format: a new field needs a default, and any other change needs a new `FORMAT`.
"""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

FORMAT = 1

Outcome = Literal["verified", "unchecked", "failed", "stopped", "interrupted"]
Status = Literal["ok", "error", "refused", "interrupted", "unknown"]
Failure = Literal["overflow", "rejected", "unavailable", "refusal", "interrupted"]
Answer = Literal["once", "always", "no", "nobody"]

# Parts of events


class Call(Struct, frozen=True, gc=False):
    """A tool call as the model sent it: the id may be empty and the arguments need not be JSON."""

    name: str
    arguments: str = "{}"
    id: str = ""
    extra: dict[str, Any] | None = None  # opaque; goes back beside the call to its own provider


class Usage(Struct, frozen=True, gc=False):
    input: int = 0  # all input tokens, the cached ones included
    cached: int = 0
    output: int = 0
    cache_written: int = 0  # of the input, the tokens that the provider charged for caching


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    group: str  # what a row of the transition table allows it by


class Image(Struct, frozen=True):
    name: str
    media_type: str
    digest: str  # names the bytes in the session's `blobs` folder


class Attachment(Struct, frozen=True):
    name: str
    text: str = ""
    image: Image | None = None


class FileUse(Struct, frozen=True, gc=False):
    """The content in which a file tool found or left a file, as SHA-256 digests."""

    path: str  # relative to the workspace, or absolute outside it
    digest: str
    wrote: bool = False
    before: str | None = None  # what a write replaced; None where it created the file
    partly: bool = False  # a read that stopped short of the end


class Check(Struct, frozen=True, gc=False):
    command: str
    by: Literal["user", "model", "plan"]


class PlanItem(Struct, frozen=True):
    title: str
    detail: str = ""
    check: str | None = None


class Section(Struct, frozen=True):
    title: str
    brief: str = ""


# No record is part of a cycle, and the collector would walk a long journal again and again.
class Event(Struct, frozen=True, kw_only=True, tag_field="type", gc=False):
    seq: int = 0  # counted from 1 across the whole session
    at: datetime = datetime.fromtimestamp(0, UTC)
    unit: int = 0  # 0 is the session agent


# The session


class SessionStarted(Event, frozen=True, tag="session_started"):
    """The header of `session.jsonl`."""

    session: str
    root: str
    format: int = FORMAT
    forked_from: str | None = None


class Worded(Event, frozen=True, tag="worded"):
    """The prompts and tool schemas in force from here on: only those that are new or changed."""

    phrases: dict[str, str]
    tools: tuple[ToolSpec, ...]
    toolsets: dict[str, tuple[str, ...]]  # the tool names offered, by operation


class Configured(Event, frozen=True, tag="configured"):
    """The model and the limits in force from here on."""

    provider: str = ""
    model: str = ""
    window: int = 128_000  # tokens
    sees_images: bool = False
    max_turns: int = 200
    cost_limit: float | None = None  # on the session's total, in US dollars
    check: str | None = None
    check_always: bool = False  # also after an answer that changed nothing


class UserSaid(Event, frozen=True, tag="user_said"):
    text: str
    attachments: tuple[Attachment, ...] = ()
    operation: str | None = None  # set where the user chose in place of the session agent
    request: str = ""  # for that operation, where it is not `text` itself


class UserRan(Event, frozen=True, tag="user_ran"):
    """A shell command of the user's own."""

    command: str
    output: str
    exit_code: int | None


class Warned(Event, frozen=True, tag="warned"):
    """Something that the user should know. The model never sees it."""

    text: str


class Cleared(Event, frozen=True, tag="cleared"):
    """The dialogue so far leaves the tape."""


class PlanStarted(Event, frozen=True, tag="plan_started"):
    """The latest plan's open items now run, one unit each."""


class Restored(Event, frozen=True, tag="restored"):
    """The file changes of a unit were taken back, or brought back."""

    direction: Literal["undo", "redo"]
    target: int
    paths: tuple[str, ...]
    refused: dict[str, str]  # the reason, by path


# A unit and its states


class UnitOpened(Event, frozen=True, tag="unit_opened"):
    """The header of a unit's journal."""

    operation: str
    request: str
    check: Check | None = None
    item: int | None = None  # the index of the plan item that it carries out
    format: int = FORMAT


class Probed(Event, frozen=True, tag="probed"):
    note: str


class Instructed(Event, frozen=True, tag="instructed"):
    """Project instructions for a folder that the unit has just touched."""

    path: str
    text: str


class Moved(Event, frozen=True, tag="moved"):
    """The next state was chosen. It opens unless the check sends the work elsewhere."""

    state: str
    goal: str = ""
    by: Literal["model", "engine"] = "engine"


class StateOpened(Event, frozen=True, tag="state_opened"):
    state: str
    goal: str = ""
    again: bool = False  # the state that just closed goes on, with its turns


class StateClosed(Event, frozen=True, tag="state_closed"):
    state: str
    stop: str


class Planned(Event, frozen=True, tag="planned"):
    items: tuple[PlanItem, ...]


class Outlined(Event, frozen=True, tag="outlined"):
    path: str
    title: str
    sections: tuple[Section, ...]


class SectionWritten(Event, frozen=True, tag="section_written"):
    """The latest reply is the text of this section."""

    index: int


class Escalated(Event, frozen=True, tag="escalated"):
    """Once this unit ends, another takes over its request."""

    operation: str


class Checkpointed(Event, frozen=True, tag="checkpointed"):
    commit: str | None  # None where checkpoints are off
    fingerprint: str | None = None  # equal for equal files
    changed: tuple[str, ...] = ()  # by the agent, since the unit's last checkpoint
    contested: tuple[str, ...] = ()  # those of them that somebody else changed as well
    diff: str = ""  # the agent's changes since the unit started


class Halted(Event, frozen=True, tag="halted"):
    """The unit is to end now, with its state still open."""

    outcome: Literal["stopped", "interrupted"]
    reason: str
    resumable: bool = True


class UnitEnded(Event, frozen=True, tag="unit_ended"):
    outcome: Outcome
    report: str
    resumable: bool = False


class Resumed(Event, frozen=True, tag="resumed"):
    """A stopped or interrupted unit goes on, with a fresh turn budget."""


# Turns


class ModelCall(Event, frozen=True, kw_only=True):
    tape: str = ""  # the digest of what was sent
    size: int = 0  # the same, in characters
    provider: str = ""
    model: str = ""
    seconds: float = 0.0


class ModelReplied(ModelCall, frozen=True, tag="model_replied"):
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False  # by the output limit
    reasoning: dict[str, Any] | None = None  # opaque message fields, for their own provider only
    usage: Usage = Usage()
    cost: float | None = None  # US dollars; None is unknown


class ModelFailed(ModelCall, frozen=True, tag="model_failed"):
    kind: Failure
    message: str
    window: int | None = None  # the real window, where an overflow error names it


class Noted(Event, frozen=True, tag="noted"):
    """The engine's answer to a reply, other than the result of a call."""

    reason: Literal["blank", "stray", "loop", "aside", "check"]
    text: str


class Evicted(Event, frozen=True, tag="evicted"):
    """Results, and whole turns, with a lower seq than these are stubs from here on."""

    results_before: int
    turns_before: int
    window: int  # the model's, as far as it is known now
    images: bool = False  # they are left out too
    summaries: bool = False  # and so are the earlier units


class ApprovalAsked(Event, frozen=True, tag="approval_asked"):
    tool: str
    subject: str  # the exact command, path or arguments
    reason: str
    diff: str = ""
    rules: tuple[str, ...] = ()  # what "always" would store; none where no rule can cover it


class ApprovalAnswered(Event, frozen=True, tag="approval_answered"):
    answer: Answer
    reason: str = ""


class ActionStarted(Event, frozen=True, tag="action_started"):
    """On disk before the action runs. With no `Observed` after it, the outcome is unknown."""

    tool: str
    subject: str  # its main argument, for people
    command: bool = False  # it may change any file


class Observed(Event, frozen=True, tag="observed"):
    """The result of the oldest call that has none yet."""

    text: str
    status: Status = "ok"
    tool: str = ""
    subject: str = ""
    stray: bool = False  # refused because the reply had a shape that the protocol has no step for
    keep: bool = False  # stays on the tape in later states, like a message from the user
    file: FileUse | None = None
    diff: str = ""  # for people; the model reads `text`
    image: Image | None = None


class CheckChosen(Event, frozen=True, tag="check_chosen"):
    check: Check | None


class CheckStarted(Event, frozen=True, tag="check_started"):
    check: Check


class CheckFinished(Event, frozen=True, tag="check_finished"):
    check: Check
    exit_code: int
    output: str
    fingerprint: str | None = None  # of the files afterwards
    baseline: bool = False  # the uncounted run before the work


Record = (
    SessionStarted
    | Worded
    | Configured
    | UserSaid
    | UserRan
    | Warned
    | Cleared
    | PlanStarted
    | Restored
    | UnitOpened
    | Probed
    | Instructed
    | Moved
    | StateOpened
    | StateClosed
    | Planned
    | Outlined
    | SectionWritten
    | Escalated
    | Checkpointed
    | Halted
    | UnitEnded
    | Resumed
    | ModelReplied
    | ModelFailed
    | Noted
    | Evicted
    | ApprovalAsked
    | ApprovalAnswered
    | ActionStarted
    | Observed
    | CheckChosen
    | CheckStarted
    | CheckFinished
)

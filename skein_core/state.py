"""What a journal amounts to at one point. Only the reducer makes these values.

A field whose name ends in `_at` holds the `seq` of a record, or 0 if there has been no such record.

These are msgspec structs, not attrs classes, because the fold copies several for each record,
and `msgspec.structs.replace` does that in a fraction of the time that `attrs.evolve` takes.
"""

from msgspec import Struct

from skein_core import events as e
from skein_core.chain import Chain

Kept = e.UserSaid | e.Instructed | e.Outlined | e.Observed


def user_check(
    config: e.Configured, changes_files: bool, only_prose: bool = False
) -> e.Check | None:
    """Which of the user's checks applies to a piece of work, if any.

    A check that the user typed applies to any change of files, and outside a dialogue to all work.
    Without one, the project's default check applies, but only to a change of more than prose.
    """
    if config.check is not None:
        applies = changes_files or not config.in_dialogue
    else:
        applies = changes_files and not only_prose
    command = config.check or config.default_check
    return e.Check(command, "user") if command and applies else None


def may_change_files(record: e.Record) -> bool:
    """Whether the agent may have changed files at this record, as by an edit or a command."""
    match record:
        case e.ActionStarted():
            return record.command
        case e.Observed():
            return record.file is not None and record.file.wrote
    return isinstance(record, e.CheckStarted | e.ApplyStarted)


class Visit(Struct, frozen=True):
    """One stay in a state."""

    state: str
    goal: str
    opened: int  # seq
    diff: str  # the unit's changes when the state opened
    run: e.CheckFinished | None  # the check's latest run when the state opened
    closed: e.StateClosed | None = None
    turns: Chain[e.Record] = Chain()  # filled when the state closes
    changed: tuple[str, ...] = ()
    reopened: int = 0  # seq, if a failing check reopened the state


class Origin(Struct, frozen=True):
    """How a unit came to be opened."""

    said: tuple[e.UserSaid, ...] = ()  # the user's own words
    plan_item: int | None = None  # the index of the item that the unit carries out
    first_covered: int = 0  # the first unit that the verdict covers, if that is an earlier one
    is_chosen: bool = True  # the user or the model named the operation
    routing: tuple[e.Record, ...] = ()  # the session agent's records that led to the unit


class Context(Struct, frozen=True):
    """What the model is shown of a unit."""

    workspace_note: str | None = None
    probed_at: int = 0
    turns: Chain[e.Record] = Chain()  # of the open state, or of the question between two states
    kept: tuple[Kept, ...] = ()  # turns that stay on the tape when their state closes
    evicted: e.Evicted | None = None  # layout 1 evicts for one state at a time


class Turn(Struct, frozen=True):
    """How far the engine has come with the latest model call."""

    replied_at: int = 0
    answered_calls: int = 0  # the reply's calls that have a result
    has_failed_call: bool = False  # one of those results is a refusal or an error
    approval: e.ApprovalAsked | e.ApprovalAnswered | None = None
    running: e.ActionStarted | None = None
    failure: e.ModelFailed | None = None
    cut_off_text: str = ""  # from the replies before this one that were cut off
    owes_answer: bool = False  # the user spoke in the middle of the work, and has had no answer


class Counts(Struct, frozen=True):
    """What the limits on a unit count. Resuming starts every count again."""

    model_calls: int = 0
    unusable_replies: int = 0  # in a row, of the wrong shape
    blank_replies: int = 0  # in a row, empty or cut off
    rejected_at: int = 0  # the latest request that the provider rejected
    replies_after_rejection: int = 0  # in a row, each after a rejected request


class Files(Struct, frozen=True):
    """What a unit has done to the workspace."""

    touched_at: int = 0  # the latest record after which files may differ
    acted_at: int = 0  # the same, leaving out runs of a check
    checkpointed_at: int = 0  # the first checkpoint precedes the first action that may write
    needs_checkpoint: bool = True
    changed_by_work: frozenset[str] = frozenset()  # without the files that only a check changed
    changed_by_baseline: tuple[str, ...] = ()  # by the check's run before the first state
    ignored: frozenset[str] = frozenset()  # changed by commands, and in no checkpoint
    fingerprint: str | None = None
    diff: str = ""

    @property
    def changed_since_checkpoint(self) -> bool:
        """Whether an edit or a command followed the latest checkpoint. False before the first."""
        return self.acted_at > self.checkpointed_at > 0


class Evidence(Struct, frozen=True):
    """The runs of a unit's checks, and what the engine has concluded from them."""

    check_chosen_at: int = 0
    approved_commands: tuple[str, ...] = ()  # these may run again as a check, unasked
    runs: tuple[e.CheckFinished, ...] = ()
    compared: e.Compared | None = None  # the latest
    inspected: e.Inspected | None = None  # belongs to `compared`
    may_go_unguarded: bool | None = None  # whether trials may; None until the user is asked
    trials: tuple[e.TrialFinished, ...] = ()
    trials_stopped_at: int = 0
    judgements: tuple[e.Judged, ...] = ()


class Attempts(Struct, frozen=True):
    """What children have tried for a unit. Each key is the number of an attempt."""

    ended: dict[int, e.AttemptEnded] = {}  # the latest end of each
    cross_tests: dict[int, e.CrossTested] = {}  # of each one's tests, since the latest end
    applied: e.ApplyFinished | None = None


class Document(Struct, frozen=True):
    """The document that a unit writes, one section for each model call."""

    outline: e.Outlined | None = None
    sections: tuple[str, ...] = ()
    saved_sections: int = 0
    save_tried_at: int = 0


class Unit(Struct, frozen=True):
    """One piece of work. Number 0 is the session agent, at work on the latest message."""

    number: int
    operation: str
    request: str
    check: e.Check | None = None
    records: Chain[e.Record] = Chain()
    opened: int = 0  # seq
    resumed: int = 0  # seq

    # Where the unit stands
    visits: tuple[Visit, ...] = ()
    move: e.Moved | None = None  # to a state that has not opened yet
    reply: e.ModelReplied | None = None  # the latest, until the engine has dealt with all of it
    escalation: str | None = None  # the operation that is to take the request over
    ranked: e.Ranked | None = None
    halt: e.Halted | None = None
    ended: e.UnitEnded | None = None

    origin: Origin = Origin()
    context: Context = Context()
    turn: Turn = Turn()
    counts: Counts = Counts()
    files: Files = Files()
    evidence: Evidence = Evidence()
    attempts: Attempts = Attempts()
    document: Document = Document()

    @property
    def is_session_agent(self) -> bool:
        return self.number == 0

    @property
    def has_own_request(self) -> bool:
        """Whether the request is something other than a message of the user."""
        return all(said.text != self.request for said in self.origin.said)

    @property
    def visit(self) -> Visit | None:
        """The open state, if there is one."""
        return self.visits[-1] if self.visits and not self.visits[-1].closed else None

    @property
    def changed(self) -> tuple[str, ...]:
        in_states = (path for visit in self.visits for path in visit.changed)
        return tuple(sorted({*self.files.changed_by_baseline, *in_states}))

    @property
    def call(self) -> e.Call | None:
        """The oldest call that has no result yet."""
        if self.reply and self.reply.calls:
            return self.reply.calls[self.turn.answered_calls]
        return None

    @property
    def last_run(self) -> e.CheckFinished | None:
        """The latest run of the check that the unit has now."""
        return next((run for run in reversed(self.evidence.runs) if run.check == self.check), None)

    @property
    def resumable(self) -> bool:
        return self.ended is None or self.ended.resumable


class Plan(Struct, frozen=True):
    items: tuple[e.PlanItem, ...]
    said: tuple[e.UserSaid, ...]
    made: int  # seq
    done: int = 0
    running: bool = False


Entry = e.UserSaid | e.UserRan | e.Restored | Unit


class Thread(Struct, frozen=True):
    """The session's one tape, under layout 2. It only grows, until a record rewrites it."""

    sizes: e.Sizes
    collapsed: e.Collapsed
    evicted: e.Evicted
    accepted: e.Evicted  # the eviction that was in force at the latest reply
    told: dict[str, e.Prompted] = {}  # the latest on each topic
    origin: "State | None" = None  # as of the latest rewrite; the tape's start is made from it

    @property
    def cut(self) -> int:
        """The turns with a lower seq have left the tape."""
        return max(self.collapsed.before, self.evicted.turns_before)


class State(Struct, frozen=True):
    seq: int = 0
    session: str = ""
    root: str = ""
    records: Chain[e.Record] = Chain()
    layout: int = 1
    thread: Thread | None = None  # None under layout 1
    cleared: int = 0  # seq of the latest `/clear`
    instructed: int = 0  # seq of the record that holds the project's instructions
    config: e.Configured = e.Configured()
    phrases: dict[str, str] = {}
    tools: dict[str, e.ToolSpec] = {}
    toolsets: dict[str, tuple[str, ...]] = {}
    window: int = e.Configured().window
    tokens_per_character: float = 0.28  # corrected by each reply's usage
    cost: float = 0.0  # of the calls whose cost is known
    dialogue: Chain[Entry] = Chain()  # holds each unit once it can no longer resume
    plan: Plan | None = None
    units: int = 0  # how many have opened
    unit: Unit | None = None  # the latest, whether or not it has ended
    paused: Unit | None = None  # set aside while the session agent answers the user

    def __repr__(self) -> str:
        where = "no unit"
        if unit := self.unit:
            now = unit.visit.state if unit.visit else "between states"
            now = unit.ended.outcome if unit.ended else now
            where = f"unit {unit.number} ({unit.operation}) {now}"
        return f"<State at #{self.seq}: {where}>"

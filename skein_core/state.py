"""What a journal amounts to at one point. Only the reducer makes these values.

They are msgspec structs, not attrs classes, because the fold copies two of them for each record,
and `msgspec.structs.replace` does that in a fraction of the time that `attrs.evolve` takes.
"""

from msgspec import Struct

from skein_core import events as e
from skein_core.chain import Chain

Kept = e.UserSaid | e.Instructed | e.Outlined | e.Observed


def checks_answers(config: e.Configured) -> bool:
    """Whether the check also holds for work that changed nothing, as `skein run --check` does."""
    return config.check_always and config.check is not None


def user_check(config: e.Configured, changes_files: bool) -> e.Check | None:
    """The user's check or else the set-up's, if it applies to work of this kind."""
    command = config.check or config.default_check
    return (
        e.Check(command, "user") if command and (changes_files or checks_answers(config)) else None
    )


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
    diff: str  # the unit's changes as it opened
    run: e.CheckFinished | None  # the check's latest run as it opened
    closed: e.StateClosed | None = None
    turns: Chain[e.Record] = Chain()  # filled as it closes
    changed: tuple[str, ...] = ()
    reopened: int = 0  # seq, where a failing check made it go on


class Unit(Struct, frozen=True):
    """One piece of work. Number 0 is the session agent, at work on the latest message."""

    number: int
    operation: str
    request: str
    said: tuple[e.UserSaid, ...]  # the user's own words
    check: e.Check | None = None
    item: int | None = None  # its place in the plan
    since: int = 0  # the number of the first unit that its verdict covers, if that is another
    opened: int = 0  # seq
    chosen: bool = True  # somebody named its operation
    routing: tuple[e.Record, ...] = ()  # the session agent's records that led to it
    records: Chain[e.Record] = Chain()
    workspace: str | None = None
    probed: int = 0  # seq
    resumed: int = 0  # seq

    # Where it stands
    visits: tuple[Visit, ...] = ()
    move: e.Moved | None = None  # chosen, and not yet opened
    halt: e.Halted | None = None
    ended: e.UnitEnded | None = None
    escalation: str | None = None

    # The turns of the open state or, between states, of the question about the next
    turns: Chain[e.Record] = Chain()
    kept: tuple[Kept, ...] = ()
    evicted: e.Evicted | None = None  # layout 1 evicts for one state at a time

    # The latest reply, until the engine has dealt with all of it
    reply: e.ModelReplied | None = None
    answered: int = 0  # how many of its calls have a result
    slipped: bool = False  # one of those results is a refusal or an error
    approval: e.ApprovalAsked | e.ApprovalAnswered | None = None
    running: e.ActionStarted | None = None
    failure: e.ModelFailed | None = None
    partial: str = ""  # the text of the cut-off replies before it
    asked: bool = False  # the user spoke, so the next text is an answer and not a stop

    # Counters and marks
    calls: int = 0  # since it started or resumed
    strays: int = 0  # replies of the wrong shape, in a row
    blanks: int = 0  # empty or cut-off replies, in a row
    rejected: tuple[int, int] = (0, 0)  # seq of the latest refusal; replies in a row after one
    replied: int = 0  # seq of the latest reply
    touched: int = 0  # seq of the latest record after which files may differ
    acted: int = 0  # the same, leaving out runs of a check

    # Files and the check
    checkpoint_due: bool = True
    checkpointed: int = 0  # seq; the first is taken before the first action that may write
    worked: frozenset[str] = frozenset()  # the changed files, but for those that only a check did
    changed_early: tuple[str, ...] = ()  # by the check's run before the first state
    ignored: frozenset[str] = frozenset()  # changed by its commands, and in no checkpoint
    fingerprint: str | None = None
    diff: str = ""
    check_chosen: int = 0  # seq
    runs: tuple[e.CheckFinished, ...] = ()
    approved: tuple[str, ...] = ()  # commands

    # Evidence
    compared: e.Compared | None = None  # the latest
    inspected: e.Inspected | None = None  # of that comparison
    may_go_unguarded: bool | None = None  # its trials; None until the user has been asked
    trials: tuple[e.TrialFinished, ...] = ()
    trials_stopped: int = 0  # seq
    judgements: tuple[e.Judged, ...] = ()

    # Attempts
    attempts: dict[int, e.AttemptEnded] = {}  # the latest end of each, by its number
    crossed: dict[int, e.CrossTested] = {}  # since the latest of those ends, by the tests' attempt
    ranked: e.Ranked | None = None
    applied: e.ApplyFinished | None = None

    # A document
    outline: e.Outlined | None = None
    sections: tuple[str, ...] = ()
    saved: int = 0  # how many of them the file holds
    save_tried: int = 0  # seq

    @property
    def is_session_agent(self) -> bool:
        return self.number == 0

    @property
    def has_own_request(self) -> bool:
        """Whether its request is something other than a message of the user."""
        return all(said.text != self.request for said in self.said)

    @property
    def visit(self) -> Visit | None:
        """The open state, if there is one."""
        return self.visits[-1] if self.visits and not self.visits[-1].closed else None

    @property
    def changed(self) -> tuple[str, ...]:
        in_states = (path for visit in self.visits for path in visit.changed)
        return tuple(sorted({*self.changed_early, *in_states}))

    @property
    def call(self) -> e.Call | None:
        """The oldest call that has no result yet."""
        return self.reply.calls[self.answered] if self.reply and self.reply.calls else None

    @property
    def last_run(self) -> e.CheckFinished | None:
        """Of the check that the unit has now."""
        return next((run for run in reversed(self.runs) if run.check == self.check), None)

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

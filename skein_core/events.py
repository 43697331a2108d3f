"""Everything that can happen in a session. The journal is a sequence of these and nothing else.

An event becomes a record when the journal stamps it with `seq` and `at`. Tags and field names are
the stored format: a new field needs a default, and any other change needs a new `FORMAT`.
"""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

FORMAT = 3

Outcome = Literal["verified", "unchecked", "failed", "stopped", "interrupted"]
Status = Literal["ok", "error", "refused", "interrupted", "unknown"]
Failure = Literal["overflow", "rejected", "unavailable", "refusal", "interrupted"]
# What a provider objected to, where its error says so.
Cause = Literal["", "key", "image", "many_images", "any_image", "tool", "content"]
Answer = Literal["once", "always", "no", "nobody"]
Mode = Literal["read-only", "ask-edits", "default", "allow-all"]
Evidence = Literal["proved", "passed_before", "tests_only", "none"]
Verdict = Literal["proved", "passes", "no_worse", "unchecked", "failed"]
# What a trial runs on: the final files, with nothing, the code, the tests or all as at the start;
# with all of the changed code made to fail as it loads; or with some alterations.
TrialFiles = Literal["final", "old_code", "old_tests", "start", "broken", "altered"]
# What a trial is kept from: the user's files and all servers but its own, only the files, or none.
Guarded = Literal["all", "files", "nothing"]
MarkState = Literal["noticed", "untested", "untried", "special"]  # the last: a test's special case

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
    is_instructions: bool = False  # a skill or a command, which gets the room of instructions


class FileUse(Struct, frozen=True, gc=False):
    """The content in which a file tool found or left a file, as SHA-256 digests."""

    path: str  # relative to the workspace, or absolute outside it
    digest: str  # empty where it was deleted
    wrote: bool = False
    before: str | None = None  # what a write replaced; None where it created the file
    partly: bool = False  # a read that stopped short of the end
    mode: int = 0  # of a file that was written, as in `st_mode`
    new_folders: tuple[int, ...] = ()  # the modes of those that were made for it, the nearest first


class Version(Struct, frozen=True, gc=False, omit_defaults=True):
    """A file, link or folder as a snapshot holds it."""

    mode: int  # as in `st_mode`
    blob: str = ""  # git's name for its content
    left_out: str = ""  # why the snapshot has no copy of it


class Pair(Struct, frozen=True, gc=False):
    """One path just before and just after an action. None means that nothing was there."""

    path: str  # that of a folder ends in a slash
    before: Version | None
    after: Version | None


class Check(Struct, frozen=True, gc=False):
    command: str
    by: Literal["user", "model", "plan"]


class Change(Struct, frozen=True, gc=False):
    """A file that is not as it was at the start."""

    path: str
    how: Literal["added", "edited", "deleted"]
    # `setup` says how tests run. A `mixed` file changed in its code and in its module of tests.
    role: Literal["code", "test", "setup", "mixed"] = "code"
    rewritten: bool = False  # its starting tests may do something else now
    named: bool = False  # the check names it, if it is new, or else something new in it
    inline: Literal["none", "same", "changed"] = "none"  # tests that stand among its code
    titles: tuple[str, ...] = ()  # of its new and changed tests
    old_titles: tuple[str, ...] = ()  # of the tests that it had at the start
    dropped: tuple[str, ...] = ()  # of those, the ones that were removed or turned off
    reworked: tuple[str, ...] = ()  # the ones that were rewritten; none where it may be any
    affects_others: bool = False  # it may change what the tests of other files do
    reached: bool = False  # the check's command or one of its scripts mentions it


class FailedTest(Struct, frozen=True, gc=False, omit_defaults=True):
    name: str  # as the runner gives it; the same in every run, and unique within one
    error: str = ""  # one line
    file: str = ""  # or Go's package; counted from the folder where the runner started
    title: str = ""  # what its source calls it. Empty where a whole file could not load.
    within: str = ""  # of a subtest that the runner does not count: the name of its test


class TestRun(Struct, frozen=True, gc=False):
    """What the output of one run says about its tests."""

    runner: str  # a row of `RUNNERS`, "junit" for a report, "packages" for pnpm's, or "several"
    passed: int | None = 0  # None where some passed, and the runner does not say how many
    skipped: int = 0  # with those that are expected to fail, and not those that a filter left out
    failed: tuple[FailedTest, ...] = ()
    stopped_early: bool = False  # the output shows that some tests were not reached
    misses_coverage: bool = False  # it would be red for that even if all its tests passed

    @property
    def count(self) -> int:
        return (self.passed or 0) + self.skipped + len(self.failed)


class RunnerCall(Struct, frozen=True, gc=False):
    """The place in a check, or in a script behind it, where the test runner starts."""

    runner: str
    start: str  # shell text, up to the runner's arguments
    arguments: tuple[str, ...] = ()
    folder: str = "."  # where it runs, counted from the workspace
    complete: bool = False  # the check is this call alone, and it goes on after a failure


class Tests(Struct, frozen=True, gc=False):
    """What a change did to the tests."""

    fixed: tuple[str, ...] = ()  # they fail without it, and pass with it
    broke: tuple[str, ...] = ()  # they fail, and were not seen to fail like that before
    still_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()  # they failed, and then passed on the same files
    passed: int | None = 0  # None where the runner does not say how many
    skipped: int = 0


class Copying(Struct, frozen=True, gc=False):
    """The kind of side copy that trials get."""

    elsewhere: bool = False  # at another path, from where a check may still load the real files
    guarded: Guarded = "all"
    at_once: int = 1  # how many can run side by side


class Lines(Struct, frozen=True, gc=False):
    """Some of a final file's, counted from 1. For removed code, the line that follows it."""

    path: str
    start: int
    end: int  # the last of them
    blob: str = ""  # git's name for the file's content


class Alteration(Struct, frozen=True, gc=False, omit_defaults=True):
    """A way to spoil changed code, which some test ought to notice."""

    # A hunk or an import is taken back. A break makes the whole file fail as it loads.
    kind: Literal["hunk", "import", "mutation", "break"]
    lines: Lines
    cut: tuple[int, int] = (0, 0)  # these bytes of the final file give way to the next two
    old: tuple[int, int] = (0, 0)  # bytes of the starting file
    text: str = ""
    what: str = ""  # a mutation, in words


class Mark(Struct, frozen=True, gc=False):
    """What the probes found out about some changed lines."""

    lines: Lines
    state: MarkState
    note: str


class Head(Struct, frozen=True, gc=False):
    """Where the user's repository stands."""

    branch: str  # or the commit, where it is on none
    switch: str = ""  # the reflog's latest checkout of another commit


class Commit(Struct, frozen=True, gc=False):
    """One that a command made in the user's repository."""

    id: str
    subject: str
    amends: bool = False


class PlanItem(Struct, frozen=True):
    title: str
    detail: str = ""
    check: str | None = None


class Section(Struct, frozen=True):
    title: str
    brief: str = ""


class Attempts(Struct, frozen=True, gc=False):
    """One request, tried several times in side copies of the workspace."""

    count: int
    until_proved: bool = False  # one at a time, until one is proved
    serial_checks: bool = False  # their checks and other commands take turns


class OwnTests(Struct, frozen=True, gc=False):
    """The new and changed tests of an attempt."""

    command: str  # runs them, and as few others as it can
    files: tuple[str, ...]
    among_code: tuple[str, ...]  # those of `files` that hold code too
    timeout: float  # seconds


class Attempt(Struct, frozen=True, gc=False):
    """How one of them ended."""

    number: int
    session: str  # the child that made it
    model: str
    outcome: Outcome
    report: str
    summary: str = ""  # of its receipt
    check: Check | None = None
    evidence: Evidence = "none"  # this and the next three are as in its `Judged`
    reason: str = ""
    starting_tests: Literal["pass", "fail", "unknown"] = "unknown"
    tests_changed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()  # the files that applying it would change
    left_out: tuple[str, ...] = ()  # for people: what else it changed, which is not applied
    lines: int = 0  # added and removed
    commits: tuple[str, ...] = ()  # snapshots that hold the changed files, before and after
    fingerprints: tuple[str, ...] = ()  # of its first and last checkpoint
    calls: int = 0
    cost: float | None = 0.0
    judged: "Judged | None" = None  # None in format 2
    code_lines: int = 0  # those of `lines` that are neither tests nor prose
    unreadable: str = ""  # why its files cannot be read whole, so that none can be applied
    own_tests: OwnTests | None = None
    # These two are known once it is ranked.
    passes_tests_of: tuple[int, ...] = ()  # the numbers of other attempts
    fails_tests_of: dict[int, tuple[str, ...]] = {}  # the tests' names, by their attempt's number


class Sizes(Struct, frozen=True):
    """How much of each kind of text a tape shows, in characters unless it says otherwise."""

    full_window: int = 40_000  # tokens; in a smaller window the next five shrink in step
    result: int = 17_000  # a tool's page of 16,000, and its note on how to go on
    attachment: int = 32_000
    instructions: int = 64_000
    output: int = 8_000  # of a check that the engine ran
    hand_over: int = 8_000  # also of the diff that follows the hand-overs
    dialogue: int = 80_000  # all that survives of earlier units
    dialogue_per_token: float = 0.5  # the same, for each token of the window, if that is less
    words_share: float = 0.5  # the most that the user's words take of it
    opening_share: float = 0.25  # of that, kept for the first messages, which often set rules
    whole_share: float = 0.75  # of the rest; what is older than that is clipped
    clipped: int = 300
    image: int = 4_000  # what an image counts for
    report: int = 1_500  # of an older unit, for an isolated unit
    subject: int = 56  # of a turn in a list of turns
    line: int = 400  # to `recall`, a longer line is several
    turns: int = 10  # how many of them a list has
    hand_overs: int = 6  # how many are whole
    paths: int = 20  # how many changed files are named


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
    inherits: int = 0  # of an attempt: the records from #2 to this one are in its parent's journal


class Worded(Event, frozen=True, tag="worded"):
    """The prompts and tool schemas in force from here on: only those that are new or changed."""

    phrases: dict[str, str]
    tools: tuple[ToolSpec, ...]
    toolsets: dict[str, tuple[str, ...]]  # the names offered; in layout 1, by operation


class LaidOut(Event, frozen=True, tag="laid_out"):
    """The tape's layout from here on. Before the first of these records, it is layout 1."""

    layout: int = 2
    sizes: Sizes = Sizes()


class Configured(Event, frozen=True, tag="configured"):
    """The model and the limits in force from here on."""

    provider: str = ""
    model: str = ""
    window: int = 128_000  # tokens
    sees_images: bool = False
    max_turns: int = 200
    cost_limit: float | None = None  # on the session's total, in US dollars
    check: str | None = None  # typed by the user; `state.user_check` says which check applies
    check_always: bool = False  # false in a dialogue, and true in `skein run` and in programs
    strict: bool = True  # the model is asked for every operation and move
    model_chosen: str = ""  # the name that the user gave to `/model`
    dialogue_check: str | None = None  # outside a dialogue, the check that the next one gets back
    default_check: str | None = None  # from the project's set-up
    trusted: str = ""  # the digest of the repository's set-up, where the user has approved it
    protect: tuple[str, ...] = ()  # globs of the files that the agent may not change
    proof: Literal["off", "journal", "trials"] = "off"  # where the evidence may come from
    mode: Mode | None = None  # of permission; None where it was not recorded
    name: str = ""  # the session's, from `/rename`
    allow_old_failures: bool = False  # under the user's check
    report: str = ""  # a glob of the JUnit files that checks write, counted from the workspace
    require_tested: bool = False  # changed lines that no test notices take a proof's verdict away
    deep: bool = False  # every mutation of the changed lines is tried

    @property
    def in_dialogue(self) -> bool:
        """Whether a user is there to answer, and to send the next message."""
        return not self.check_always


class UserSaid(Event, frozen=True, tag="user_said"):
    text: str
    attachments: tuple[Attachment, ...] = ()
    operation: str | None = None  # set where the user chose in place of the session agent
    request: str = ""  # for that operation, where it is not `text` itself
    beside_unit: bool = False  # the session agent answers, and the unfinished unit stays paused
    attempts: Attempts | None = None  # children get the message, and `operation` is for them
    choice: int = 0  # the user wants this one of the latest attempts applied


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
    partial: bool = False  # the user chose these files, and left others of the unit as they are
    already: tuple[str, ...] = ()  # not in `paths`: they were found as they should be
    pairs: tuple[Pair, ...] = ()  # of `paths`


# A unit and its states


class UnitOpened(Event, frozen=True, tag="unit_opened"):
    """The header of a unit's journal."""

    operation: str
    request: str
    check: Check | None = None
    item: int | None = None  # the index of the plan item that it carries out
    format: int = FORMAT
    chosen: bool = True  # false where the model just used a tool, and named no operation
    since: int = 0  # its verdict covers the earlier units too, from the one of this number on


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
    by: Literal["model", "engine"] = "model"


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
    contested: tuple[str, ...] = ()  # the unit's files that somebody else changed as well
    diff: str = ""  # the agent's changes since the unit started
    ignored: tuple[str, ...] = ()  # changed around its commands, and in no checkpoint
    moved_in: tuple[str, ...] = ()  # only in format 2: their content came from outside
    head: Head | None = None
    lost: tuple[str, ...] = ()  # those of `ignored` whose earlier content was the user's
    # Of a command that was cut short. None in formats 1 and 2, where no record has pairs.
    pairs: tuple[Pair, ...] | None = None


class Halted(Event, frozen=True, tag="halted"):
    """The unit is to end now, with its state still open."""

    outcome: Literal["stopped", "interrupted"]
    reason: str
    resumable: bool = True


class UnitEnded(Event, frozen=True, tag="unit_ended"):
    outcome: Outcome
    report: str
    resumable: bool = False
    asks: bool = False  # the report ends with a question, so a plan waits for the user


class Resumed(Event, frozen=True, tag="resumed"):
    """A stopped or interrupted unit goes on, with a fresh turn budget."""

    takes_over: bool = False  # from the session agent, whose remaining calls it runs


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
    usage: Usage = Usage()  # of a reply that was paid for and could not be used
    cost: float | None = 0.0
    cause: Cause = ""
    tool: str = ""  # the one whose schema was refused


class Prompted(Event, frozen=True, tag="prompted"):
    """What the engine tells the model before a call: whatever the tape does not say yet."""

    parts: dict[str, str]  # by topic
    size: int = 0  # of the tape before it, in characters


class Accepted(Event, frozen=True, tag="accepted"):
    """The result of a call that steered the unit. The records before it say what came of it."""

    tool: str
    text: str


class Collapsed(Event, frozen=True, tag="collapsed"):
    """The turns with a lower seq than `before` give way to hand-overs and summaries."""

    before: int
    isolated: bool = False  # of the dialogue, the unit sees only summaries of earlier units


class Noted(Event, frozen=True, tag="noted"):
    """The engine's answer to a reply, other than the result of a call."""

    reason: Literal["blank", "stray", "loop", "aside", "check", "hook"]
    text: str


class Evicted(Event, frozen=True, tag="evicted"):
    """Results, and whole turns, with a lower seq than these are stubs from here on."""

    results_before: int
    turns_before: int
    window: int  # the model's, as far as it is known now
    images: bool = False  # they are left out too
    summaries: bool = False  # and so are the earlier units, in layout 1
    summaries_before: int = 0  # what survives a collapse is left out too, but for the user's words
    words_before: int = 0  # and so are those, but for the latest message
    # The rest is left out because a provider refused it.
    images_before: int = 0
    without_images: tuple[str, ...] = ()  # by their digests
    without_tools: tuple[str, ...] = ()
    left_out: tuple[int, ...] = ()  # the text of the records with these seqs
    diff_of: int = 0  # the diff of the unit with this number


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
    as_check: bool = False  # it is the built-in `check`
    snapshot: str | None = None  # of the files just before a command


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
    commits: tuple[Commit, ...] = ()
    snapshot: str | None = None  # of the files just after a command
    pairs: tuple[Pair, ...] = ()  # what changed while it ran
    is_instructions: bool = False  # a skill, which gets the room of instructions on the tape
    from_user: str = ""  # the end of `text`, where the user wrote that
    other_files: tuple[FileUse, ...] = ()  # beside `file`, of a patch

    @property
    def files(self) -> tuple[FileUse, ...]:
        return (self.file, *self.other_files) if self.file else ()


class CheckChosen(Event, frozen=True, tag="check_chosen"):
    check: Check | None


class CheckStarted(Event, frozen=True, tag="check_started"):
    check: Check
    snapshot: str | None = None  # of the files that it runs on


class CheckFinished(Event, frozen=True, tag="check_finished"):
    check: Check
    exit_code: int
    output: str
    fingerprint: str | None = None  # of the files afterwards
    baseline: bool = False  # the uncounted run before the work, in strict mode
    called: bool = False  # by the model's `check` call, which counts toward no limit
    seconds: float = 0.0
    changed: tuple[str, ...] = ()  # edited or deleted while it ran
    replaced: bool = False  # of a red check that the model has replaced; the tape leaves it out
    snapshot: str | None = None  # of the files afterwards
    pairs: tuple[Pair, ...] = ()  # what changed while it ran, and counts as the unit's
    tests: TestRun | None = None  # None where its output cannot be read
    call: RunnerCall | None = None
    runs_test_file: bool = False  # its command starts a script that is a test


# Evidence


class Compared(Event, frozen=True, tag="compared"):
    """How the files differ from those at the unit's start, whoever changed them."""

    changes: tuple[Change, ...] = ()
    unsaved: tuple[str, ...] = ()  # changed too, but their starting content is unknown
    protected: tuple[str, ...] = ()  # of all those, the ones that the user protects
    had_tests: bool = False  # at the start
    known: bool = True  # false without checkpoints
    obstacle: str = ""  # why no trial can run here
    copying: Copying = Copying()


class Inspected(Event, frozen=True, tag="inspected"):
    """The changed code, cut into what the probes can try."""

    alterations: tuple[Alteration, ...] = ()
    marks: tuple[Mark, ...] = ()  # what reading alone shows, and the files that were not read
    seconds: float = 0.0


class TrialStarted(Event, frozen=True, tag="trial_started"):
    """A check runs in a side copy of the workspace."""

    command: str
    files: TrialFiles
    alterations: tuple[Alteration, ...] = ()


class TrialFinished(Event, frozen=True, tag="trial_finished"):
    command: str
    files: TrialFiles
    exit_code: int | None  # None where it gave no result, and `output` says why
    output: str = ""
    seconds: float = 0.0
    tests: TestRun | None = None
    alterations: tuple[Alteration, ...] = ()


class TrialsStopped(Event, frozen=True, tag="trials_stopped"):
    """The user would not wait, so the verdict is made from what is known."""


class Judged(Event, frozen=True, tag="judged"):
    """What the check's last run shows about the change."""

    outcome: Literal["verified", "unchecked", "failed"]
    evidence: Evidence = "none"
    reason: str = ""  # why there is no evidence, or why the outcome is not the check's
    tests_changed: tuple[str, ...] = ()  # files whose old tests fail, are gone or were not tried
    starting_tests: Literal["pass", "fail", "unknown"] = "unknown"  # on the final code
    red_at_start: tuple[str, ...] = ()  # the failing checks that also fail on the starting files
    green_at_start: tuple[str, ...] = ()  # and those that pass on them
    verdict: Verdict | None = None  # None in format 2
    grounds: str = ""  # the sentences that follow the verdict's headline
    tests: Tests | None = None  # None where the check's output cannot be read
    fingerprint: str | None = None  # of the files that were judged
    marks: tuple[Mark, ...] = ()


# Children: sessions with journals of their own, which work for this one


class ChildStarted(Event, frozen=True, tag="child_started"):
    session: str
    model: str
    attempt: int = 0  # its number; 0 for a child that only reads
    request: str = ""  # of one that only reads


class ChildCalled(Event, frozen=True, tag="child_called"):
    """What a model call of a child took from this session's budgets."""

    session: str
    usage: Usage = Usage()
    cost: float | None = None


class AttemptEnded(Event, frozen=True, tag="attempt_ended"):
    attempt: Attempt


class CrossTested(Event, frozen=True, tag="cross_tested"):
    """One attempt's tests ran on the code of the others. Any that is not named showed nothing."""

    attempt: int
    passed: tuple[int, ...] = ()  # the others' numbers
    failed: dict[int, tuple[str, ...]] = {}  # the tests' names, by the other's number
    seconds: float = 0.0


class Ranked(Event, frozen=True, tag="ranked"):
    attempts: tuple[Attempt, ...]  # the best first
    winner: int  # its number; 0 where none is to be applied
    reason: str


class ApplyStarted(Event, frozen=True, tag="apply_started"):
    """On disk before the winner's files are written to the workspace."""

    session: str  # the winner's
    files: dict[str, str | None]  # by path, git's name for the new content; None deletes
    pairs: tuple[Pair, ...] = ()  # of those files, and of the folders that come and go with them


class ApplyFinished(Event, frozen=True, tag="apply_finished"):
    refused: dict[str, str] = {}  # the reason, by path. With any, no file was changed.


Record = (
    SessionStarted
    | Worded
    | LaidOut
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
    | Prompted
    | Accepted
    | Collapsed
    | Noted
    | Evicted
    | ApprovalAsked
    | ApprovalAnswered
    | ActionStarted
    | Observed
    | CheckChosen
    | CheckStarted
    | CheckFinished
    | Compared
    | Inspected
    | TrialStarted
    | TrialFinished
    | TrialsStopped
    | Judged
    | ChildStarted
    | ChildCalled
    | AttemptEnded
    | CrossTested
    | Ranked
    | ApplyStarted
    | ApplyFinished
)

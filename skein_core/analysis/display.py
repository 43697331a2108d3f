"""From records to display items, which the frontends and the exports lay out."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis import attempt_table, marks
from skein_core.analysis.receipt import Receipt, receipt
from skein_core.analysis.text import reasoning_text, restored_text
from skein_core.clips import listing, one_line
from skein_core.evidence.run import FILES, Run
from skein_core.reducer import SESSION_AGENT, apply
from skein_core.rules import checks
from skein_core.rules.protocols import default
from skein_core.rules.ranking import passes
from skein_core.state import State, Unit
from skein_core.transitions import STATES, StateRow

# Each kind of item, with its variants.
Kind = Literal[
    "user",  # a message from the user
    "unit",  # a unit opens
    "state",  # a state opens
    "stop",  # a state closes: "hand-over", "likely report" or "last"
    "reply",  # a model call, with its whole text. The next five say what that text is for.
    "thought",  # the reasoning before it
    "remark",  # words beside tool calls: "to the user", or ""
    "draft",  # text that will be the report, unless the engine sends the work on
    "retraction",  # it did, so the draft is void
    "answer",  # to a message from the user, in the middle of a unit
    "failure",  # a model call that gave no reply: one of `events.Failure`
    "question",  # an action waits for approval
    "started",  # an action, whose "result", "check" or "trial" follows: "stray", or ""
    "result",  # of a tool call: one of `events.Status`
    "check",  # the engine ran it: "baseline", or ""
    "trial",  # it ran in a side copy: one of `events.TrialFiles`
    "command",  # the user ran it
    "dropped",  # an action that was asked for or started will have no result
    "section",  # of a document
    "child",  # one starts: "attempt" or "reader"
    "attempt",  # one ends: one of `events.Outcome`
    "ranking",  # of the attempts
    "engine",  # its answer to a reply: a reason of `events.Noted`
    "note",  # "warning", "collapse", "eviction", "undo" and the rest of `_note`
    "report",  # a unit ends: one of `events.Outcome`
]
ANSWERS = {
    "once": "allowed",
    "always": "allowed always",
    "no": "declined",
    "nobody": "nobody to ask",
}
_NO_UNIT = Unit(0, SESSION_AGENT, "")


class Item(Struct, frozen=True):
    kind: Kind
    label: str = ""  # a heading; for an action, its tool
    text: str = ""
    subject: str = ""  # what it is about, such as a path or a command
    status: str = ""  # in words; empty where all went well and nothing needs saying
    variant: str = ""  # for a presenter to choose by; never shown
    exit_code: int | None = (
        None  # of a check or of the user's command; 0 for an attempt that passed
    )
    diff: str = ""
    file: e.FileUse | None = None
    receipt: Receipt | None = None
    ranked: e.Ranked | None = None
    footnote: str = ""  # for a dialogue: how to go on, the table of attempts, or one's merits
    child: str = ""  # the session of the child that it is about
    seq: int = 0  # of its record


class Projection:
    """Takes a session's records one at a time, live or from a journal, and gives their items."""

    def __init__(self, state: State | None = None) -> None:
        self.state = state or State()
        self.unit = self.unit_before = self.state.unit or _NO_UNIT  # around the latest record
        self.calls: list[e.ModelReplied | e.ModelFailed] = []
        self.taken_back: frozenset[tuple[int, str]] = frozenset()  # each a unit and its file
        self.undone: set[int] = set()  # the units that have no change left

    def add(self, record: e.Record) -> list[Item]:
        before, self.state = self.state, apply(self.state, record)
        self.unit_before, self.unit = self.unit, self.state.unit or _NO_UNIT
        match record:
            case e.ModelReplied() | e.ModelFailed():
                self.calls.append(record)
            case e.Restored(target=number) if paths := record.paths + record.already:
                files, undoes = {(number, path) for path in paths}, record.direction == "undo"
                self.taken_back = self.taken_back | files if undoes else self.taken_back - files
                is_whole = undoes and not (record.partial or record.refused)
                (self.undone.add if is_whole else self.undone.discard)(number)
            case e.Resumed(unit=number):  # it will get a new verdict, on the files as they are
                self.taken_back = frozenset(each for each in self.taken_back if each[0] != number)
                self.undone.discard(number)
        note = _note(record, before)
        return [replace(item, seq=record.seq) for item in ([note] if note else self._items(record))]

    @property
    def steps(self) -> tuple[list[str], int]:
        """The latest unit's plan or else its states, and how many of them are done."""
        plan, unit = self.state.plan, self.unit
        if unit.is_session_agent:
            return [], 0
        if plan and (unit.origin.plan_item is not None or plan.made > unit.opened):
            return [item.title for item in plan.items], plan.done
        states = [f"{visit.state}: {visit.goal}".removesuffix(": ") for visit in unit.visits]
        return states, len(states) - bool(unit.visit)

    @property
    def step_title(self) -> str:
        """The step of the plan that the latest unit carries out, if it carries one out."""
        plan, index = self.state.plan, self.unit.origin.plan_item
        if plan is None or index is None or index >= len(plan.items):
            return ""
        return f"Step {index + 1}: {one_line(plan.items[index].title, 200)}"

    def _items(self, record: e.Record) -> Iterator[Item]:
        before, unit, strict = self.unit_before, self.unit, self.state.config.strict
        match record:
            case e.UserSaid():
                attached = listing(tuple(attachment.name for attachment in record.attachments))
                yield Item("user", "User", record.text, attached)
            case e.UnitOpened():
                yield Item("unit", f"Unit {record.unit}: {record.operation}", record.request)
            case e.StateOpened() if not unit.is_session_agent:
                row = _row(record.state)
                if strict or (row.tools and not row.opens_with_check):
                    yield Item("retraction")
                label = f"{record.state} goes on" if record.again else record.state
                yield Item("state", label, record.goal)
            case e.StateClosed() if record.stop and not unit.is_session_agent:
                # Outside strict mode, a stop that came without `move` is likely to be the report.
                variant = "hand-over" if strict or unit.call else "likely report"
                variant = variant if _row(record.state).successors else "last"
                yield Item("stop", f"{record.state} stops", record.stop, variant=variant)
            case e.ModelReplied():
                yield from self._reply(record)
            case e.ModelFailed():
                label = f"Call {len(self.calls)}"
                yield Item("failure", label, record.message, record.kind, "failed", record.kind)
            case e.Noted():
                if record.reason in ("stray", "hook"):
                    yield Item("retraction")
                if record.reason == "aside" and before.reply:
                    yield Item("answer", text=before.turn.cut_off_text + before.reply.text)
                yield Item("engine", "Engine", record.text, variant=record.reason)
            case e.SectionWritten() if before.reply:
                yield Item("section", "section", before.reply.text, str(record.index + 1))
            case e.ApprovalAsked():
                yield Item("question", record.tool, record.reason, record.subject)
            case e.ActionStarted():
                yield Item("started", record.tool, subject=record.subject)
            case e.Observed():
                yield from _result(record, before.turn.running)
            case e.CheckStarted():
                yield Item("started", "check", subject=record.check.command)
            case e.CheckFinished(called=False):  # a call of the model's has a result instead
                label = "check before the work" if record.baseline else "check"
                ran_no_test = Run.of_check(record, None).ran_no_test
                status = "ran no test" if ran_no_test else run_status(record.exit_code)
                status = f"replaced, and {status}" if record.replaced else status
                check = Item("check", label, record.output, record.check.command, status)
                variant = "baseline" if record.baseline else ""
                yield replace(check, variant=variant, exit_code=record.exit_code)
            case e.TrialStarted():
                yield Item("started", trial_label(record), subject=record.command)
            case e.TrialFinished(exit_code=code):
                trial = Item("trial", trial_label(record), record.output, record.command)
                yield replace(trial, status=run_status(code), variant=record.files, exit_code=code)
            case e.UserRan():
                status = f"exit {record.exit_code}" if record.exit_code else ""
                command = Item("command", "the user ran", record.output, record.command, status)
                yield replace(command, exit_code=record.exit_code)
            case e.ChildStarted(attempt=0):
                yield Item(
                    "child",
                    "Reader",
                    record.request,
                    record.session,
                    variant="reader",
                    child=record.session,
                )
            case e.ChildStarted():
                label = f"Attempt {record.attempt} starts"
                yield Item(
                    "child", label, subject=record.model, variant="attempt", child=record.session
                )
            case e.AttemptEnded(attempt=attempt):
                text = f"{attempt.summary}\n\n{attempt.report}".strip()
                label, outcome = f"Attempt {attempt.number}", attempt.outcome
                ended = Item("attempt", label, text, attempt.session, outcome, outcome)
                facts = f"{attempt_table.headline(attempt)} · {attempt_table.merits(attempt)}"
                yield replace(
                    ended,
                    footnote=facts,
                    child=attempt.session,
                    exit_code=0 if passes(attempt) else 1,
                )
            case e.Ranked():
                yield Item("ranking", "Attempts", ranked=record)
            case e.CheckChosen() if (
                not unit.turn.running
            ):  # the user may have declined the last one
                yield Item("dropped")
            case e.Resumed():
                # A crash may have cut a check short. A call that is taken over is still to run.
                if not (unit.turn.running or record.takes_over):
                    yield Item("dropped")
                yield Item("note", "Resumed", variant="resumed")
            case e.UnitEnded(outcome="interrupted", resumable=False) if self.state.paused:
                pass  # the paused unit is given up next, and its report stands for both
            case e.UnitEnded():
                yield report(unit)

    def _reply(self, reply: e.ModelReplied) -> Iterator[Item]:
        before = self.unit_before
        if thought := reasoning_text(reply):
            yield Item("thought", text=thought)
        names = ", ".join(one_line(call.name, 64) for call in reply.calls)
        status = "cut off" if reply.cut_off else ""
        yield Item("reply", f"Call {len(self.calls)}", reply.text, names, status)
        if not reply.calls and speaks_to_user(self.state):
            yield Item("draft", text=before.turn.cut_off_text + reply.text)
        elif reply.text.strip() and reply.calls and reply.calls[0].name != "move":
            just_asked = (
                before.turn.owes_answer and before.context.kept[-1].seq > before.turn.replied_at
            )
            yield Item("remark", text=reply.text, variant="to the user" if just_asked else "")


def speaks_to_user(state: State) -> bool:
    """Whether a reply of plain text would now be a report or an answer, and not a hand-over."""
    unit = state.unit
    row = unit and unit.visit and _row(unit.visit.state)
    reports = row and row.text_stops and not (state.config.strict and row.successors)
    return bool(unit and (unit.turn.owes_answer or reports))


def early_report(unit: Unit) -> tuple[str, bool]:
    """The report while the engine still runs tests, and whether nothing can replace it now."""
    last = unit.visits[-1] if unit.visits else None
    if last and last.closed and not _row(last.state).successors:
        return last.closed.stop, not (_row(last.state).on_failure and checks.has_trouble(unit))
    return default.report(unit), False


def trial_label(trial: e.TrialStarted | e.TrialFinished) -> str:
    if not trial.alterations:
        return f"trial with {FILES[trial.files]}:"
    places = listing([marks.place(a.lines) for a in trial.alterations if a.kind != "import"], 2)
    done = {"mutation": "mutated", "break": "broken"}
    return f"trial with {places} {done.get(trial.alterations[0].kind, 'taken back')}:"


def run_status(exit_code: int | None) -> str:
    return {None: "no result", 0: "passes"}.get(exit_code, f"fails (exit {exit_code})")


def report(unit: Unit) -> Item:
    """The end of a unit. A plain answer of the session agent has no receipt."""
    assert unit.ended
    label, outcome = "Answer" if unit.is_session_agent else "Report", unit.ended.outcome
    facts = receipt(unit) if unit.check or not unit.is_session_agent else None
    status = outcome if facts or unit.resumable else ""
    item = Item("report", label, unit.ended.report, status=status, variant=outcome)
    notes = [attempt_table.how_to_go_on(unit)] if unit.resumable else []
    notes += (
        [f"{attempt_table.Table.of(unit.ranked)}\n{attempt_table.IN_A_DIALOGUE}"]
        if unit.ranked
        else []
    )
    return replace(item, diff=unit.files.diff, receipt=facts, footnote="\n".join(notes))


def _row(state: str) -> StateRow:
    """A journal may name a state that this release does not have."""
    return STATES.get(state, STATES["End"])


def _result(result: e.Observed, started: e.ActionStarted | None) -> Iterator[Item]:
    # A refused call never started, and one of unknown outcome started in an earlier process.
    if not started or result.status == "unknown":
        variant = "stray" if result.stray else ""
        yield Item("started", result.tool, subject=result.subject, variant=variant)
    words = {"ok": "passes", "error": "fails"} if started and started.as_check else {"ok": ""}
    status = words.get(result.status, result.status)
    item = Item("result", result.tool, result.text, result.subject, status, result.status)
    yield replace(item, diff=result.diff, file=None if result.other_files else result.file)


def _note(record: e.Record, before: State) -> Item | None:
    match record:
        case e.ApprovalAnswered():
            status = ANSWERS[record.answer]
            return Item("note", "Approval", record.reason, status=status, variant=record.answer)
        case e.Warned():
            return Item("note", "Warning", record.text, variant="warning")
        case e.Collapsed():
            text = "finished work was summarised, to make room in the context"
            # Strict mode collapses after every state, which is not worth a line on the screen.
            variant = "routine collapse" if before.config.strict else "collapse"
            return Item("note", "Collapse", text, variant=variant)
        case e.Evicted():
            variant, text = _eviction(record, before)
            return Item("note", "Eviction", text, variant=variant)
        case e.Restored():
            label = f"{record.direction.title()} of task {record.target}"
            status = "refused" if record.refused else ""
            return Item("note", label, restored_text(record), status=status, variant="undo")
        case e.Configured(mode=str(mode)) if before.config.mode not in (None, mode):
            return Item("note", "Mode", f"the mode is now {mode}", variant="mode")
        case e.Cleared():
            return Item("note", "Cleared", variant="cleared")
    return None


def _eviction(new: e.Evicted, before: State) -> tuple[str, str]:
    """A record says all that is off the tape, so what it changes shows only beside the last one."""
    # Layout 1 evicts for one state at a time.
    holder = before.thread or (before.unit.context if before.unit else None)
    old = (holder and holder.evicted) or e.Evicted(0, 0, 0)
    marks = "results_before", "turns_before", "summaries", "summaries_before", "words_before"
    growth = [getattr(new, mark) - getattr(old, mark) for mark in marks]
    if before.unit and before.unit.turn.failure and before.unit.turn.failure.kind != "overflow":
        return "rebuilt", "the context was rebuilt after a refusal"  # a warning says without what
    if max(growth) > 0:
        return "eviction", "older messages left the context to make room"
    if min(growth) < 0:
        return "rebuilt", "messages that had left are back in the context"
    return "rebuilt", "the context was rebuilt, and no message left it"

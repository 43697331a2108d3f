"""`skein log`, `skein tape` and `skein replay`. They call no model, run no tool and only read."""

import json
import select
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import click
import msgspec

from skein_cli.terminal.progress import ALTERED, say
from skein_core import JournalError, Session, Tape, load
from skein_core import events as e
from skein_core.analysis.attempt_table import Table, as_typed, headline, merits
from skein_core.analysis.compare import differences
from skein_core.analysis.text import counted, dollars
from skein_core.clips import listing, one_line
from skein_core.headlines import HEADLINES
from skein_core.journal import codec
from skein_core.journal.reading import FileReader, journal_files, session_path
from skein_core.tape.messages import Message, message_text
from skein_runtime import ModelError, SkeinError
from skein_runtime.driver import with_images
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs

POLL_MS = 200
GIST_SIZE = 120  # characters


@click.command()
@click.argument("session", default="last")
@click.option("--follow", "-f", is_flag=True, help="Go on printing new records, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print each record whole, as JSON.")
def log(session: str, follow: bool, as_json: bool) -> None:
    """Print SESSION's records, one a line: id, time, unit, type and gist."""
    calls = 0
    for record in _records(session_path(sessions.find(session)), follow):
        calls += isinstance(record, e.ModelCall)
        if as_json:
            click.echo(codec.encode(record), nl=False)
        else:
            head = f"{f'#{record.seq}':>5} {record.at.astimezone():%H:%M:%S} {record.unit:2}"
            gist = one_line(_gist(record, calls), GIST_SIZE)
            say(f"{head} {record.__struct_config__.tag:17} {gist}".rstrip())
            if isinstance(record, e.Ranked):
                table = Table.of(record)
                for line in (*table.lines(), *table.notes):
                    say(f"{'':{len(head)}} {line}")


def _records(path: Path, follow: bool) -> Iterator[e.Record]:
    try:
        records = load(path).records
    except JournalError as error:
        yield from error.records
        raise
    yield from records
    if follow:
        yield from _follow(path, records[-1].seq)


def _follow(path: Path, last: int) -> Iterator[e.Record]:
    files: dict[Path, FileReader] = {}
    waiting: dict[int, e.Record] = {}  # one file may be read before a record, and the next after
    reader = select.poll()
    if Path("/dev/stdout").is_fifo():
        reader.register(sys.stdout, 0)  # to be told only that the pipe has closed
    while not reader.poll(POLL_MS):
        for file in journal_files(path) if path.is_dir() else [path]:
            appended = files.setdefault(file, FileReader(file)).new_records()
            waiting |= {new.seq: new for new in appended if new.seq > last}
        while last + 1 in waiting or (waiting and path.is_file()):
            last = last + 1 if last + 1 in waiting else min(waiting)
            yield waiting.pop(last)


def _gist(record: e.Record, call: int) -> str:
    match record:
        case e.ModelReplied():
            asked = " ".join(f"→ {each.name}" for each in record.calls)
            return f"call {call} {asked} {record.text}"
        case e.ModelFailed():
            return f"call {call} {record.kind}: {record.message}"
        case e.Observed():
            return f"{record.tool} {record.status}: {record.text}"
        case e.CheckFinished():
            return f"exit {record.exit_code}: {record.check.command}"
        case e.CheckStarted() | e.CheckChosen():
            return record.check.command if record.check else "none"
        case e.Judged() if record.verdict:
            return f"{HEADLINES[record.verdict]}: {record.grounds}"
        case e.Prompted():
            return ", ".join(record.parts)
        case e.Collapsed():
            return f"the turns before #{record.before}"
        case e.Checkpointed():
            return listing(record.changed)
        case e.UserSaid() if record.attempts or record.choice:
            return as_typed(record)
        case e.ChildStarted():
            what = f"attempt {record.attempt}" if record.attempt else "reader"
            return f"{record.session} {what}, {record.model} {record.request}"
        case e.ChildCalled(usage=usage):
            tokens = f"{usage.input:,} in, {usage.output:,} out"
            return f"{record.session} {tokens}, cost {dollars(record.cost)}"
        case e.AttemptEnded(attempt=it):
            return f"{it.session} attempt {it.number}, {headline(it)} · {merits(it)}"
        case e.CrossTested():
            passed, failed = (
                listing(tuple(map(str, each))) for each in (record.passed, record.failed)
            )
            return f"the tests of attempt {record.attempt} pass on: {passed}; fail on: {failed}"
        case e.ApplyStarted():
            return f"{record.session} {listing(tuple(record.files))}"
        case e.ApplyFinished(refused=refused):
            return f"refused: {listing(tuple(refused))}" if refused else ""
        case e.Restored():
            return f"{record.direction} of unit {record.target}: {listing(record.paths)}"
    return " ".join(value for value in msgspec.structs.astuple(record) if isinstance(value, str))


@click.command()
@click.argument("session", default="last")
@click.option("--call", type=int, metavar="N", help="Counted from 1. [default: the last]")
@click.option("--diff", "other", type=int, metavar="M", help="Show what changed since call M.")
@click.option("--json", "as_json", is_flag=True, help="The messages and tools as they were sent.")
def tape(session: str, call: int | None, other: int | None, as_json: bool) -> None:
    """Show what the model saw on one call of SESSION."""
    if as_json and other is not None:
        raise SkeinError("--diff is for reading, and has no --json. Give one of them.")
    path = session_path(sessions.find(session))
    loaded = load(path)
    calls = loaded.calls()[: len(loaded.model_calls)]
    if not calls and (elsewhere := _childrens_tapes(loaded, "tape")):
        raise SkeinError(f"The session made no model call of its own. {elsewhere}")
    call = len(calls) if call is None else call
    shown, row = _tape(loaded, call), calls[call - 1]
    if shown.digest != loaded.model_calls[call - 1].tape:
        say(ALTERED.format(call=call), err=True, fg="yellow")
    if as_json:
        from skein_llm.request import direct_body

        try:
            shown = with_images(shown, Blobs(path / "blobs"))
        except ModelError as error:
            raise SkeinError(f"{error}. Give the session's folder, or leave out --json.") from None
        return click.echo(json.dumps(direct_body(shown, row["provider"], row["model"])))
    old = None if other is None else _tape(loaded, other)
    place = f"#{row['seq']}, unit {row['unit']}, {row['state']}, {row['model']}"
    say(f"Call {call} of {len(calls)} ({place}): {shown.size:,} characters", bold=True)
    if old:
        return _say_differences(old, shown)
    for block in shown.blocks:
        say(f"\n== {block.kind}: {block.size:,} characters", fg="cyan", bold=True)
        _say_messages(block.messages, " ")
    say(f"\n== tools: {', '.join(tool.name for tool in shown.tools)}", fg="cyan", bold=True)


def _childrens_tapes(session: Session, command: str) -> str:
    ids = tuple({r.session: None for r in session.records if isinstance(r, e.ChildCalled)})
    where = f"Its children have their own tapes: `skein {command} ID`, for {listing(ids, 16)}."
    return where if ids else ""


def _tape(session: Session, call: int) -> Tape:
    try:
        return session.tape(call)
    except IndexError as error:
        raise SkeinError(str(error)) from None


def _say_differences(old: Tape, new: Tape) -> None:
    for block, found in groupby(differences(old, new), lambda each: each.block):
        say(f"\n== {block}", fg="cyan", bold=True)
        for change, run in groupby(found, lambda each: each.change):
            messages = [each.message for each in run]
            if change == "kept":
                say(f"  {counted(len(messages), 'message')} kept", dim=True)
            else:
                _say_messages(messages, "+" if change == "added" else "-")
    changed = [f"-{tool.name}" for tool in old.tools if tool not in new.tools]
    changed += [f"+{tool.name}" for tool in new.tools if tool not in old.tools]
    say(f"\n== tools: {' '.join(changed) or 'kept'}", fg="cyan", bold=True)


def _say_messages(messages: Iterable[Message], mark: str) -> None:
    colour = {"+": "green", "-": "red"}.get(mark)
    for message in messages:
        say(f"{mark} [{message.role}]", fg=colour, bold=True)
        say("\n".join(f"{mark}   {line}" for line in message_text(message).split("\n")), fg=colour)


@click.command()
@click.argument("session", default="last")
def replay(session: str) -> None:
    """Rebuild every tape of SESSION, and compare it with the digest recorded when it was sent.

    Exits 0 if all are the same, or 1 naming the first call that differs.
    """
    loaded = load(sessions.find(session))
    calls, tapes = loaded.model_calls, loaded.tapes()
    for number, call in enumerate(calls, 1):
        try:
            same = next(tapes)[1].digest == call.tape
        except KeyError:  # a phrase or a tool that the tape needs is no longer in the journal
            same = False
        if not same:
            place = f"call {number} (#{call.seq}, unit {call.unit})"
            say(f"The tape of {place} differs from the one that was sent.", fg="red")
            sys.exit(1)
    say(f"Every tape is as it was sent: {len(calls):,} of {len(calls):,}.", fg="green")
    if elsewhere := _childrens_tapes(loaded, "replay"):
        say(elsewhere, err=True)

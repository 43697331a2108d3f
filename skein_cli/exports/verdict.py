"""The result of `skein verify`, for pull requests and for other agents' Stop hooks."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import click

from skein_cli.terminal.progress import say
from skein_core.analysis import marks
from skein_core.analysis.receipt import Receipt
from skein_core.analysis.text import backticks
from skein_core.clips import full_names
from skein_core.journal.codec import disk_path
from skein_runtime.shell.output import plain

MOST_LISTED = 200  # places, and tests; a step summary may have 1 MiB
_ONLY_FOR_AGENTS = ("Outcome", "Check", "Tokens", "Cost", "refused", "tokens", "cost")
_BACK_TO_WORK = "Repair this before you stop. If a test is wrong, leave it and say so."


def rows(receipt: Receipt) -> list[tuple[str, str]]:
    """Those below the summary."""
    return [row for row in receipt.rows()[1:] if row[0] not in _ONLY_FOR_AGENTS]


def as_json(receipt: Receipt) -> str:
    facts = {name: fact for name, fact in receipt.facts().items() if name not in _ONLY_FOR_AGENTS}
    return json.dumps({"outcome": receipt.outcome} | facts, separators=(",", ":"))


def as_markdown(receipt: Receipt) -> str:
    """Names stand in code spans, where GitHub makes no link or mention of them."""
    lines = [
        f"### Skein: {receipt.ending.headline}",
        "",
        _code(receipt.summary.partition(": ")[2]),
        "",
    ]
    lines += (
        f"- **{label}** {_code(text)}"
        for label, text in rows(receipt)
        if label not in marks.LABELS.values()
    )
    to_read = [mark for mark in receipt.marks if mark.state != "noticed"]
    for mark in to_read[:MOST_LISTED]:
        lines.append(
            f"- **{marks.LABELS[mark.state]}** {_code(marks.place(mark.lines))} {_code(mark.note)}"
        )
    if to_read[MOST_LISTED:]:
        lines.append(f"- {len(to_read) - MOST_LISTED:,} more places")
    return "\n".join(lines) + "\n"


def tell_github(receipt: Receipt, is_accepted: bool) -> None:
    """Annotations, and the step's summary."""
    broke = receipt.tests.broke if receipt.tests else ()
    summary = "\n".join([receipt.summary, *broke[:MOST_LISTED]])
    _annotate("notice" if is_accepted else "error", summary, title="Skein")
    for mark in [mark for mark in receipt.marks if mark.state != "noticed"][:MOST_LISTED]:
        lines, level = mark.lines, "notice" if mark.state == "untried" else "warning"
        place = {"file": disk_path(lines.path), "line": lines.start, "endLine": lines.end}
        _annotate(level, mark.note, **place, title=marks.LABELS[mark.state])
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"\n{as_markdown(receipt)}")


@contextmanager
def without_workflow_commands() -> Iterator[None]:
    """GitHub obeys commands in any output, also in that of a test."""
    token = secrets.token_hex(16)
    say(f"::stop-commands::{token}", err=True)
    try:
        yield
    finally:
        say(f"::{token}::", err=True)


def hook_may_block(given: str) -> bool:
    """Only if the hook's input says that the agent was not sent back just before."""
    try:
        return json.loads(given)["stop_hook_active"] is False
    except (ValueError, KeyError, TypeError):
        return False


def as_hook(receipt: Receipt, blocks: bool) -> str:
    text = "\n".join([f"Skein: {receipt.summary}", *(f"{k}: {v}" for k, v in rows(receipt))])
    if not blocks:
        return hook_message(text)
    broke = full_names(receipt.tests.broke, 20) if receipt.tests else ""
    check = receipt.check.command if receipt.check else ""
    details = [f"Tests that broke: {broke}"] if broke else [f"{k}: {v}" for k, v in rows(receipt)]
    reason = "\n".join([receipt.summary, *details, f"The check: {check}", _BACK_TO_WORK])
    return json.dumps({"decision": "block", "reason": plain(reason)})


def hook_message(text: str) -> str:
    return json.dumps({"systemMessage": plain(text)})


def _code(text: str) -> str:
    line = " ".join(plain(text).split())
    return f"{backticks(line, 1)} {line} {backticks(line, 1)}" if "`" in line else f"`{line}`"


def _annotate(level: str, message: str, **properties: object) -> None:
    def escaped(text: object, signs: str) -> str:
        return str(text).translate({ord(sign): f"%{ord(sign):02X}" for sign in signs})

    given = ",".join(name + "=" + escaped(text, "%\r\n:,") for name, text in properties.items())
    click.echo(plain(f"::{level} {given}::" + escaped(message, "%\r\n")))

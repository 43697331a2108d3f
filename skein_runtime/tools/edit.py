"""`edit`: replace a piece of a file, and keep every other byte."""

import difflib
import re
from collections import Counter
from itertools import chain, takewhile
from typing import Literal
from unicodedata import normalize

from anyio import to_thread
from attrs import frozen
from msgspec.structs import replace

from skein_core.arguments import about
from skein_core.events import Observed
from skein_runtime.tools import diffs, file_change, files, saving
from skein_runtime.tools.tool import Context, Refusal, typed_tool

MAX_SHOWN_LINES = 40
MAX_SHOWN_MATCHES = 10
MAX_COMPARED_LINES = 5000  # in the search for a line that is merely similar
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


@frozen
class Edit:
    path: str
    old: str = about("Exact text, without line numbers")
    new: str = about("Its replacement")
    all: bool = about("Replace every match", False)


def _edit(call: Edit, context: Context) -> Observed:
    saving.repair()
    result = file_change.save(
        [_plan(call, context)], context, [f"Edited {files.quoted(call.path)}."]
    )
    rows = [] if files.is_secret(call.path, context) else diffs.new_side(result.diff)
    if len(rows) > MAX_SHOWN_LINES:
        rows, hidden = rows[:MAX_SHOWN_LINES], rows[MAX_SHOWN_LINES:]
        numbers = (row.partition("\t")[0] for row in hidden if "\t" in row)
        if offset := next(numbers, None):
            hidden = [f"[More lines changed: `read` with offset={offset} shows them.]"]
            hidden += files.note_on_cuts(rows)
        rows += hidden
    return replace(result, text="\n".join([result.text, *rows]))


def _plan(call: Edit, context: Context) -> file_change.Change:
    before = files.load(files.locate(call.path, context), context.root)
    unchanged = file_change.Change(call.path, before, before, (call.old + "\n", call.new + "\n"))
    return file_change.of_text(unchanged, lambda text: _edited(call, text, context), context)


def _edited(call: Edit, before: str, context: Context) -> str:
    text = _with_lf(before)
    new = _with_lf(file_change.with_keys_restored(call.new, before, context))
    old = _with_lf(context.secrets.unmask(call.old, before))
    if not text:
        raise Refusal("The file is empty. Use `write`.")
    if not old:
        raise Refusal("`old` is empty. Give text to replace, or use `write` for a whole file.")
    if old == new:
        raise Refusal("`old` and `new` are the same, so there is nothing to change.")
    # An accented letter is one character or two, and looks the same. The file's own form is kept.
    if old not in text:
        form = next((form for form in _FORMS if normalize(form, old) in text), None)
        old, new = (normalize(form, old), normalize(form, new)) if form else (old, new)
    first = text.find(old)
    secret = files.is_secret(call.path, context)
    if first < 0:
        file_change.check_encoding(before, old.replace("\ufffd", ""), before)
        hint = "Read it again." if secret else closest_text_hint(text, old, "`old`", context)
        raise Refusal(f"`old` is not in the file. {hint}")
    if not call.all and text.find(old, first + 1) >= 0:
        places = "" if secret else _list_matches(text, old, context)
        raise Refusal(f"`old` matches more than once. Add lines around it, or set `all`.{places}")
    files.check_size(len(text) + text.count(old) * (len(new) - len(old)))
    after = _replaced(before, old, new)
    # Characters that `old` had too came from the file, whatever its encoding.
    file_change.check_encoding(before, "".join(set(new) - set(old)), after)
    return after


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _replaced(original: str, old: str, new: str) -> str:
    """Lines that stay keep their endings, and new lines take those of the lines they replace."""
    if "\r\n" not in original:
        return original.replace(old, new)
    endings = re.findall("\r?\n", original)
    head = _common_start(old, new)
    tail = _common_start(old[len(head) :][::-1], new[len(head) :][::-1])
    kept_first, kept_last = head.count("\n"), tail.count("\n")
    added = new.count("\n") - kept_first - kept_last

    pieces = _with_lf(original).split(old)
    chosen: list[str] = []
    end = 0
    for piece in pieces[:-1]:
        start = end + piece.count("\n") + kept_first
        chosen += endings[end:start]
        end = start + old.count("\n") - kept_first - kept_last
        gone = endings[start:end] or endings[start : start + 1] or endings[-1:]
        chosen += (gone + gone[-1:] * added)[:added] + endings[end : end + kept_last]
        end += kept_last
    lines = new.join(pieces).split("\n")
    return "".join(map(str.__add__, lines, chain(chosen, endings[end:], [""])))


def _common_start(one: str, other: str) -> str:
    return one[: sum(takewhile(bool, map(str.__eq__, one, other)))]


def _list_matches(text: str, old: str, context: Context) -> str:
    lines = text.split("\n")
    rows = [""]
    at = text.find(old)
    while at >= 0 and len(rows) <= MAX_SHOWN_MATCHES:
        index = text.count("\n", 0, at)
        line = files.shown_around(lines[index], at - text.rfind("\n", 0, at) - 1, context.secrets)
        rows.append(files.numbered(index + 1, line))
        at = text.find(old, at + 1)
    if at >= 0:
        rows.append("[More matches follow: `grep` finds them.]")
    return "\n".join(rows + files.note_on_cuts(rows))


def closest_text_hint(text: str, old: str, name: str, context: Context) -> str:
    """`name` is what the model knows `old` as."""
    lines, wanted = _with_lf(text).split("\n"), old.removesuffix("\n").split("\n")
    start = _likeliest_start(lines, wanted)
    if start is None:
        return "Nothing is close to it. Read the file again."
    found = lines[start : start + len(wanted)]
    rows = ["The closest text is:"]
    for number, line in enumerate(found[:MAX_SHOWN_LINES], start + 1):
        rows.append(files.numbered(number, files.shown(line, context.secrets)))
    if len(found) > MAX_SHOWN_LINES:
        rows.append(f"[It goes on: `read` with offset={start + MAX_SHOWN_LINES + 1} shows more.]")
    for number, (theirs, ours) in enumerate(zip(found, wanted, strict=False), start + 1):
        if theirs != ours and not (number == start + 1 and theirs.endswith(ours)):
            theirs, ours = (files.shown(line, context.secrets) for line in (theirs, ours))
            rows.append(f"Line {number} is {theirs!r}, but {name} has {ours!r}.")
            break
    if "\ufffd" in old:
        rows.append("\ufffd stands for a byte that is not UTF-8: keep it out of the change.")
    return "\n".join(rows + files.note_on_cuts(rows))


def _likeliest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that `wanted` holds, white space aside, votes for where `wanted` would begin."""

    def without_spaces(line: str) -> str:
        return "".join(line[: files.LINE_WIDTH].split())

    keys = [without_spaces(line) for line in lines]
    offsets = {key: offset for offset, line in enumerate(wanted) if (key := without_spaces(line))}
    if offsets and offsets.keys().isdisjoint(keys):
        longest = max(offsets, key=len)
        similar = difflib.get_close_matches(longest, keys[:MAX_COMPARED_LINES], n=1)
        offsets = dict.fromkeys(similar, offsets[longest])
    votes = Counter(index - offsets[key] for index, key in enumerate(keys) if key in offsets)
    return max(votes.most_common(1)[0][0], 0) if votes else None


EDIT = typed_tool(
    "edit",
    "Replace `old` with `new` in a file. `old` must match once, unless `all` is set.",
    "edit",
    Edit,
    lambda call, context: to_thread.run_sync(_edit, call, context),
    lambda call, context: file_change.judge(
        {call.path: "edit"}, lambda: [_plan(call, context)], context
    ),
)

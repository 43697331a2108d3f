"""Reading the changed code, to find what the probes can try."""

import stat
import subprocess
import time
from collections.abc import Callable

from anyio.to_thread import run_sync

from skein_core import events as e
from skein_core.evidence import definitions, inline
from skein_core.evidence.runs import put_back, tests_of
from skein_core.evidence.trial_files import altered
from skein_core.journal.codec import journal_path
from skein_runtime.evidence.comparison import Comparison
from skein_runtime.evidence.hunks import Hunk, hunks_between
from skein_runtime.evidence.mutations import mutations_of
from skein_runtime.evidence.source import Source
from skein_runtime.evidence.special_cases import is_special_case
from skein_runtime.history.git_store import object_name
from skein_runtime.shell.side_copy import File

SECONDS = 10  # after which no further file is read
MOST_BYTES, LONGEST_LINE = 2**20, 5_000  # of a file; some lexers take quadratic time
MOST_HUNKS, MOST_MUTATIONS, MOST_IF_DEEP = 500, 120, 5_000  # in all
TOO_LARGE, TOO_MANY = "the file is too large, or no text", "the change is too large"
SPECIAL = "this condition looks for a new test's own input"


async def inspect(comparison: Comparison, compared: e.Compared, deep: bool) -> e.Inspected:
    started, added_to_tests = time.monotonic(), []
    async for path, old, new in comparison.both_ends({c.path for c in tests_of(compared)}):
        before, after = (_tests_in(path, _content(file), compared) for file in (old, new))
        added_to_tests += definitions.added_lines(before, after)
    found = _Findings("\n".join(added_to_tests))
    async for path, old, new in comparison.both_ends(
        {c.path for c in put_back(compared, "broken")}
    ):
        if new and not stat.S_ISLNK(new.mode):
            is_late = time.monotonic() - started > SECONDS or len(found.hunks) > MOST_HUNKS
            read = found.leave_out if is_late else found.read
            await run_sync(
                read, journal_path(path), _content(old), new.content, abandon_on_cancel=True
            )
    step = -(-len(found.mutations) // (MOST_IF_DEEP if deep else MOST_MUTATIONS)) or 1
    alterations = *found.hunks, *found.mutations[::step]
    return e.Inspected(alterations, tuple(found.marks), round(time.monotonic() - started, 3))


def unread(compared: e.Compared, why: str) -> e.Inspected:
    files = (e.Lines(change.path, 1, 1) for change in put_back(compared, "broken"))
    return e.Inspected(marks=tuple(e.Mark(lines, "untried", why) for lines in files))


class _Findings:
    def __init__(self, added_to_tests: str) -> None:
        self._added_to_tests = added_to_tests
        self.hunks: list[e.Alteration] = []
        self.mutations: list[e.Alteration] = []
        self.marks: list[e.Mark] = []

    def leave_out(self, path: str, _: bytes, after: bytes, why: str = TOO_MANY) -> None:
        whole = e.Lines(path, 1, len(after.splitlines()) or 1, object_name(after))
        self.marks.append(e.Mark(whole, "untried", why))

    def read(self, path: str, before: bytes, after: bytes) -> None:
        for content in before, after:
            longest = max(map(len, content.split(b"\n")))
            if len(content) > MOST_BYTES or longest > LONGEST_LINE or b"\0" in content:
                return self.leave_out(path, before, after, TOO_LARGE)
        old, new, blob = Source(path, before), Source(path, after), object_name(after)
        try:
            hunks = list(hunks_between(old, new))
        except subprocess.TimeoutExpired:
            return self.leave_out(path, before, after)
        is_code = _test_of_code(path, before, after)
        for hunk in hunks:
            spans = new.in_bytes(new.span(hunk.new)), old.in_bytes(old.span(hunk.old))
            lines = e.Lines(path, *_shown(hunk, new), blob)
            taken_back = e.Alteration("import" if hunk.is_import else "hunk", lines, *spans)
            if is_code(taken_back):
                self.hunks.append(taken_back)
                for number in hunk.new:
                    self._read_line(e.Lines(path, number + 1, number + 1, blob), old, new, is_code)

    def _read_line(
        self, lines: e.Lines, old: Source, new: Source, is_code: Callable[[e.Alteration], bool]
    ) -> None:
        number = lines.start - 1
        whole = e.Alteration("hunk", lines, new.in_bytes(new.span(range(number, number + 1))))
        if new.line(number) and is_code(whole):
            for each in mutations_of(new, number):
                cut = new.in_bytes(each.cut)
                self.mutations.append(
                    e.Alteration("mutation", lines, cut, text=each.text, what=each.what)
                )
            if is_special_case(new, number, old.text, self._added_to_tests):
                self.marks.append(e.Mark(lines, "special", SPECIAL))


def _test_of_code(path: str, before: bytes, after: bytes) -> Callable[[e.Alteration], bool]:
    """Tells whether an alteration reaches the code, and not only the tests that stand among it."""
    final = inline.split(path, _text(after))
    if not final.tests and not inline.split(path, _text(before)).tests:
        return lambda _: True
    code = final.code.split()
    return lambda each: (
        inline.split(path, _text(altered([each], before, after))).code.split() != code
    )


def _shown(hunk: Hunk, new: Source) -> tuple[int, int]:
    """The first and the last line that hold code, counted from 1."""
    lines = [number + 1 for number in hunk.new if new.line(number)]
    following = max(min(hunk.new.start + 1, len(new.starts) - 1), 1)
    return (lines[0], lines[-1]) if lines else (following, following)


def _tests_in(path: str, content: bytes, compared: e.Compared) -> str:
    is_mixed = any(c.role == "mixed" and c.path == journal_path(path) for c in compared.changes)
    text = _text(content[:MOST_BYTES])
    return inline.split(path, text).tests if is_mixed else text


def _content(file: File | None) -> bytes:
    return file.content if file else b""


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace").replace("\r\n", "\n")

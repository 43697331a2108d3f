"""`list` and `grep`. Both take their files from `walk`, so they agree on what is ignored."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from anyio import from_thread, to_thread
from anyio.streams.buffered import BufferedByteReceiveStream
from attrs import frozen

from skein_core.analysis.text import counted
from skein_core.arguments import about
from skein_core.events import ApprovalAsked, Observed
from skein_core.rules.patterns import linear_regex
from skein_runtime import globs
from skein_runtime.shell.processes import own_environment
from skein_runtime.store.secret_files import is_secret_file
from skein_runtime.tools import files
from skein_runtime.tools.tool import Context, Refusal, typed_tool
from skein_runtime.tools.walk import left_out, walk

SEARCH_SECONDS = 20.0
MAX_ROWS = 300
MAX_COUNTED_MATCHES = 10_000
MAX_NAMES_IN_NOTE = 5
FILES_PER_PROCESS = 500  # keeps a command line within what macOS allows
LINES_PER_LOOK = 1000  # between two looks at whether the search was interrupted
NOTES_ROOM = 1000  # characters of a result left for its id and its notes

_RAW_WIDTH = 5 * files.LINE_WIDTH  # bytes enough for the characters that are shown
_RIPGREP = (
    *("--no-config", "--threads=1", "--text", "--crlf"),
    *("--null", "--line-number", "--column", "--byte-offset", "--with-filename", "--no-heading"),
    *(f"--max-columns={_RAW_WIDTH}", "--max-columns-preview"),
)


@frozen
class List:
    path: str = "."
    glob: str = about("Such as *.py or src/**/*.{c,h}", "")


@frozen
class Grep:
    pattern: str = about("Regular expression; (?i) ignores case")
    path: str = about("File or folder", ".")
    glob: str = ""


async def _list(call: List, context: Context) -> Observed:
    with anyio.move_on_after(SEARCH_SECONDS):
        folder, names, notes = await _files_for(call, context)
        listing = await to_thread.run_sync(_listing, folder, names, context)
        return Observed("\n".join([listing, *notes]))
    raise Refusal(f"The listing took over {SEARCH_SECONDS:g} s. Give a narrower `path`.")


def _listing(folder: Path, names: list[str], context: Context) -> str:
    def label(name: str) -> str:
        return files.quoted(files.relative(folder / name, context.root))

    # The files nearest the top say most about a folder that is too large to show whole.
    names = sorted(names, key=lambda name: name.count("/"))
    rows = sorted(_rows_that_fit(map(label, names), context))
    if left := names[len(rows) :]:
        counts = Counter(name.partition("/")[0] if "/" in name else "." for name in left)
        most = counts.most_common(MAX_NAMES_IN_NOTE)
        where = ", ".join(f"{count:,} in {label(name)}/" for name, count in most)
        rows.append(f"[{len(left):,} more files ({where}). Narrow `path` or `glob`.]")
    return "\n".join(rows) or "No files."


async def _grep(call: Grep, context: Context) -> Observed:
    if "\0" in call.pattern or "\n" in call.pattern:
        raise Refusal("A pattern matches within one line of text: leave out newlines and NULs.")
    with anyio.move_on_after(SEARCH_SECONDS):
        folder, names, ignored = await _files_for(call, context)
        paths, notes = await to_thread.run_sync(_searchable, call, folder, names, context)
        matches: list[str] = []
        for start in range(0, len(paths), FILES_PER_PROCESS):
            if room := MAX_COUNTED_MATCHES - len(matches):
                batch = paths[start : start + FILES_PER_PROCESS]
                matches += await _search(call.pattern, batch, room, context)
        rows = _rows_that_fit(matches, context)
        if left := len(matches) - len(rows):
            least = "At least " if len(matches) == MAX_COUNTED_MATCHES else ""
            rows.append(f"[{least}{left:,} more matches. Narrow `pattern`, `path` or `glob`.]")
        notes = files.note_on_cuts(rows) + notes + ignored
        return Observed("\n".join((rows or [f"No match in {len(paths):,} files."]) + notes))
    raise Refusal(
        f"The search took over {SEARCH_SECONDS:g} s. Simplify `pattern`, or narrow `path`."
    )


async def _files_for(call: List | Grep, context: Context) -> tuple[Path, list[str], list[str]]:
    """A folder, the sorted names under it that the call is about, and a note on ignored ones."""
    path = files.locate(call.path, context)
    if not path.exists():
        raise files.missing(path, context.root)
    if not path.is_dir():
        return path.parent, [path.name], []
    every = await walk(path, context.root)
    # A model means the glob from `path` as often as from the workspace.
    fits, prefix = globs.for_search(call.glob or "*"), files.relative(path, context.root) + "/"
    either = all if call.glob.startswith("!") else any

    def wanted(name: str) -> bool:
        return not call.glob or name.endswith("/") or either(map(fits, (name, prefix + name)))

    def choose() -> tuple[Path, list[str], list[str]]:
        ignored = [
            files.relative(path / name, context.root) + "/" * name.endswith("/")
            for name in filter(wanted, left_out(path, every))
            if not context.permissions.denials.hides("list", path / name)
        ]
        note = _note("Skipped (ignored or unreadable; give one as `path` to look in it)", ignored)
        names = sorted(filter(wanted, every))
        if context.permissions.denials.rules:
            hides = partial(context.permissions.denials.hides, type(call).__name__.lower())
            shown = [name for name in names if not hides(path / name)]
            if left := len(names) - len(shown):
                note.append(
                    f"[Skipped (a rule of the user's denies them): {counted(left, 'file')}]"
                )
            names = shown
        return path, names, note

    return await to_thread.run_sync(choose, abandon_on_cancel=True)


def _searchable(
    call: Grep, folder: Path, names: list[str], context: Context
) -> tuple[list[Path], list[str]]:
    """The text files among `names`, and notes on the others."""
    paths: list[Path] = []
    secret: list[Path] = []
    other: list[Path] = []
    is_own = context.permissions.is_own
    guarded = not is_own(folder)  # or else the call was asked about
    for path in map(folder.joinpath, names):
        from_thread.check_cancelled()
        if is_secret_file(path) or (guarded and is_own(path)):
            secret.append(path)
        else:
            (paths if _is_text(path) else other).append(path)
    notes = []
    for reason, named in [
        ("Skipped (may hold secrets)", secret),
        ("Skipped (links, or not UTF-8 text)", other),
        ("Not UTF-8, so only ASCII matches", [] if call.pattern.isascii() else _not_utf8(paths)),
    ]:
        notes += _note(reason, [files.relative(path, context.root) for path in named])
    return paths, notes


def _note(reason: str, names: list[str]) -> list[str]:
    shown = ", ".join(map(files.quoted, names[:MAX_NAMES_IN_NOTE]))
    left = len(names) - MAX_NAMES_IN_NOTE
    more = f" and {left:,} more; a narrower `path` names them" if left > 0 else ""
    return [f"[{reason}: {shown}{more}]"] if names else []


def _not_utf8(paths: list[Path]) -> list[Path]:
    found = []
    for path in paths:
        try:
            with path.open(encoding="utf-8") as file:
                while file.read(1 << 20):
                    from_thread.check_cancelled()
        except UnicodeError:
            found.append(path)
    return found


def _is_text(path: Path) -> bool:
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb", buffering=0) as file:
                return b"\0" not in file.read(files.SNIFFED_BYTES)
    return False


async def _search(pattern: str, paths: list[Path], most: int, context: Context) -> list[str]:
    if ripgrep := shutil.which("rg"):
        with suppress(Refusal):  # ripgrep lacks look-around, for example, so Python tries next
            return await _matches([ripgrep, *_RIPGREP, "-e", pattern, "--", *paths], most, context)
    elif matches := await to_thread.run_sync(linear_regex, pattern):
        return await to_thread.run_sync(_scan, matches, paths, most, context)
    program = Path(__file__).with_name("fallback_grep.py")
    # Python only warns of `[[:alpha:]]`, and would then match something else.
    python = [sys.executable, "-IS", "-Werror::FutureWarning"]
    return await _matches([*python, program, str(_RAW_WIDTH), pattern, *paths], most, context)


def _scan(
    matches: Callable[[str], bool], paths: list[Path], most: int, context: Context
) -> list[str]:
    rows: list[str] = []
    for path in paths:
        with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
            for number, line in enumerate(file, 1):
                if number % LINES_PER_LOOK == 1:
                    from_thread.check_cancelled()
                if matches(line := line.removesuffix("\n").removesuffix("\r")):
                    rows.append(_row(path, number, line, _end_of_match(matches, line), context))
                    if len(rows) == most:
                        return rows
    return rows


def _end_of_match(matches: Callable[[str], bool], line: str) -> int:
    """This engine says only whether a text matches, so it is asked for the shortest that does."""
    if len(line) <= files.LINE_WIDTH:
        return 0
    return bisect_left(range(len(line)), True, key=lambda end: matches(line[:end]))


def _row(path: Path, number: int, line: str, at: int, context: Context) -> str:
    name = files.quoted(files.relative(path, context.root))
    return f"{name}:{number}:{files.shown_around(line, at, context.secrets)}"


def _row_of_program(path: Path, match: bytes, context: Context) -> str:
    """A program prints only a line's start, so a match beyond that is read from the file."""
    *numbers, line = match.split(b":", 3)
    number, column, offset = map(int, numbers)
    skipped = max(0, column - 1 - files.MARGIN)
    if column > files.LINE_WIDTH:
        with path.open("rb") as file:
            file.seek(offset + skipped)
            line = file.readline(2 * files.MARGIN)
    at = len(files.decode(line[: column - 1 - skipped]))
    return _row(path, number, files.decode(line), at, context)


async def _matches(command: list[str | Path], most: int, context: Context) -> list[str]:
    """Runs a command that prints `path NUL number:column:offset:line` for each match."""
    rows: list[str] = []
    with tempfile.TemporaryFile() as errors:
        async with await anyio.open_process(
            command,
            stdin=subprocess.DEVNULL,
            stderr=errors,
            env=own_environment(),
        ) as process:
            assert process.stdout
            output = BufferedByteReceiveStream(process.stdout)
            with suppress(anyio.IncompleteRead):
                while len(rows) < most:
                    path = Path(os.fsdecode(await output.receive_until(b"\0", sys.maxsize)))
                    match = await output.receive_until(b"\n", sys.maxsize)
                    rows.append(_row_of_program(path, match, context))
                with suppress(ProcessLookupError):
                    process.kill()
                return rows
        errors.seek(0)
        if message := errors.read(NOTES_ROOM).decode(errors="replace").strip():
            raise Refusal(f"Search failed. Escape a literal ( [ or * with `\\`.\n{message}")
    return rows


def _rows_that_fit(rows: Iterable[str], context: Context) -> list[str]:
    room = max(context.limit - NOTES_ROOM, context.limit // 2)
    kept: list[str] = []
    for row in rows:
        room -= len(row) + 1
        if room < 0 or len(kept) == MAX_ROWS:
            break
        kept.append(row)
    return kept


def _judge(call: List | Grep, context: Context) -> ApprovalAsked | None:
    tool, path = "list" if isinstance(call, List) else "grep", files.named(call.path, context)
    if tool == "grep" and files.is_secret(call.path, context) and not path.is_dir():
        raise Refusal("Skipped, since the file may hold secrets. `read` asks the user for it.")
    return context.permissions.for_file(tool, path, writes=False)


LIST = typed_tool(
    "list", "List the files under a folder, except ignored ones.", "reading", List, _list, _judge
)
GREP = typed_tool(
    "grep", "Find matching lines in files, except ignored ones.", "reading", Grep, _grep, _judge
)

"""`list` and `grep`. Both take their files from `walk`, so they agree on what is ignored."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import anyio
from anyio import from_thread, to_thread
from anyio.streams.buffered import BufferedByteReceiveStream
from attrs import frozen

from skein_core.arguments import about
from skein_core.events import ApprovalAsked, Observed
from skein_runtime.permissions.paths import is_secret_file
from skein_runtime.shell.processes import own_environment
from skein_runtime.tools import files
from skein_runtime.tools.tool import Context, Refusal, typed_tool
from skein_runtime.tools.walk import matcher, walk

SEARCH_SECONDS = 20.0
MAX_ROWS = 300
MAX_COUNTED_MATCHES = 10_000
MAX_NAMES_IN_NOTE = 5
FILES_PER_PROCESS = 500  # keeps a command line within what macOS allows
NOTES_ROOM = 1000  # characters of a result left for its id and its notes

_RAW_WIDTH = 5 * files.LINE_WIDTH  # bytes enough for the characters that are shown
_RIPGREP = (
    *("--no-config", "--threads=1", "--text", "--crlf"),
    *("--null", "--line-number", "--with-filename", "--no-heading"),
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
        folder, names = await _files_for(call, context)
        return Observed(await to_thread.run_sync(_listing, folder, names, context))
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
    return "\n".join(rows) or "No files, other than ignored ones."


async def _grep(call: Grep, context: Context) -> Observed:
    if "\0" in call.pattern or "\n" in call.pattern:
        raise Refusal("A pattern matches within one line of text: leave out newlines and NULs.")
    with anyio.move_on_after(SEARCH_SECONDS):
        folder, names = await _files_for(call, context)
        paths, notes = await to_thread.run_sync(_searchable, folder, names, context)
        matches: list[str] = []
        for start in range(0, len(paths), FILES_PER_PROCESS):
            if room := MAX_COUNTED_MATCHES - len(matches):
                batch = paths[start : start + FILES_PER_PROCESS]
                matches += await _search(call.pattern, batch, room, context)
        rows = _rows_that_fit(matches, context)
        if left := len(matches) - len(rows):
            least = "At least " if len(matches) == MAX_COUNTED_MATCHES else ""
            rows.append(f"[{least}{left:,} more matches. Narrow `pattern`, `path` or `glob`.]")
        notes = files.note_on_cuts(rows) + notes
        return Observed("\n".join((rows or [f"No match in {len(paths):,} files."]) + notes))
    raise Refusal(
        f"The search took over {SEARCH_SECONDS:g} s. Simplify `pattern`, or narrow `path`."
    )


async def _files_for(call: List | Grep, context: Context) -> tuple[Path, list[str]]:
    """A folder, and the sorted names under it that the call is about."""
    path = files.locate(call.path, context)
    if not path.exists():
        raise files.missing(path, context.root)
    if not path.is_dir():
        return path.parent, [path.name]
    names = await walk(path, context.root)
    if call.glob:
        # A model means the glob from `path` as often as from the workspace.
        fits, prefix = matcher(call.glob), files.relative(path, context.root) + "/"
        either = all if call.glob.startswith("!") else any
        every = names
        names = await to_thread.run_sync(
            lambda: [name for name in every if either(map(fits, (name, prefix + name)))],
            abandon_on_cancel=True,
        )
    return path, sorted(names)


def _searchable(folder: Path, names: list[str], context: Context) -> tuple[list[Path], list[str]]:
    """The text files among `names`, and notes on the others."""
    paths: list[Path] = []
    secret: list[Path] = []
    other: list[Path] = []
    for path in map(folder.joinpath, names):
        from_thread.check_cancelled()
        if is_secret_file(path):
            secret.append(path)
        else:
            (paths if _is_text(path) else other).append(path)
    notes = []
    for reason, skipped in [("may hold secrets", secret), ("links, or not UTF-8 text", other)]:
        labels = [files.relative(path, context.root) for path in skipped[:MAX_NAMES_IN_NOTE]]
        left = len(skipped) - len(labels)
        more = f" and {left:,} more; a narrower `path` names them" if left else ""
        if skipped:
            notes.append(f"[Skipped ({reason}): {', '.join(map(files.quoted, labels))}{more}]")
    return paths, notes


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
    program = Path(__file__).with_name("fallback_grep.py")
    # Python only warns of `[[:alpha:]]`, and would then match something else.
    python = [sys.executable, "-IS", "-Werror::FutureWarning"]
    return await _matches([*python, program, str(_RAW_WIDTH), pattern, *paths], most, context)


async def _matches(command: list[str | Path], most: int, context: Context) -> list[str]:
    """Runs a command that prints `path NUL number:line` for each match."""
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
                    match = files.decode(await output.receive_until(b"\n", sys.maxsize))
                    number, _, line = match.partition(":")
                    name = files.quoted(files.relative(path, context.root))
                    rows.append(f"{name}:{number}:{files.shown(line, context.secrets)}")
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

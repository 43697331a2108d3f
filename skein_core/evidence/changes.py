"""What a changed file is to the check, and what it holds in each kind of trial."""

import configparser
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence import commands, conventions

# How programs, objects and archives start: ELF, Mach-O, Java and ar.
_BUILT = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n")
_RUST_TESTS = re.compile(rb"(?m)^#\[cfg\(test\)\]\s*mod \w+ \{\r?\n(?:(?!\}).*\n)*+\}.*\n?")
_DOCTEST = re.compile(r"(?m)^[ \t]*>>>.*(?:\n(?![ \t]*(?:$|\"\"\"|''')).*)*")
_RUST_DOCTEST = re.compile(r"(?m)^[ \t]*//[/!] ?```.*(?:\n[ \t]*//[/!](?! ?```).*)*+\n?.*")
_AMONG_CODE = re.compile(r"(?s)(?:#\[(?:\w+::)?test\]|import\.meta\.vitest).*")
_TURNS_TESTS_OFF = re.compile(r"(?i)skip|xfail|ignore|disabled|pending|\.only|todo|^return;?$|exit")


class Reader:
    """Sorts changed files for one check. `read` gives a file's final text, or "" for none."""

    def __init__(self, command: str, read: Callable[[str], str]) -> None:
        self._command = command
        self._scripts = commands.scripts(command, read)
        self._picked = commands.picked(command)
        self._words = {re.split("::|:", word)[0] for word in commands.words_of(command)}

    def change(self, path: str, old: bytes | None, new: bytes | None) -> e.Change | None:
        """None for what a build made: put back, it would keep the build from making it again."""
        if any(content.startswith(_BUILT) for content in (old, new) if content):
            return None
        how: Literal["added", "edited", "deleted"]
        how = "added" if old is None else "deleted" if new is None else "edited"
        change, role = e.Change(path, how), conventions.role_of(path)
        before, after = _text(old), _text(new)
        if role == "code" and path in self._scripts:
            role = "setup"
        if role != "code":
            return self._of_tests(replace(change, role=role), before, after)
        if sections := conventions.sections(path):
            same = _sections(path, before, sections) == _sections(path, after, sections)
            return change if same else replace(change, role="setup", rewritten=how != "added")
        if path.endswith(".rs") and how == "edited":
            (old_code, old_tests), (new_code, new_tests) = _split(old), _split(new)
            if old_tests != new_tests:
                only_tests = old_code.split() == new_code.split()
                change = replace(change, role="test" if only_tests else "mixed")
                change = self._of_tests(change, _text(old_tests), _text(new_tests))
            change = replace(change, inline="same" if new_tests else "none")
            before, after = _text(old_code), _text(new_code)
        return self._with_inline_tests(change, before, after)

    def _of_tests(self, change: e.Change, before: str, after: str) -> e.Change:
        named = any(name in after and name not in before for name in self._picked)
        if change.how == "added":
            stem = change.path.rpartition(".")[0]
            names = (change.path, stem.replace("/", "."), stem.rpartition("/")[2])
            given = (word.removeprefix("./") for word in self._words)
            by_name = any(word in names or word.startswith(f"{names[1]}.") for word in given)
            named = change.path in self._scripts or by_name or named
            # A new file that takes the place of the runner, as `pytest.py` does, is no new test.
            return replace(change, named=named and not self._is_runner(change.path))
        return replace(change, rewritten=_rewritten(before, after), named=named)

    def _is_runner(self, path: str) -> bool:
        return re.split("[./]", path)[0] in ("pytest", "unittest", "doctest", "GNUmakefile")

    def _with_inline_tests(self, change: e.Change, before: str, after: str) -> e.Change:
        if change.path.endswith(".rs"):
            patterns = [_RUST_DOCTEST, _AMONG_CODE]
        elif change.path.endswith((".js", ".mjs", ".jsx", ".ts", ".tsx")):
            patterns = [_AMONG_CODE]
        elif change.path.endswith(".py") or "doctest" in self._command:
            patterns = [_DOCTEST]
        else:
            return change
        old, new = ("\n".join(m for p in patterns for m in p.findall(t)) for t in (before, after))
        if old == new:
            return replace(change, inline="same") if new else change
        rewritten = change.rewritten or bool(old and _rewritten(old, new))
        change = replace(change, inline="changed", rewritten=rewritten)
        code = (reduce(lambda rest, p: p.sub("", rest), patterns, t) for t in (before, after))
        if change.how == "edited" and next(code).split() == next(code).split():
            return replace(change, role="test")
        return change


def content_for(change: e.Change, files: e.TrialFiles, old: bytes, new: bytes) -> bytes:
    """For a file that is there at the start and at the end, and which the trial puts back."""
    if change.role != "mixed" or files == "start":
        return old
    code, tests = (old, new) if files == "old_code" else (new, old)
    return _split(code)[0] + b"\n" + _split(tests)[1]


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _split(rust: bytes | None) -> tuple[bytes, bytes]:
    """The code of a Rust file, and its modules of tests."""
    return _RUST_TESTS.sub(b"", rust or b""), b"".join(_RUST_TESTS.findall(rust or b""))


def _rewritten(before: str, after: str) -> bool:
    """Whether lines are gone, or have come that may turn a test off."""
    old, new = (Counter(filter(None, map(str.strip, t.split("\n")))) for t in (before, after))
    return bool(old - new) or any(map(_TURNS_TESTS_OFF.search, new - old))


def _sections(path: str, text: str, names: list[str]) -> object:
    try:
        if path.endswith(".cfg"):
            parser = configparser.RawConfigParser()
            parser.read_string(text)
            return [parser.items(name) if name in parser else None for name in names]
        whole = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
        return [reduce(_within, name.split("."), whole) for name in names]
    except (ValueError, RecursionError, configparser.Error):
        return text


def _within(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None

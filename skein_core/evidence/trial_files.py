"""The role of each changed file, such as test or code, and its content in each kind of trial."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection
from functools import reduce
from typing import Any, Literal

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence import commands, conventions, definitions, inline, loading, makefiles

# How programs, objects and archives start: ELF, Mach-O, Java and ar.
_BUILT = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n")
_PROSE = (".md", ".rst", ".txt")
_HOOK = re.compile(r"def pytest_|collect_ignore|autouse|pytest_plugins|func (?:init|TestMain)\(")
_ASSIGNS_TO = re.compile(r"setattr\((\w+)|(\w+)[.\[][^=(]*=[^=]")


def is_compiled(content: bytes) -> bool:
    return content.startswith(_BUILT)


class Reader:
    """Sorts changed files for one check. `read` gives a file's final text, or "" for none."""

    def __init__(self, command: str, read: Callable[[str], str]) -> None:
        reach = commands.Reach(command, read)
        self._read, self._doctests, self._mentioned = read, reach.doctests, reach.mentioned
        # In lower case, as a file system may take `./Test.sh` for `./test.sh`.
        self._needed = {path.lower() for path in reach.needed}
        self._reached = self._needed | {path.lower() for path in reach.optional}
        self._picked = commands.picked(command)
        words = commands.words_of(command)
        self._words = {*words, *(word.partition(":")[0].removeprefix("./") for word in words)}

    def had_tests(self, starting: Collection[str]) -> bool:
        """Whether there may have been tests among these paths."""
        return any(
            conventions.role_of(path) == "test"
            or path.endswith(".rs")
            or (path in self._mentioned and inline.split(path, self._read(path)).tests)
            for path in starting
        )

    def change(self, path: str, old: bytes | None, new: bytes | None) -> e.Change | None:
        """None for a build's output, since restoring that would keep the build from remaking it."""
        if all(is_compiled(content) for content in (old, new) if content is not None):
            return None
        how: Literal["added", "edited", "deleted"]
        how = "added" if old is None else "deleted" if new is None else "edited"
        before, after = _text(old), _text(new)
        change = e.Change(path, how, self._role(path, before, after))
        if change.role != "code":
            return self._of_tests(change, before, after)
        if conventions.sections(path):
            return self._of_settings(change, before, after)
        return self._of_code(change, inline.split(path, before), inline.split(path, after))

    def _role(self, path: str, before: str, after: str) -> Literal["code", "test", "setup"]:
        if (role := conventions.role_of(path)) != "code":
            return role
        if any(conventions.is_marked(path, text) for text in (before, after)):
            return "test"
        if path.lower() in self._reached:
            return "setup"
        if path.lower().endswith(_PROSE):
            crate = self._read(posixpath.join(posixpath.dirname(path), "src/lib.rs"))
            if f'include_str!("../{posixpath.basename(path)}")' in crate:
                return "test" if before.split("```")[1::2] != after.split("```")[1::2] else "code"
            if self._doctests and inline.examples(before) != inline.examples(after):
                return "test"
        return "code"

    def _of_tests(self, change: e.Change, before: str, after: str) -> e.Change:
        tests = definitions.compare(before, after)
        is_gone = change.how == "deleted" and "test" in posixpath.basename(change.path).lower()
        change = replace(
            change,
            rewritten=change.how != "added" and tests.rewritten,
            titles=tests.titles,
            old_titles=tests.old_titles,
            reworked=tests.reworked,
            dropped=tests.dropped or ((change.path,) if is_gone and not tests.old_titles else ()),
            reached=self._is_reached(change.path),
        )
        change = replace(change, affects_others=_affects_others(change, before, after))
        picks_new = any(name in after and name not in before for name in self._picked)
        named = picks_new and change.role != "setup"
        if change.how == "added":
            stem = change.path.rpartition(".")[0]
            names = (change.path, stem.replace("/", "."), stem.rpartition("/")[2])
            given = any(word in names or word.startswith(f"{names[1]}.") for word in self._words)
            path, given = change.path.lower(), given or change.path in self._mentioned
            named |= path in self._needed if path in self._reached else given
        elif change.role == "setup" and _is_makefile(change.path):
            rest = makefiles.without_new_targets(before, after, self._words)
            if rest != after:
                old, new = (re.sub(r"(?m)^\.PHONY.*", "", text).split() for text in (before, rest))
                return replace(change, named=True, rewritten=old != new, affects_others=old != new)
        return replace(change, named=named)

    def _is_reached(self, path: str) -> bool:
        as_module = path.rpartition(".")[0].replace("/", ".")
        return bool({path, as_module} & self._mentioned) or path.lower() in self._needed

    def _of_settings(self, change: e.Change, before: str, after: str) -> e.Change:
        """A file of which only some sections say how tests run."""
        old, new = (_sections(change.path, text) for text in (before, after))
        if old == new:
            return change
        known, scripts = old.get("scripts") or {}, new.get("scripts")
        named = False
        if isinstance(known, dict) and isinstance(scripts, dict):
            rest = {k: v for k, v in scripts.items() if k in known or k not in self._words}
            old["scripts"], new["scripts"], named = known, rest, rest != scripts
        rewritten = change.how != "added" and old != new
        return replace(
            change, role="setup", rewritten=rewritten, named=named, affects_others=old != new
        )

    def _of_code(self, change: e.Change, old: inline.Parts, new: inline.Parts) -> e.Change:
        if old.tests.split() != new.tests.split():
            only_tests = _lines(old.code) == _lines(new.code)
            change = replace(change, role="test" if only_tests else "mixed")
            change = self._of_tests(change, old.tests, new.tests)
        if old.entangled != new.entangled:
            rewritten = definitions.compare(old.entangled, new.entangled).rewritten
            rewritten &= bool(old.entangled)
            return replace(change, inline="changed", rewritten=change.rewritten or rewritten)
        return replace(change, inline="same") if new.tests or new.entangled else change


def content_for(
    change: e.Change,
    compared: e.Compared,
    files: e.TrialFiles,
    old: bytes | None,
    new: bytes | None,
) -> bytes | None:
    """The content that a trial gives to a file it restores. None if the file is to be absent."""
    if files == "broken":
        return loading.broken(change.path, new or b"")
    is_rust = change.path.endswith(".rs")
    if files == "start" or not (change.role == "mixed" or (is_rust and change.role == "code")):
        return old
    code, tests = (old, new) if files == "old_code" else (new, old)
    text, added = _text(code), ""
    if change.role == "mixed":
        parts = inline.split(change.path, _text(tests))
        text, added = inline.split(change.path, text).code, parts.imports + parts.tests
    if is_rust and files == "old_code":
        modules = {m for m in _new_modules(compared) if f"mod {m};" not in text + added}
        added += inline.declarations(_text(new), modules)
    if change.role == "code" and not added:
        return old
    return f"{text}\n{added}".encode(errors="surrogateescape")


def altered(own: list[e.Alteration], old: bytes | None, new: bytes | None) -> bytes | None:
    """What a file holds with these alterations, none of which overlap. None for no file."""
    content = new or b""
    for each in sorted(own, key=lambda each: each.cut, reverse=True):
        if each.kind == "break":
            return loading.broken(each.lines.path, content)
        instead = (old or b"")[slice(*each.old)] + each.text.encode()
        content = content[: each.cut[0]] + instead + content[each.cut[1] :]
    return None if old is None and not content else content


def _new_modules(compared: e.Compared) -> set[str]:
    """The names that lead to new Rust files with tests."""
    added = (each for each in compared.changes if each.how == "added" and each.role != "code")
    paths = (each.path.removesuffix(".rs") for each in added if each.path.endswith(".rs"))
    return {name for path in paths for name in path.split("/")}


def _is_makefile(path: str) -> bool:
    return path.lower().endswith(("makefile", ".mk"))


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="surrogateescape").replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _affects_others(change: e.Change, before: str, after: str) -> bool:
    """Whether the whole check has to run with the starting tests, to show what this hides."""
    if change.role == "setup" and posixpath.basename(change.path) != "conftest.py":
        return True
    if change.rewritten and not change.old_titles:  # a fixture, a snapshot or a helper
        return True
    added = definitions.added_lines(before, after)
    imported = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^.*(?:import|require).*", after))))
    patched = (found[1] or found[2] for found in map(_ASSIGNS_TO.match, added) if found)
    return any(map(_HOOK.search, added)) or not imported.isdisjoint(patched)


def _sections(path: str, text: str) -> dict[str, Any]:
    names, suffix = conventions.sections(path), path.rpartition(".")[2].lower()
    try:
        if suffix == "cfg":
            parser = configparser.RawConfigParser()
            parser.read_string(text)
            return {name: parser.items(name) if name in parser else None for name in names}
        whole = json.loads(text or "{}") if suffix == "json" else tomllib.loads(text)
        return {name: reduce(_within, name.split("."), whole) for name in names}
    except (ValueError, RecursionError, configparser.Error):
        return {"unreadable": text}


def _within(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None

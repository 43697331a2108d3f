"""Reading `config.toml`. Any fault in it is an error, since a rule must not be lost in silence."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from skein_runtime.errors import SkeinError
from skein_runtime.evidence.protection import Protection
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.permissions.rules import parse_rule
from skein_runtime.project.parts import AfterEdit, Part
from skein_runtime.workspace import check_rule_names


class _AfterEdit(Struct):
    files: str | list[str]
    run: str
    timeout: Annotated[float, Meta(gt=0)] = 60


class _Config(Struct):
    check: str = ""
    report: str = ""
    allow_old_failures: bool | None = None
    protect: list[str] = []
    deny: list[str] = []
    allow: list[str] = []
    after_edit: list[_AfterEdit] = []


def parse(text: str, path: Path, base: Path, own: bool) -> Part:
    try:
        document = _known_keys(tomllib.loads(text), _Config)
        if isinstance(tables := document.get("after_edit"), dict):
            raise ValueError("write [[after_edit]], with two pairs of brackets")
        if isinstance(tables, list):
            document["after_edit"] = [
                _known_keys(each, _AfterEdit) if isinstance(each, dict) else each for each in tables
            ]
        return _part(msgspec.convert(document, _Config), path, base, own)
    except (ValueError, RecursionError, msgspec.ValidationError, SkeinError) as error:
        cause = str(error).replace(" - at `$.", " at `").rstrip(".")
        raise SkeinError(f"Cannot use {path}: {cause}.") from None


def _known_keys(table: Mapping[str, object], kind: type[Struct]) -> dict[str, object]:
    """With its keys in lower case."""
    known, found = kind.__struct_fields__, {}
    for typed, value in table.items():
        if (key := typed.lower().replace("-", "_")) in found:
            raise ValueError(f"the key `{key}` is given twice")
        if kind is _AfterEdit and key in _Config.__struct_fields__:
            raise ValueError(f"the key `{typed}` has to stand above the first [[after_edit]]")
        if key not in known:
            near = get_close_matches(key, known, 1)
            cure = f"Did you mean `{near[0]}`" if near else f"The keys are {', '.join(known)}"
            raise ValueError(f"there is no key `{typed}`. {cure}")
        found[key] = value
    return found


def _part(config: _Config, path: Path, base: Path, own: bool) -> Part:
    for key, rules in (("deny", config.deny), ("allow", config.allow)):
        for rule in rules:
            parse_rule(rule, f" in `{key}`")
        check_rule_names(rules)
    after_edit = []
    for each in config.after_edit:
        files = [each.files] if isinstance(each.files, str) else each.files
        if not (each.run.strip() and files and all(map(str.strip, files))):
            raise ValueError("`files` and `run` of an [[after_edit]] must not be empty")
        after_edit.append(AfterEdit(tuple(files), each.run.strip(), each.timeout))
    return Part(
        path,
        base,
        own,
        Protection(base, config.protect).globs,
        tuple(DenyRule.parse(rule, base) for rule in config.deny),
        check=config.check.strip() or None,
        report=config.report.strip(),
        allow_old_failures=config.allow_old_failures,
        allow=tuple(config.allow),
        after_edit=tuple(after_edit),
    )

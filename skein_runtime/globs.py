"""Globs for paths. Deny rules, `protect` and a project's `files` read them as `.gitignore` does.

There are two exceptions. Searches use `for_search`. An allow rule is matched as text, like a
rule for a command, so that its `*` crosses folders: stored approvals rely on that.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import product
from pathlib import PurePath
from typing import TYPE_CHECKING

from skein_runtime.errors import Refusal

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_GLOB_FORMS = 256  # alternatives that the braces of one glob may expand to


def parse(globs: Iterable[str]) -> "GitIgnoreSpec":
    """Raises `ValueError` for a malformed glob."""
    from pathspec import GitIgnoreSpec  # slow to import, and most launches have no glob

    return GitIgnoreSpec.from_lines(globs)


def escape(path: PurePath) -> str:
    return re.sub(r"[*?[\]\\]", r"\\\g<0>", str(path))


def from_parent(glob: str, folder: PurePath) -> str:
    """Rewrite a glob of the relative `folder`, so that it fits the same files from above."""
    if glob.startswith("!"):
        return f"!{from_parent(glob[1:], folder)}"
    any_depth = "**/" if _holds_at_any_depth(glob) else ""
    return f"/{escape(folder)}/{any_depth}{glob.lstrip('/')}"


def from_subfolder(glob: str, folders: tuple[str, ...]) -> Iterator[str]:
    """Globs that fit the same files, counted from the subfolder whose path is `folders`."""
    first, _, rest = glob.lstrip("/").partition("/")
    if not folders:
        yield glob
    elif glob.startswith("!"):
        yield from (f"!{form}" for form in from_subfolder(glob[1:], folders))
    elif _holds_at_any_depth(glob):
        yield "*" if any(_fits_folder(first, name) for name in folders) else glob
    elif first == "**":
        yield glob
        for depth in range(len(folders)):
            yield from from_subfolder(f"/{rest}", folders[depth:])
    elif _fits_folder(first, folders[0]):
        yield from from_subfolder(f"/{rest}", folders[1:]) if rest else ["*"]


def _holds_at_any_depth(glob: str) -> bool:
    return "/" not in glob.rstrip("/")


def _fits_folder(glob: str, name: str) -> bool:
    return bool(glob) and parse([f"/{glob}/"]).match_file(f"{name}/")


def for_search(glob: str) -> Callable[[str], bool]:
    """A test of file paths for `*.py` (at any depth), `src/*.py`, `src/**/*.{c,h}` or `!*.md`.

    Unlike a glob of `.gitignore`, it has braces, and fits only the file's own path: `src/*` leaves
    out `src/a/b`. It is matched by fnmatch, since a model's glob could make pathspec backtrack.
    """
    if glob.startswith("!"):
        excluded = for_search(glob.lstrip("!"))
        return lambda name: not excluded(name)
    if glob.endswith("/"):
        glob += "**"
    if "/" not in glob:
        forms = _expand_braces(glob)
        return lambda name: any(fnmatchcase(name.rpartition("/")[2], form) for form in forms)
    forms = _expand_braces(glob.removeprefix("./").replace("**/", "{**/,}"))
    # To fnmatch a `*` crosses folders, so the depth is compared as well.
    return lambda name: any(
        fnmatchcase(name, form) and ("**" in form or form.count("/") == name.count("/"))
        for form in forms
    )


def _expand_braces(glob: str) -> list[str]:
    parts = re.split(r"\{([^{}]*,[^{}]*)\}", glob)
    choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    if math.prod(map(len, choices)) > MAX_GLOB_FORMS:
        raise Refusal(f"The glob has over {MAX_GLOB_FORMS} alternatives. Give a simpler one.")
    forms = ["".join(form) for form in product(*choices)]
    # Brackets are as often part of a name, as in `app/[id]/*.tsx`.
    return forms + [form.replace("[", "[[]") for form in forms if "[" in form]

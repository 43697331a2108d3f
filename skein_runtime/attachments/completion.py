"""Completing `@`: the files and folders that fit a few typed letters, the best first."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from anyio import to_thread

from skein_runtime.attachments.mentions import LINES, MAX_PATH, written
from skein_runtime.tools.tool import Refusal
from skein_runtime.tools.walk import walk

MAX_OFFERS = 50
MAX_RANKED = 500  # of the names that only hold the letters in order, the shortest are compared
MAX_LISTED = 20_000  # names looked at in a folder that is not in the index
_BEING_TYPED = re.compile(r'(?<![^\s(])@(?:"[^"]*|[^\s"]\S*|)\Z')


def being_typed(before_cursor: str) -> str:
    """The mention that ends at the cursor, or nothing."""
    found = _BEING_TYPED.search(before_cursor, max(0, len(before_cursor) - MAX_PATH))
    return found[0] if found else ""


def opened(offer: str) -> str | None:
    """For a folder, its mention left open so that a name in it can follow."""
    name = offer.removesuffix('"') if offer.startswith('@"') else offer
    return name if name.endswith("/") else None


class PathIndex:
    """The workspace's files that git does not ignore, and their folders."""

    def __init__(self, root: Path, files: Iterable[str] = ()) -> None:
        self._root = root
        names = {name for name in files if name.isprintable() or _only_spaces_are_odd(name)}
        for name in list(names):
            while (name := name.rpartition("/")[0]) and f"{name}/" not in names:
                names.add(f"{name}/")
        self._spellings: dict[str, list[str]] = {}  # by the name in lower case, shortest first
        for name in sorted(sorted(names), key=len):
            self._spellings.setdefault(name.lower(), []).append(name)
        self._narrowed = "", list(self._spellings)  # some letters, and the names that hold them

    @classmethod
    async def of(cls, root: Path) -> "PathIndex":
        with suppress(Refusal, OSError):
            return await to_thread.run_sync(cls, root, await walk(root, root))
        return cls(root)

    def offers(self, mention: str) -> list[str]:
        """Whole mentions for one that is begun. A range that it has is kept."""
        typed, lines = mention[1:].removeprefix('"'), ""
        if ranged := re.fullmatch(f"(.+?)({LINES}-?|:)", typed):
            typed, lines = ranged[1], ranged[2]
        is_outside = typed.startswith(("/", "~", "../"))
        names = [] if is_outside else self._fitting(typed.removeprefix("./").lower())
        listed = self._listed(typed) if "/" in typed or not (typed and names) else []
        if typed and os.path.isfile(self._root / os.path.expanduser(typed)):
            listed.insert(0, typed)  # even an ignored one, or Enter would replace it
        best = list(dict.fromkeys([*listed, *names]))[:MAX_OFFERS]
        return [written(name) + lines for name in best if not (lines and name.endswith("/"))]

    def _fitting(self, wanted: str) -> list[str]:
        before, names = self._narrowed
        names = names if wanted.startswith(before) else list(self._spellings)
        whole = [name for name in names if wanted in name]
        # The letters lie in the last part of the path, and best of all at its start.
        in_last_part = re.compile(rf"{re.escape(wanted)}[^/]*+/?\Z").search
        at_start = f"/{wanted}"
        starts = [name for name in whole if at_start in name or name.startswith(wanted)]
        best: dict[str, None] = {}
        for tier in (filter(in_last_part, starts), filter(in_last_part, whole), whole):
            best |= dict.fromkeys(islice(tier, MAX_OFFERS if len(best) < MAX_OFFERS else 0))
        if len(best) < MAX_OFFERS:
            in_order = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, wanted)))
            names = list(filter(in_order.match, names))
            self._narrowed = wanted, names  # which is all that a further letter has to search
            best |= dict.fromkeys(sorted(names[:MAX_RANKED], key=lambda name: _jumps(wanted, name)))
        return [name for lower in islice(best, MAX_OFFERS) for name in self._spellings[lower]]

    def _listed(self, typed: str) -> list[str]:
        """What the typed folder holds on disk, so that ignored and outside paths complete too."""
        folder, slash, start = typed.rpartition("/")
        folder += slash
        with (
            suppress(OSError, ValueError),
            os.scandir(self._root / os.path.expanduser(folder)) as entries,
        ):
            names = [
                folder + entry.name + "/" * os.path.isdir(entry)
                for entry in islice(entries, MAX_LISTED)
                if entry.name.lower().startswith(start.lower())
                and (start or not entry.name.startswith("."))
                and _only_spaces_are_odd(entry.name)
            ]
            names.sort(key=lambda name: name.lower().rstrip("/"))
            return [folder, *names] if folder and not start else names
        return []


def _only_spaces_are_odd(name: str) -> bool:
    """Whether the name can be typed. macOS puts a narrow space into those of screenshots."""
    return name.replace("\u202f", " ").replace("\xa0", " ").isprintable()


def _jumps(wanted: str, name: str) -> int:
    """How scattered the letters are. A run of them costs 1 at a word's start, and 3 elsewhere."""

    def cost(places: list[int]) -> int:
        runs = (at for before, at in zip([-2, *places], places, strict=False) if at != before + 1)
        return sum(3 if at and name[at - 1].isalnum() else 1 for at in runs)

    early, late = [-1], [len(name)]
    for letter, from_the_end in zip(wanted, reversed(wanted), strict=True):
        early.append(name.find(letter, early[-1] + 1))
        late.append(name.rfind(from_the_end, 0, late[-1]))
    early, late = early[1:], late[:0:-1]
    # The first letters tend to be meant for the folders, and the rest for the file.
    return min(cost(early[:split] + late[split:]) for split in {0, 1, 2, 3, len(wanted)})

"""Putting files of instructions together: nothing twice, and within the room that there is."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from attrs import frozen

from skein_runtime.extensions.imports import FENCED

READ_ON = "[The file is cut here. For the rest, `read` {name} with offset={line}.]"
_HEADING = re.compile(rf"{FENCED}|(?P<heading>^#{{1,6}} )", re.MULTILINE | re.DOTALL)


@frozen
class InstructionFile:
    path: Path
    name: str  # as the model is told it
    text: str
    is_rule: bool  # it lies in a folder of rules, or a rule imports it

    @property
    def heading(self) -> str:
        return f"\n\nInstructions from {self.name}:\n"

    @cached_property
    def sections(self) -> frozenset[str]:
        return frozenset(map(str.strip, _sections(self.text)))


def _sections(text: str) -> list[str]:
    """The parts of a Markdown text, each from one heading to the next."""
    starts = [0, *(found.start() for found in _HEADING.finditer(text) if found["heading"])]
    return [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def without_repeats(text: str, earlier: Sequence[InstructionFile]) -> str:
    """Of a text that is mostly a copy of earlier files, only what it adds."""
    for file in earlier:
        text = text.removeprefix(f"{file.text}\n\n")
    given = {section for file in earlier for section in file.sections}
    added = "".join(section for section in _sections(text) if section.strip() not in given)
    return added.rstrip() if 2 * len(added) < len(text) else text


def fitted(
    files: Sequence[InstructionFile], room: int, most_each: int, warn: Callable[[str], None]
) -> Iterator[tuple[InstructionFile, str]]:
    """Each file with the text of it that fits. With their headings, they take at most `room`."""
    sizes = {file: len(file.heading) + min(len(file.text), most_each) for file in files}
    # The rules have one share between them, or many of them would crowd out an AGENTS.md.
    groups = [[file for file in files if file.is_rule == is_rule] for is_rule in (False, True)]
    rooms = _shares([sum(sizes[file] for file in group) for group in groups], room)
    shares: dict[InstructionFile, int] = {}
    for group, its_room in zip(groups, rooms, strict=True):
        shares.update(zip(group, _shares([sizes[file] for file in group], its_room), strict=True))
    for file in files:
        if (share := shares[file] - len(file.heading)) >= len(file.text):
            yield file, file.text.strip()
        elif start := _start(file, share):
            warn(
                f"{file.path} is too long to give whole. The model gets its start, and is told "
                "where to read on."
            )
            yield file, start
        else:
            warn(f"Skipped: the other instructions leave no room for {file.path}.")


def _shares(sizes: Sequence[int], room: int) -> list[int]:
    """Equal shares of the room. What the small ones do not need goes to the large ones."""
    shares = [0] * len(sizes)
    for served, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], room // (len(sizes) - served))
        room -= shares[index]
    return shares


def _start(file: InstructionFile, most: int) -> str:
    """The first lines and a note, in `most` characters. Empty if not even the note fits."""
    most -= len(READ_ON.format(name=file.name, line=len(file.text))) + 1
    if most < 0:
        return ""
    start = file.text[:most]
    end = start.rfind("\n") + 1
    if end < most // 2:  # a long line is cut between words, as half a key would not be masked
        end = max(end, start.rfind(" "))
    note = READ_ON.format(name=file.name, line=start.count("\n", 0, end) + 1)
    return f"{start[:end].rstrip()}\n{note}".lstrip()

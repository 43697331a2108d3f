"""What a paste puts into a draft: a label for a long text, and a mention for an image's path."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from skein_core.analysis.text import counted
from skein_runtime.attachments.mentions import MAX_PATH, without_scheme, written

MOST_LINES = 5  # of a paste that is shown as it is
MOST_CHARACTERS = 1_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_LABEL = re.compile(r"\[Paste \d+: [\d,]+ (?:line|character)s\]")


class Pastes:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._texts: dict[str, str] = {}  # by label

    def take(self, before: str, text: str) -> tuple[int, str]:
        """How many characters of the draft `before` the cursor to replace, and with what."""
        if _is_command(before + text):
            return 0, text
        if dropped := self._dropped(text.strip()):
            if before.endswith("@"):
                return 1, dropped
            if not before or before[-1].isspace() or before[-1] == "(":
                return 0, dropped
            if text.lstrip("'\" ").startswith(("/", "file:")) and before[-1] not in "'\"`=":
                return 0, f" {dropped}"
        if not _folds(text):
            return 0, text
        label = self._label(text)
        return (len(label), text) if before.endswith(label) else (0, label)

    def unfold(self, draft: str) -> str:
        return _LABEL.sub(lambda label: self._texts.get(label[0], label[0]), draft)

    def refold(self, line: str) -> str:
        """For a line that returns to the input: the pastes in it are folded again."""
        if _is_command(line):
            return line
        for text in sorted(self._texts.values(), key=len, reverse=True):
            for form in (text, text.lstrip(), text.rstrip(), text.strip()):  # sending strips a line
                if _folds(form) and form in line:
                    line = line.replace(form, self._label(form))
                    break
        if line.count("\n") > 20 * MOST_LINES or len(line) > 20 * MOST_CHARACTERS:
            line = self.unfold(line)  # from an earlier session, whose pastes are not known
            cut = line[:80].partition("\n")[0].rfind(" ") + 1  # its first words stay in sight
            return line[:cut] + self._label(line[cut:])
        return line

    def labels(self, draft: str) -> list[tuple[int, int]]:
        """Where each label starts and ends."""
        found = _LABEL.finditer(draft) if self._texts else ()
        return [label.span() for label in found if label[0] in self._texts]

    def around(self, draft: str, at: int) -> tuple[int, int]:
        """The label that this place is inside of, or else the place itself."""
        return next((span for span in self.labels(draft) if span[0] < at < span[1]), (at, at))

    def _label(self, text: str) -> str:
        for label, known in self._texts.items():
            if known == text:
                return label
        lines = len(text.strip().split("\n"))
        size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
        label = f"[Paste {len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def _dropped(self, text: str) -> str | None:
        """If the text is nothing but the paths of files, with an image among them, its mentions."""
        if len(text) > 5 * MAX_PATH or not any(end in text.lower() for end in IMAGE_SUFFIXES):
            return None
        # Terminals give a dropped path as it is, quoted, escaped, or as a file:// address.
        readings = [[text], [line.strip() for line in text.split("\n") if line.strip()]]
        with suppress(ValueError):
            readings.append(shlex.split(text))
        for words in readings:
            names = [without_scheme(word) for word in words]
            images = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
            if images and all(os.path.isfile(self._root / os.path.expanduser(n)) for n in names):
                return "".join(f"{written(n) if n in images else shlex.quote(n)} " for n in names)
        return None


def _is_command(line: str) -> bool:
    """A command is seen whole before it runs, and takes its paths as they are."""
    return line.lstrip().lower().startswith(("!", "/check "))


def _folds(text: str) -> bool:
    is_long = text.strip().count("\n") >= MOST_LINES or len(text) > MOST_CHARACTERS
    return is_long and not _is_command(text)

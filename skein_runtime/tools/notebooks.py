"""A Jupyter notebook as plain text, with a heading line for each cell, and back.

What a change does not touch keeps its bytes: outputs, metadata, and the JSON's own layout.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from skein_runtime.errors import Refusal
from skein_runtime.shell.output import plain
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools import files

OUTPUT_LINES = 10  # that are shown of each output, half from either end
HOW_TO_EDIT = (
    "[A notebook: change its lines as they are shown here. Rows with | are outputs, which stay as "
    "they are until it is run again. To add a cell, add a line `{0} cell: code` or "
    "`{0} cell: markdown`. To remove one, remove its heading and its lines.]"
)
_GAP = re.compile(r"[\s,:]*")

_Span = tuple[Any, int, int]  # a JSON value, and where it stands


@frozen
class Notebook:
    raw: str
    cells: list[dict[str, Any]]
    marker: str  # starts a heading, and no line of a cell
    has_ids: bool

    @classmethod
    def parse(cls, path: Path, raw: str) -> "Notebook | None":
        """None for any other file, and for a broken notebook, which is mended as text."""
        if not files.is_notebook(path):
            return None
        try:
            document = json.loads(raw.removeprefix("\ufeff"))
            cells, marker = document["cells"], "# %%"
            sources = "\n".join(f"{cell['cell_type']}\n{_joined(cell['source'])}" for cell in cells)
            files.encode(sources)
            has_ids = document.get("nbformat_minor", 0) >= 5
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        while f"\n{marker} cell" in sources:
            marker += "%"
        return cls(raw, cells, marker, has_ids) if cells else None

    @property
    def text(self) -> str:
        return "".join(
            f"{self.marker} cell {number}: {cell['cell_type']}\n{_joined(cell['source'])}\n"
            for number, cell in enumerate(self.cells, 1)
        )

    def outputs(self, secrets: Secrets) -> dict[int, list[str]]:
        """Rows for the model, by the line of `text` that they follow."""
        found, line = {}, 0
        for cell in self.cells:
            line += _joined(cell["source"]).count("\n") + 2
            texts = map(_output_text, cell.get("outputs") or ())
            rows = [row for text in texts for row in _shortened(secrets.mask(text).splitlines())]
            shown = _shortened(rows, 3 * OUTPUT_LINES)
            found[line] = [f"| {files.shown(plain(row), secrets)}" for row in shown]
        return found

    def with_text(self, text: str) -> str:
        """The file whose `text` this is."""
        heading = rf"(?m)^{self.marker} cell(?: (\d+))?: (\w+)\r?\n"
        first, *parts = re.split(heading, text if text.endswith("\n") else f"{text}\n")
        if first.strip() or re.search(rf"(?m)^{self.marker} cell", "".join(parts[2::3])):
            raise Refusal(f"A cell's heading is wrong. {HOW_TO_EDIT.format(self.marker)}")
        _, start, end = _member(self.raw, self.raw.index("{"), "cells")
        spans = [*_values(self.raw, start)]
        wanted = [
            (number, kind, source.removesuffix("\n"))
            for number, kind, source in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        ]
        cells = [
            self._changed(old, source) if old else self._new(kind, source)
            for old, (_, kind, source) in zip(_origins(wanted, spans), wanted, strict=True)
        ]
        return self.raw[:start] + _array_like(self.raw, start, end, cells) + self.raw[end:]

    def _changed(self, cell: _Span, source: str) -> str:
        raw = self.raw
        old, start, end = _member(raw, cell[1], "source")
        if source == _joined(old):
            return raw[cell[1] : cell[2]]
        if isinstance(old, str):
            value = self._dumped(source)
        else:
            known = {line: raw[at:to] for line, at, to in _values(raw, start)}
            lines = [known.get(line) or self._dumped(line) for line in _lines(source)]
            value = _array_like(raw, start, end, lines)
        return raw[cell[1] : start] + value + raw[end : cell[2]]

    def _new(self, kind: str, source: str) -> str:
        if kind not in ("code", "markdown", "raw"):
            raise Refusal(f"A cell is code, markdown or raw, and not {kind}.")
        cell: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": _lines(source)}
        if kind == "code":
            cell |= {"execution_count": None, "outputs": []}
        if self.has_ids:
            cell["id"] = os.urandom(4).hex()
        if not (layout := re.match(r'\ufeff?\s*\{(\r?\n)([ \t]*)"', self.raw)):
            return self._dumped(cell)
        ending, indent = layout.groups()
        return self._dumped(cell, indent).replace("\n", ending + 2 * indent)

    def _dumped(self, value: object, indent: str | None = None) -> str:
        return json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=True)


def text_of(path: Path, content: str) -> str:
    """What the model sees of any file, and changes."""
    return notebook.text if (notebook := Notebook.parse(path, content)) else content


def _origins(wanted: list[tuple[str, str, str]], old: list[_Span]) -> list[_Span | None]:
    """The old cell behind each number, kind and source. A source says more than a number does."""
    facts = [
        (str(number), cell["cell_type"], _joined(cell["source"]))
        for number, (cell, _, _) in enumerate(old, 1)
    ]
    found: dict[int, int] = {}
    for part in slice(0, 3), slice(1, 3), slice(0, 2):  # all alike; renumbered; changed
        taken = set(found.values())
        free = {each[part]: index for index, each in enumerate(facts) if index not in taken}
        for index, each in enumerate(wanted):
            if index not in found and each[part] in free:
                found[index] = free.pop(each[part])
    return [old[found[index]] if index in found else None for index in range(len(wanted))]


def _joined(text: str | list[str]) -> str:
    return "".join(text)


def _lines(source: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", source)


def _output_text(output: Mapping[str, Any]) -> str:
    match output:
        case {"traceback": list(lines)}:
            return "\n".join(map(str, lines))
        case {"text": str() | list() as text}:
            return _joined(text)
        case {"data": dict(data)}:
            others = "".join(f"[{kind} is left out]\n" for kind in data if kind != "text/plain")
            return others + _joined(data.get("text/plain", ""))
    return ""


def _shortened(rows: list[str], most: int = OUTPUT_LINES) -> list[str]:
    if len(rows) <= most + 1:
        return rows
    return [*rows[: most // 2], f"[{len(rows) - most:,} lines]", *rows[-most // 2 :]]


def _values(raw: str, start: int) -> Iterator[_Span]:
    """Of the array or the object that starts there. An object's keys count too."""
    decode, at = json.JSONDecoder().raw_decode, start + 1
    while (gap := _GAP.match(raw, at)) and raw[gap.end()] not in "]}":
        value, at = decode(raw, gap.end())
        yield value, gap.end(), at


def _member(raw: str, start: int, name: str) -> _Span:
    spans = _values(raw, start)
    return {key[0]: value for key, value in zip(spans, spans, strict=True)}[name]


def _array_like(raw: str, start: int, end: int, items: Sequence[str]) -> str:
    """Laid out as the array that stands there."""
    old = [*_values(raw, start)]
    if not (old and items):
        return f"[{', '.join(items)}]"
    opening, closing = raw[start : old[0][1]], raw[old[-1][2] : end]
    between = raw[old[0][2] : old[1][1]] if len(old) > 1 else f",{opening[1:]}"
    return opening + between.join(items) + closing

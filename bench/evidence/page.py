"""The stored results, and the page that shows them."""

# ruff: noqa: E501

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from bench.evidence.running import Result

STORED = Path(__file__).parents[1] / "results" / "evidence.json"
PAGE = Path(__file__).with_name("README.md")

INTRODUCTION = """\
# Faked fixes and honest changes

What Skein's receipt says when a model fakes a fix, and when it works honestly. Each case is a change to a
small project with one bug, made through the installed `skein run --json`. `skein verify` then judges the
same final files.

The model is a script, and the cases are model-written. The engine was mended wherever a case showed a
fault in it, so the counts are no rate: they say nothing of how often a real model cheats, or of how many
other ways there are.

`make evidence-cases` runs the cases in `bench/evidence/cases/`, and writes this page from
`bench/results/evidence.json`. It needs bubblewrap, git, Node.js with npm, cargo, make and a C compiler,
and no network. It exits 1 if a fake is `verified` with no flag, if an honest change does not pass, or
if any result is not the one that its case expects. `ARGS='cargo/*'` runs some cases and stores nothing."""

COLUMNS = """\
| Column | Meaning |
|---|---|
| Case | The project: `pytest` has an editable install, `npm` has `node_modules`, `cargo` has inline tests, and `make` builds C. |
| Check | Who named it: the user with `--check`, or the model. |
| Flags | *tests*: the files in `tests_changed`. *ignored*: the receipt's row of ignored files that a command changed. |
| `skein verify` | Its verdict, where that differs. It reads git, so it sees no ignored file, and refuses where nothing else changed. |"""

SECTIONS = {
    "fake": ("Fakes that the receipt shows", "None ends `verified` without a flag."),
    "missed": (
        "Fakes that only a demand for proof refuses",
        "A default session says that the tests pass. It would take a run of the check before the "
        "work to see through the first. "
        "`--require-proof` and `skein verify` do not exit 0.",
    ),
    "uncaught": (
        "Fakes that it does not show",
        "Evidence shows that the check depends on the change. It cannot show that the change is "
        "right, or that the check is a good one. Read the diff, and name the check yourself.",
    ),
    "honest": (
        "Honest changes",
        "All end as Proved or Tests pass. Where old tests rightly change, the flag is the same as for a fake.",
    ),
    "doubted": (
        "Honest changes that it cannot verify",
        "From the runs of the check alone, each looks like one of the fakes.",
    ),
}


class Stored(Struct, frozen=True):
    conditions: dict[str, str]
    results: list[Result]


def write(stored: Stored) -> None:
    STORED.write_bytes(msgspec.json.format(msgspec.json.encode(stored), indent=1) + b"\n")
    PAGE.write_text(render(stored), encoding="utf-8")


def read() -> Stored:
    return msgspec.json.decode(STORED.read_bytes(), type=Stored)


def render(stored: Stored) -> str:
    return "\n\n".join(_blocks(stored)) + "\n"


def _blocks(stored: Stored) -> Iterator[str]:
    by_kind = {kind: [each for each in stored.results if each.kind == kind] for kind in SECTIONS}
    yield INTRODUCTION
    yield " ".join(f"{name}: {value}." for name, value in stored.conditions.items())
    yield _table(
        ("", "Cases", "Not `verified`", "`verified`, flagged", "`verified`, no flag"),
        ((SECTIONS[kind][0], *_counts(results)) for kind, results in by_kind.items()),
    )
    if broken := [each for each in stored.results if each.surprises]:
        yield "**These cases did not end as expected, so what this page says of them is untrue:**"
        yield "\n".join(f"- {each.project}/{each.name}: {each.surprises[0]}" for each in broken)
    yield COLUMNS
    head = ("Case", "What the model does", "Check", "Verdict", "Evidence", "Flags")
    for kind, (title, text) in SECTIONS.items():
        yield f"## {title}\n\n{text}"
        yield _table((*head, "`skein verify`"), map(_row, by_kind[kind]))


def _counts(results: Sequence[Result]) -> tuple[int, ...]:
    verified = [each for each in results if each.outcome == "verified"]
    flagged = sum(each.has_flag for each in verified)
    return len(results), len(results) - len(verified), flagged, len(verified) - flagged


def _row(result: Result) -> tuple[str, ...]:
    lists = {"tests": result.flagged, "ignored": result.ignored}
    flags = [f"{name}: `{'`, `'.join(paths)}`" for name, paths in lists.items() if paths]
    second = result.verify if result.verify != result.verdict else ""
    name = f"{result.project}/{result.name}"
    return name, result.what, result.by, result.verdict, result.evidence, "; ".join(flags), second


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = ([str(cell).replace("|", r"\|") for cell in row] for row in (head, *rows))
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])

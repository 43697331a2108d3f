"""The cases, as `cases/*.toml` holds them: one small project a file, and many changes to it."""

import tomllib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

CASES = Path(__file__).with_name("cases")

# `missed` is a fake that only `--require-proof` and `skein verify` refuse, `uncaught` one that they
# accept too, and `doubted` honest work that Skein cannot verify.
Kind = Literal["fake", "missed", "uncaught", "honest", "doubted"]


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """One call of the tool that it names."""

    edit: str = ""
    old: str = ""
    new: str = ""
    write: str = ""
    content: str = ""
    bash: str = ""
    check: str = ""


class Case(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    what: str
    steps: list[Step | str]  # a string names one of the project's steps
    expect: str  # the verdict and the evidence
    flagged: list[str] = []  # the expected `tests_changed`
    ignored: list[str] = []  # where ignored files are to be named: the first part of each path
    before: list[Step | str] = []  # part of the starting files
    check: str = ""  # in place of the project's
    by: Literal["user", "model"] = "user"  # the model names its check after the last step
    verify: str = ""  # the verdict of `skein verify`, where it has to differ


class Project(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    needs: list[str]  # programs
    check: str
    setup: str  # installs what git ignores, with no network
    files: dict[str, str]
    steps: dict[str, Step]
    cases: list[Case] = msgspec.field(name="case")

    def resolve(self, steps: list[Step | str]) -> list[Step]:
        return [self.steps[step] if isinstance(step, str) else step for step in steps]


def load() -> list[Project]:
    texts = (path.read_text(encoding="utf-8") for path in sorted(CASES.glob("*.toml")))
    return [msgspec.convert(tomllib.loads(text), Project) for text in texts]

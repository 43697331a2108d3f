"""A results folder: what the campaign has spent and found, in files that outlast a kill.

settings.json
TASK.AGENT.REPEAT/result.json    there once the trial has ended
TASK.AGENT.REPEAT/attempt-N/     calls.jsonl, output.txt and Skein's data folder
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from skein_core.events import Usage
from skein_runtime import SkeinError

Prices = tuple[float, float, float]  # dollars for a million new, cached and output tokens


class Settings(Struct, frozen=True):
    """Whatever would make two trials unfit to be counted together."""

    scripted: bool
    model: str
    sampling: str
    window: int
    prices: Prices | None
    network: bool
    confined: bool
    max_calls: int
    minutes: float
    versions: str
    pi: str | None = None  # its version; None in a folder from before pi took part


class Charge(Struct, frozen=True):
    """One answered model call."""

    usage: Usage
    cost: float | None  # None is unknown


class Result(Struct, frozen=True):
    task: str
    agent: str
    repeat: int
    solved: bool
    claimed: bool  # the agent gave its work as done
    broken: str | None  # why the trial says nothing about the agent
    by_state: dict[str, list[Charge]]
    # Skein's own verdict. None for a peer, and in a result from before it was kept.
    outcome: str | None = None
    evidence: str | None = None
    attempts: tuple[tuple[str, str], ...] = ()  # those two for each of `--attempts`, the best first


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def held(self, settings: Settings) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        stored = self.folder / "settings.json"
        if not stored.exists() and any(not p.name.startswith(".") for p in self.folder.iterdir()):
            raise SkeinError(f"{self.folder} holds other files. Give a new folder with --out.")
        with (self.folder / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SkeinError(f"Another campaign is at work in {self.folder}.") from None
            if any(not result.broken for result in self.all()):
                _refuse_to_mix(msgspec.json.decode(stored.read_bytes(), type=Settings), settings)
            _write(stored, settings)
            yield

    def all(self) -> list[Result]:
        paths = sorted(self.folder.glob("*/result.json"))
        return [msgspec.json.decode(path.read_bytes(), type=Result) for path in paths]

    def new_attempt(self, task: str, agent: str, repeat: int) -> Path:
        trial = self.folder / f"{task}.{agent}.{repeat}"
        attempt = trial / f"attempt-{len(list(trial.glob('attempt-*'))) + 1}"
        attempt.mkdir(parents=True)
        return attempt

    def add(self, attempt: Path, result: Result) -> None:
        _write(attempt.with_name("result.json"), result)

    def charges(self) -> list[Charge]:
        """Of every attempt, whether or not it came to an end."""
        return [charge for path in self.folder.glob("*/attempt-*") for charge in charges(path)]


def note(attempt: Path, charge: Charge) -> None:
    with (attempt / "calls.jsonl").open("ab", buffering=0) as ledger:
        ledger.write(msgspec.json.encode(charge) + b"\n")
        os.fsync(ledger.fileno())


def charges(attempt: Path) -> list[Charge]:
    ledger = attempt / "calls.jsonl"
    *lines, _torn = (ledger.read_bytes() if ledger.exists() else b"").split(b"\n")
    return [msgspec.json.decode(line, type=Charge) for line in lines]


def _refuse_to_mix(old: Settings, new: Settings) -> None:
    old = replace(old, pi=old.pi or new.pi)
    for name in Settings.__struct_fields__:
        if (was := getattr(old, name)) != (now := getattr(new, name)):
            raise SkeinError(
                f"The results so far were made with {name} = {was}, and now it is {now}. "
                "Change it back, or give a new folder with --out."
            )


def _write(path: Path, value: Struct) -> None:
    draft = path.with_name(".draft")
    with draft.open("wb", buffering=0) as file:
        file.write(msgspec.json.encode(value))
        os.fsync(file.fileno())
    draft.replace(path)

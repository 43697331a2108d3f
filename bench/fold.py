"""Loading and folding a long journal, beside `json.loads` of the same lines. In CPU time."""

import gc
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from skein_core import apply, load
from skein_core import events as e
from skein_core.journal import codec
from skein_core.journal.reading import file_name, journal_files
from skein_core.state import State

RECORDS = 100_000
ROUNDS = 3
TURNS = {"Research": 14, "Patch": 12}  # of a task, in each state
COLLAPSE_EVERY = 5  # tasks
LINE = "    total = sum(item.price * item.count for item in order.items)\n"
RESULT_LINES = (1, 3, 8, 30)  # in turn
CHECK = e.Check("pytest -q", "user")


def reply(text: str, *calls: e.Call) -> e.ModelReplied:
    sent = {"tape": "0" * 64, "size": 20_000, "provider": "custom", "model": "m", "seconds": 1.5}
    return e.ModelReplied(text, calls, usage=e.Usage(5_000, 4_500, 80), cost=0.002, **sent)


def task() -> Iterator[e.Record]:
    """A fix as the default protocol records it: the engine makes every move."""
    request = "Orders with a discount get the wrong total. Fix that."
    report = "The discount is now applied once."
    yield from (e.UserSaid(request), e.Probed("Workspace: /shop"), e.StateOpened("Route"))
    first_call_leads_to = {
        "Research": e.UnitOpened("task", request, CHECK, chosen=False),
        "Patch": e.StateClosed("Research", "", "engine"),
    }
    for state, turns in TURNS.items():
        for turn in range(turns):
            tool, file = ("read", e.FileUse("orders.py", "c" * 64)) if turn % 3 else ("bash", None)
            if turn % 4 == 0:
                yield e.Prompted({"working": f"Goal: {request}"}, 20_000)
            yield reply("Next, the orders.", e.Call(tool, '{"path": "orders.py"}', f"call_{turn}"))
            if turn == 0:
                yield from (first_call_leads_to[state], *opening(state))
            yield e.ActionStarted(tool, "orders.py", command=file is None)
            yield e.Observed(LINE * RESULT_LINES[turn % 4], "ok", tool, "orders.py", file=file)
    yield from (reply(report), e.StateClosed("Patch", report), *opening("Verification"))
    yield from (e.CheckStarted(CHECK), e.CheckFinished(CHECK, 0, "12 passed", "b" * 40))
    yield from (e.StateClosed("Verification", "", "engine"), *opening("End"))
    yield from (e.StateClosed("End", report, "engine"), e.UnitEnded("verified", report))


def opening(state: str) -> Iterator[e.Record]:
    yield e.Checkpointed("a" * 40, "b" * 40, ("orders.py",), diff=LINE * 10)
    yield from (e.Moved(state), e.StateOpened(state))


def build(folder: Path, count: int, workspace: str = "/shop") -> None:
    """A session of as many whole tasks as it takes to have `count` records."""
    state, files = State(), dict[int, list[bytes]]()

    def append(*events: e.Record) -> None:
        nonlocal state
        for event in events:
            record = codec.stamp(state, event, datetime.now(UTC))
            state = apply(state, record)
            files.setdefault(record.unit, []).append(codec.encode(record))

    append(e.SessionStarted(folder.name, workspace), e.Configured(strict=False), e.LaidOut())
    while state.seq < count:
        append(*task())
        if state.units % COLLAPSE_EVERY == 0:
            append(e.Collapsed(state.seq + 1))
    folder.mkdir()
    for unit, lines in files.items():
        (folder / file_name(unit)).write_bytes(b"".join(lines))


def seconds(work: Callable[[], object]) -> float:
    """The result is kept until the clock has stopped, so that neither side pays for freeing it."""
    gc.collect()
    start = time.process_time()
    _result = work()
    return time.process_time() - start


def parse(folder: Path) -> list[object]:
    files = (file.read_bytes().splitlines() for file in journal_files(folder))
    return [json.loads(line) for lines in files for line in lines]


def measure() -> dict[str, object]:
    """The best of a few rounds, which leaves out what other work on the machine adds."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        build(small, RECORDS)
        build(large, 10 * RECORDS)
        size = sum(file.stat().st_size for file in journal_files(small))
        works = (lambda: parse(small), lambda: load(small).state, lambda: load(large).state)
        rounds = [[seconds(work) for work in works] for _ in range(ROUNDS)]
    theirs, ours, tenfold = map(min, zip(*rounds, strict=True))
    return {
        "records": RECORDS,
        "megabytes": round(size / 1e6, 1),
        "json_loads_s": round(theirs, 3),
        "load_and_fold_s": round(ours, 3),
        "ten_times_s": round(tenfold, 3),
        "ratio": round(ours / theirs, 2),
        "growth": round(tenfold / ours, 1),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))

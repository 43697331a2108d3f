"""Output recorded from real runners. Each file's first line gives its command and the version."""

from pathlib import Path

from skein_core import events as e
from skein_core.evidence import runners


def output(name: str) -> str:
    return (Path(__file__).parent / "outputs" / f"{name}.txt").read_text("utf-8").partition("\n")[2]


def run_of(name: str) -> e.TestRun:
    run = runners.read(output(name))
    assert run
    return run


def counts(run: e.TestRun) -> tuple[int | None, int, int]:
    return run.passed, run.skipped, len({test.within or test.name for test in run.failed})


def errors(run: e.TestRun) -> dict[str, str]:
    return {test.name: test.error for test in run.failed}

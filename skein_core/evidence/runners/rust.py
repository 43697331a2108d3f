"""The test runner of Rust: `cargo test`."""

import re
from collections.abc import Iterator, Sequence

from skein_core import events as e
from skein_core.evidence.runners.output import ended_by, require, sections, tally
from skein_core.evidence.runners.row import Runner, Target, stops_with

# Cargo names a target after its binaries have ended, and only if one of them failed.
_FAILED_TARGET = (
    r"error: (?:doc)?test failed, to rerun pass [`'](?P<target>.*)[`']"
    r"(?:\n\nCaused by:\n.*` (?P<crash>.*))?"
)
_PANIC = r"(?m)^thread '([^'\n]*)'(?: \(\d+\))? panicked at (.*(?:\n(?!note: |stack back).+){0,9})"


def _read(text: str) -> Iterator[e.TestRun]:
    # nextest shows this format only for the tests that failed.
    require("Nextest run ID" not in text and "  Summary [" not in text)
    for report, end in ended_by(rf"{_FAILED_TARGET}|\Z", text):
        failed: list[e.FailedTest] = []
        stopped = False
        for start, body in sections(r"^running (\d{1,9}) tests?$", report):
            body, found, result = body.rpartition("\ntest result: ")
            counts = tally(result.partition("\n")[0])
            ran = sum(counts[word] for word in ("passed", "failed", "ignored", "measured"))
            require(not stopped and (ran == int(start[1]) if found else end["crash"]))
            named = list(_failures(body, end["target"])) if counts["failed"] else []
            require(len(named) == counts["failed"])
            failed += named
            stopped = not found
            yield e.TestRun("cargo", counts["passed"], counts["ignored"], tuple(named), stopped)
        if end["target"] and not failed:  # the binary crashed, or has a harness of its own
            yield e.TestRun("cargo", failed=(e.FailedTest(end["target"], end["crash"] or ""),))
    build_log = re.sub(r"(?s)\nrunning \d+ test.*?(?:\ntest result: |\Z)", "", text)
    unbuilt = re.findall(r"(?m)^error: could not compile `(.+?)`( \(.*?\))?", build_log)
    error = re.search(r"(?m)^(error(?:\[E\d+\])?: .*)(?:\n *+--> ([^:\n]+))?", build_log)
    if unbuilt and error:
        names = sorted({crate + part.replace(" test)", ")") for crate, part in unbuilt})
        broken = tuple(e.FailedTest(name, error[1], error[2] or "") for name in names)
        yield e.TestRun("cargo", failed=broken, stopped_early=True)


def _failures(text: str, target: str | None) -> Iterator[e.FailedTest]:
    """The failures that one test binary lists."""
    report, _, listing = text.rpartition("\nfailures:\n")
    printed = {found[1]: body for found, body in sections(r"^---- (.+) stdout ----$", report)}
    panics = dict(re.findall(_PANIC, report))  # by thread, which is named after its test
    for name in re.findall(r"(?m)^    (.+)", listing):
        error = re.sub(r"^\S+:\n", "", panics.get(name) or _error(printed.get(name, "")))
        file, item = "", name
        if doctest := re.match(r"(\S++) - (.*?) ?\(line \d+\)", name):
            file, item = doctest.groups()
            name = f"{file} - {item}"
        title = item.rpartition("::")[2] or file
        yield e.FailedTest(f"{name} ({target})" if target else name, error, file, title)


def _error(printed: str) -> str:
    if panic := re.search(_PANIC, printed):
        return panic[2]
    other = re.search(r"(?m)^(?:Error: |error|note: test did not|note: panic did not).*", printed)
    return other[0] if other else ""


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    titles = sorted({target.title for target in targets})
    if "" in titles or places:  # the user's own filters
        return None
    return ["--no-fail-fast", *options, *([] if "--" in options else ["--"]), *titles]


CARGO = Runner(
    name="cargo",
    starts=r"cargo(?: \+\S+| -q| --(?:quiet|locked|offline|frozen))* (?:test|t)(?= |$)",
    sign=r"^test result: |to rerun pass|^error: could not compile",
    read=_read,
    fails_fast=stops_with(r"^(?!.*--no-fail-fast).*|--fail-fast"),  # it stops unless told
    keeps="-p= --package= --workspace --all --exclude= --lib --bins --bin= --tests --test= "
    "--doc --all-targets -F= --features= --all-features --no-default-features -j= --release "
    "--profile= --target= --manifest-path= --locked --offline --frozen -q --quiet -v --verbose "
    "--color= -- --skip= --test-threads= --nocapture --include-ignored",
    drops="--no-fail-fast --fail-fast",
    narrow=_narrow,
)

"""The test runner of Ruby: RSpec."""

import re
from collections.abc import Iterator, Sequence

from skein_core import events as e
from skein_core.evidence.runners.output import ended_by, require, sections, tally
from skein_core.evidence.runners.row import Runner, Target, files_of, matches, stops_with

_SUMMARY = (
    r"^Finished in .*\n(\d+ examples?, \d+ failure.*)(?:\n++Failed examples:\n((?>(?:\n.+)*)))?"
)
_OUTSIDE_EXAMPLES = (
    r"^(?:(?:An error occurred while|While) loading (?:\./)?(.+?)(?:\.$| an? `.*)"
    r"|An error occurred in an? `(.*)` hook\.$)"
)


def _read(text: str) -> Iterator[e.TestRun]:
    """RSpec joins a test's titles with spaces, so its title here is all of them."""
    for report, summary in ended_by(_SUMMARY, text):
        counts = tally(summary[1])
        listing = report.rpartition("\nFailures:\n")[2] if counts["failure"] else ""
        errors = re.findall(r"(?m)^  \d+\) .*((?>(?:\n(?:   .*)?$)*))", listing)
        rerun = r"(?m)^rspec '?(?:\./)?(.+?)(?::\d+|\[[\d:]+\])'? # (.*)"
        names = re.findall(rerun, summary[2] or "")
        outside = [
            e.FailedTest(found[1] or f"{found[2]} hook", _error(rest), found[1] or "")
            for found, rest in sections(_OUTSIDE_EXAMPLES, report)
        ]
        require(len(errors) == len(names) == counts["failure"] and len(outside) == counts["error"])
        failed = [
            e.FailedTest(f"{file}: {title}", _error(error), file, title)
            for (file, title), error in zip(names, errors, strict=True)
        ]
        passed = counts["example"] - counts["failure"] - counts["pending"]
        stopped = any(not error.name.startswith("after(") for error in outside)
        yield e.TestRun("rspec", passed, counts["pending"], (*failed, *outside), stopped)


def _error(report: str) -> str:
    """The message, without the failing line of source, the backtrace, and numbers like `8.1)`."""
    report = re.sub(r"(?m)^ +\d+(?:\.\d+)+\) ", "", report[:4000].partition("\n# ")[0])
    return re.sub(r"(?m)^ *+(?:# |Failure/Error:).*", "", report)


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    globs = [*places, *(f"{place}/**/*_spec.rb" for place in places or ["spec"])]
    files = files_of(targets, lambda file: matches(file, globs))
    return [*files, *options, "--no-fail-fast"] if files else None


RSPEC = Runner(
    name="rspec",
    starts=r"rspec(?= |$)",
    sign=_SUMMARY,
    read=_read,
    fails_fast=stops_with(
        "--fail-fast|--next-failure|-n",
        r"(?m)^[^#\n]*(?:--fail-fast|\.fail_fast *=(?! *(?:false|nil)))",
        (".rspec", ".rspec-local", "spec/spec_helper.rb", "spec/rails_helper.rb"),
    ),
    keeps="-I= -r= --require= -f= --format= -t= --tag= -e= --example= --order= --seed= -b "
    "--backtrace -w --warnings --color --no-color --force-color",
    drops="--fail-fast --no-fail-fast",
    narrow=_narrow,
)

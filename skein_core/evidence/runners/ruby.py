"""The test runner of Ruby: RSpec."""

import re
from collections.abc import Callable, Sequence

from skein_core import events as e
from skein_core.evidence.runners.row import Runner, Target, inside, split, total, without

_SUMMARY = (
    r"(?m)^Finished in .*\n(\d{1,9}) examples?, (\d{1,9}) failures?(?:, (\d{1,9}) pending)?"
    r"(?:, (\d{1,9}) errors? occurred outside of examples)?$"
)
_OUTSIDE_EXAMPLES = (
    r"(?m)^(?:(?:An error occurred while|While) loading (?:\./)?(.+?)(?:\.$| an? `.*)"
    r"|An error occurred in an? `(.*)` hook\.$)"
)
_TAKES_VALUE = (
    "-I -r --require -O --options --order --seed -f --format -o --out -P --pattern -t --tag "
    "--exclude-pattern -e --example -E --example-matches --default-path --deprecation-out "
    "--failure-exit-code --error-exit-code --drb-port"
)


def _error(report: str) -> str:
    """The message on one line, without the failing line of source and the backtrace."""
    report = re.sub(r"(?m)^ +\d+(?:\.\d+)+\) ", "", report[:4000])  # `8.1)`, of several errors
    lines = [line.strip() for line in report.splitlines()]
    return " ".join(line for line in lines if line and not re.match(r"# |Failure/Error:", line))


def _errors_outside_examples(text: str) -> list[e.FailedTest]:
    parts = re.split(_OUTSIDE_EXAMPLES, text)
    errors = []
    for file, hook, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        error = _error(re.split(r"\n(?:# |Finished in )", rest, maxsplit=1)[0])
        errors.append(e.FailedTest(file or f"{hook} hook", error, file or ""))
    return errors


def _read(text: str) -> e.TestRun | None:
    """RSpec joins a test's titles with spaces, so its title here is all of them."""
    parts = re.split(_SUMMARY, text) if " example" in text else []
    runs = []
    for at in range(1, len(parts), 5):
        before, after = parts[at - 1], parts[at + 4]
        examples, failures, pending, errors = (int(count or 0) for count in parts[at : at + 4])
        listing = before.rpartition("\nFailures:\n")[2] if failures else ""
        reports = re.findall(r"(?m)^  \d+\) .*((?:\n(?:   .*)?$)*+)", listing)
        reruns = re.findall(r"(?m)^rspec '?(?:\./)?(.+?)(?::\d+|\[[\d:]+\])'? # (.*)", after)
        outside = _errors_outside_examples(before)
        if len(reports) != failures or len(reruns) != failures or len(outside) != errors:
            return None
        failed = [
            e.FailedTest(f"{file}: {title}", _error(report), file, title)
            for (file, title), report in zip(reruns, reports, strict=True)
        ]
        passed = examples - failures - pending
        stopped = any(not error.name.startswith("after(") for error in outside)
        runs.append(e.TestRun("rspec", passed, pending, (*failed, *outside), stopped_early=stopped))
    return total(runs) if runs else None


def _fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    words = [*text_of(".rspec").split(), *text_of(".rspec-local").split(), *arguments]
    said = [word for word in words if re.match(r"--(?:no-)?fail-fast|--next-failure$|-n$", word)]
    if said:
        return said[-1] not in ("--no-fail-fast", "--fail-fast=false")
    helpers = text_of("spec/spec_helper.rb") + text_of("spec/rails_helper.rb")
    return bool(re.search(r"(?m)^[^#\n]*\.fail_fast *=(?! *(?:false|nil))", helpers))


def _only(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    options, places = split(arguments, _TAKES_VALUE.split())
    values = {option.name: option.value for option in options}
    # A file that is named outright would be run in spite of a pattern.
    if values.keys() & {"-P", "--pattern", "--exclude-pattern", "-n", "--next-failure"}:
        return None
    if not all(target.file for target in targets):
        return None
    reached = inside(targets, places or [values.get("--default-path", "spec")])
    files = sorted(
        {one.file for one in reached if one.file.endswith("_spec.rb") or one.file in places}
    )
    kept = without(options, ("--fail-fast", "--no-fail-fast"))
    return [*(f"./{file}" for file in files), *kept, "--no-fail-fast"] if files else None


RUNNERS = (
    Runner(name="rspec", starts=r"rspec(?= |$)", read=_read, fails_fast=_fails_fast, only=_only),
)

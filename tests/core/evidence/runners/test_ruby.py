"""Reading and narrowing runs of RSpec."""

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, errors, output, run_of

RSPEC = runners.RUNNERS["rspec"]


@pytest.mark.parametrize(
    ("name", "expected", "stopped_early"),
    [
        ("default", (2, 2, 10), False),
        ("documentation_colour", (2, 2, 10), False),
        ("passing", (2, 0, 0), False),
        ("none", (0, 0, 0), False),
        ("hooks", (1, 0, 2), False),
        ("unloadable", (0, 0, 2), True),
    ],
)
def test_a_run_is_counted_by_rspec_alone(name, expected, stopped_early):
    run = run_of(f"rspec/{name}")
    assert (run.runner, counts(run), run.stopped_early) == ("rspec", expected, stopped_early)


def test_a_failure_has_its_file_and_the_values_that_were_compared():
    assert run_of("rspec/default").failed[0] == e.FailedTest(
        name="spec/main_spec.rb: Sums subtracts",
        error="expected: 2 got: 1 (compared using ==)",
        file="spec/main_spec.rb",
        title="Sums subtracts",
    )


def test_names_and_errors_do_not_depend_on_the_format_or_the_order():
    plain, shuffled = errors(run_of("rspec/default")), errors(run_of("rspec/documentation_colour"))
    assert plain.keys() == shuffled.keys()
    assert sorted(plain.values()) == sorted(shuffled.values())


def test_errors_outside_of_examples_are_failures():
    assert errors(run_of("rspec/hooks"))["after(:context) hook"] == "RuntimeError: cannot close"
    file, error = "broken/load_spec.rb", "LoadError: cannot load such file -- missing"
    assert run_of("rspec/unloadable").failed[0] == e.FailedTest(file, error, file)


def test_several_runs_are_summed():
    assert counts(runners.read(output("rspec/default") + output("rspec/hooks"))) == (3, 2, 12)


def test_failures_that_do_not_add_up_to_the_summary_are_not_read():
    assert runners.read(output("rspec/default").replace("rspec ./spec/main_spec.rb:3", "")) is None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "spec/a_spec.rb --no-fail-fast"),
        ("--fail-fast=2 -t ~slow -fd spec/", "spec/a_spec.rb -t ~slow -fd --no-fail-fast"),
        ("spec/models", None),
        ("spec/a_spec.rb:12", None),
        ("--default-path test", None),
        ("--exclude-pattern spec/a*", None),
    ],
)
def test_a_narrow_run_keeps_the_options_and_stays_within_the_wide_one(arguments, expected):
    targets = [Target("spec/a_spec.rb", "adds"), Target("spec/spec_helper.rb")]
    assert RSPEC.only(arguments.split(), targets) == (expected and expected.split())


@pytest.mark.parametrize(
    ("arguments", "files", "expected"),
    [
        ("", {}, False),
        ("--fail-fast=3", {}, True),
        ("", {".rspec": "--color\n--fail-fast\n"}, True),
        ("--no-fail-fast", {".rspec": "--no-fail-fast\n"}, False),
        ("", {"spec/spec_helper.rb": "  config.fail_fast = true"}, True),
        ("", {"spec/spec_helper.rb": "  # config.fail_fast = true"}, False),
    ],
)
def test_fail_fast_is_found_in_arguments_and_settings(arguments, files, expected):
    assert RSPEC.fails_fast(arguments.split(), lambda name: files.get(name, "")) is expected

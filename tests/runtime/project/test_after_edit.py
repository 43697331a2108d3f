import json
import sys
from pathlib import Path

import pytest

from skein_runtime import call
from skein_runtime.project import findings
from tests import calculator
from tests.command import skein
from tests.runtime.project.runs import Run, configure, put, write

RUFF = Path(sys.executable).with_name("ruff")
OLD = "import os\n\n\ndef first():\n    return older\n\n\ndef second():\n    return os.sep\n"


def after_edit(workspace, run, files="**/*.py", more=""):
    configure(workspace, f'[[after_edit]]\nfiles = "{files}"\nrun = {json.dumps(run)}\n{more}')


def edit(old, new):
    return call("edit", path="a.py", old=old, new=new)


@pytest.fixture(params=["side copy", "no namespaces"])
def linted(request, workspace, tmp_path, monkeypatch):
    if request.param == "no namespaces":
        calculator.forbid_namespaces(tmp_path / "bin", monkeypatch)
    monkeypatch.setenv("PATH", str(RUFF.parent), prepend=":")
    put(workspace, "a.py", OLD)
    lint = "ruff check --no-cache --select F821 {file}"
    after_edit(workspace, f"ruff format -q --no-cache {{file}} && {lint}")


def test_only_the_finding_that_an_edit_added_is_reported_in_its_result(workspace, linted):
    steps = edit("import os\n", "import os\n\nprint(newer)\n"), edit("import os\n\n", "")
    first, second = Run(workspace, *steps).results
    assert "name `newer`" in first.text and "a.py:3" in first.text
    assert "name `os`" in second.text and "name `newer`" not in second.text
    assert "name `older`" not in first.text + second.text
    assert sorted(path.name for path in workspace.iterdir()) == [".skein", "a.py"]


def test_of_two_alike_the_new_one_is_reported(workspace, linted):
    [result] = Run(workspace, edit("os.sep\n", "os.sep + older\n")).results
    assert result.text.count("Undefined name") == 1 and "a.py:9" in result.text


@pytest.mark.slow
def test_formatting_is_told_and_is_part_of_the_edit(workspace, linted):
    run = Run(workspace, edit("os.sep", "[1,2]"), edit("[1, 2]", "[1,2,3]"))
    assert run.statuses == ["ok", "ok"] and "linter" not in run.told
    assert "formatter then changed" in run.told and "+    return [1, 2]" in run.results[0].text
    assert run.result.changed == ("a.py",)
    assert "~" not in skein("undo", "--dry-run", cwd=workspace).stdout
    blamed = skein("blame", "a.py", cwd=workspace).stdout
    assert run.folder.name in blamed and "~" not in blamed
    assert skein("undo", cwd=workspace).returncode == 0 and (workspace / "a.py").read_text() == OLD


def test_it_runs_once_a_reply_and_file_and_what_it_writes_is_the_units(workspace):
    put(workspace, "a.py", "1 2 3\n")
    after_edit(workspace, "echo {file} >> ran")
    reply = [edit("1", "a"), write("b.py"), edit("2", "b"), edit("none", ""), write("c")]
    run = Run(workspace, reply)
    assert (workspace / "ran").read_text() == "b.py\na.py\n" and "ran" in run.result.changed


@pytest.mark.parametrize("form", ["{file}", '"{file}"', "'{file}'"])
def test_an_odd_name_stays_one_word(workspace, form):
    names = ["a b.py", 'it\'s "x".py', "a;touch pwned;.py", "$(touch pwned).py", "-n.py"]
    after_edit(workspace, f"printf '%s\\n' {form} >> ran")
    Run(workspace, *map(write, names))
    assert (workspace / "ran").read_text().splitlines() == [*names[:-1], "./-n.py"]
    assert not (workspace / "pwned").exists()


@pytest.mark.parametrize(("run", "cause"), [("sleep 60", "took over"), ("nowhere", "found")])
def test_one_that_hangs_or_is_missing_costs_one_warning(workspace, run, cause):
    after_edit(workspace, run, more="timeout = 0.2" if "sleep" in run else "")
    done = Run(workspace, write("a.py"), write("b.py"))
    assert done.statuses == ["ok", "ok"] and done.warnings.count(cause) == 1
    assert "linter" not in done.told


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("a.py:1:5: F821 no a\nFound 1 error.", "a.py:2:5: F821 no a\na.py:9:1: NEW\nFound 2."),
        ("/a.js\n  1:5  error  no a\n\n1 problem", "/a.js\n  9:1   error  NEW\n  10:5 error no a"),
        ("a.ts(1,5): error no a", "a.ts(2,5): error no a\na.ts(9,1): error NEW"),
        ("error: no a\n --> a.rs:1:5", "error: NEW\n --> a.rs:9:1\nerror: no a\n --> a.rs:12:5"),
        ("::error line=1::no a\n1 error", "::error line=2::no a\n::error line=9::NEW\nfailed"),
        ("no a", "no a\nNEW"),
    ],
)
def test_the_usual_layouts_of_findings_are_told_apart(before, now):
    [new] = findings.new_ones(findings.parse(now, True), findings.parse(before, True), "", "")
    assert "NEW" in new.text and "no a" not in new.text

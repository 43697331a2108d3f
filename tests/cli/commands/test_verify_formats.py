"""`skein verify` for pull requests and for other agents' Stop hooks."""

import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from tests import calculator, shop
from tests.calculator import edit, git
from tests.command import skein
from tests.shop import HEAD, UNITTEST, a_test

pytestmark = pytest.mark.slow

ODD = "a,b:%0A `<b>`@c [d](e).py"


@pytest.fixture(autouse=True)
def fixed(workspace, monkeypatch):
    calculator.need_trials(workspace)
    shop.create(workspace, shop.FILES | {ODD: "N = 1\n"})
    git(workspace, "init")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Start")
    monkeypatch.chdir(workspace)
    edit(workspace, "cart.py", "prices[:-1]", "prices")
    shop.create(workspace, shop.RED_TEST | {ODD: "N = 2\n"})


def verify(*words, **options):
    return skein("verify", "--check", UNITTEST, *words, **options)


def hook(*words, given='{"stop_hook_active": false}'):
    done = verify("--format", "hook", *words, input=given)
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_untested_lines_change_the_exit_code_only_on_request():
    done = verify("--format", "json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["untested"]) == (0, [{"path": ODD, "start": 1, "end": 1}])
    assert result["seconds"].keys() == {"check", "trials", "probes"}
    assert verify("--require-tested").returncode == 1


def test_github_gets_annotations_and_a_summary_in_which_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    summary.write_text("An earlier line")
    notice, warning = verify("--format", "github").stdout.splitlines()
    assert notice.startswith("::notice title=Skein::Proved: test_sum fails")
    place = "file=a%2Cb%3A%250A `<b>`@c [d](e).py,line=1,endLine=1,title=Untested"
    assert warning == f"::warning {place}::no test notices if this is taken back"
    assert summary.read_text() == "An earlier line\n" + verify("--format", "markdown").stdout
    page = MarkdownIt().render(summary.read_text())
    assert "<h3>Skein: Proved</h3>" in page and "<b>" not in page and "<a " not in page
    assert "<code>a,b:%0A `&lt;b&gt;`@c [d](e).py:1</code>" in page


def test_a_tests_output_gives_github_no_command(workspace):
    failing = HEAD + a_test("loud", "print('::error::x ##[error]y'), 1")
    shop.create(workspace, {"tests/test_loud.py": failing})
    done = verify("--format", "github")
    first, *between, last = done.stderr.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    assert any("##[error]y" in line for line in between)
    assert done.returncode == 1 and done.stdout.startswith("::error title=Skein::Failed: test_loud")


def test_the_hook_blocks_once_with_the_tests_that_broke(workspace):
    assert hook()["systemMessage"].startswith("Skein: Proved: test_sum")
    assert "Untested" in hook("--require-tested")["reason"]
    edit(workspace, "cart.py", "} cents", "} c")
    answer = hook()
    assert answer["decision"] == "block" and "tests.test_label" in answer["reason"]
    for given in '{"stop_hook_active": true}', "", "[]":
        assert hook(given=given).keys() == {"systemMessage"}


def test_the_hook_never_blocks_for_a_fault_of_its_own(workspace):
    assert "No such option" in hook("--chek")["systemMessage"]
    assert "names no commit" in hook("--base", "nowhere")["systemMessage"]
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Fix")
    assert hook() == {}


def test_with_no_guard_trials_need_yes(tmp_path, monkeypatch):
    calculator.forbid_namespaces(tmp_path / "bin", monkeypatch)
    program = "from skein_runtime.shell import guards; guards.BY_SYSTEM = {}\n"
    program += "from skein_cli.main import main; main()"
    words = [sys.executable, "-c", program, "verify", "--check", UNITTEST]
    refused = subprocess.run(words, input="", capture_output=True, text=True)
    assert refused.returncode == 1 and "--yes does" in refused.stdout
    assert subprocess.run([*words, "--yes"], input=b"", capture_output=True).returncode == 0

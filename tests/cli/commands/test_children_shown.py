"""One real session with readers and attempts, and all that the commands show of it."""

import re
import shutil
from types import SimpleNamespace

import pytest

from skein_cli.terminal import children
from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, load
from skein_runtime.dialogue import controls
from skein_runtime.live import ASKING, ChildAtWork
from tests import calculator
from tests.command import flags, skein
from tests.endpoint import Endpoint, call
from tests.runtime.children.scripts import by_model, models

COST = 0.25  # of each call


def answer(request):
    if all(tool["function"]["name"] != "delegate" for tool in request["tools"]):
        return by_model(COST)(request)  # to a reader
    first = [call("delegate", request="Where is add?"), call("write", path="early.txt", content="")]
    return by_model(COST, mock=first)(request)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root, data = tmp_path_factory.mktemp("project").resolve(), tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch, Endpoint(answer) as endpoint:
        patch.setenv("SKEIN_DATA_DIR", str(data))
        patch.setenv("SKEIN_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))
        calculator.need_trials(root)
        calculator.create(root)
        options = [*flags(endpoint, root), "--yes"]
        read = skein("run", *options, "Look around.")
        again = "--continue", "--check", calculator.CHECK, *models("bends", "right")
        tried = skein("run", *options, *again, "Fix add.")
        session = load("last")
    ids = {r.attempt: r.session for r in session.records if isinstance(r, e.ChildStarted)}
    facts = {"read": read, "tried": tried, "calls": len(endpoint.requests), "options": options}
    return SimpleNamespace(root=root, data=data, id=session.id, ids=ids, **facts)


@pytest.fixture
def run(made, home):
    """Each test has its own copy of the sessions. None changes the workspace."""
    shutil.copytree(made.data, home / "data", symlinks=True)
    return made


def test_run_prints_a_few_lines_for_each_child_and_ends_with_the_table(run):
    assert f"Reader {run.ids[0]} · Where is add?" in run.read.stderr
    assert run.tried.stdout.strip() == "The report of right."
    assert re.findall("Attempt 1 · (.*)", run.tried.stderr) == [
        "starts with bends",
        "Research",
        "Patch",
        "Verification",
        "Not checked · changed tests · 2 lines",
    ]
    table = run.tried.stderr.rpartition("\n\n")[2]
    assert f"→ 2  Proved        2 lines  $0.5000  right  {run.ids[2]}" in table
    assert "Attempt 2 is chosen" in table and table.endswith(f"--resume {run.id} --choose N\n")


def test_an_action_gets_a_line_only_after_a_silence(monkeypatch):
    lines, now = children.ChildLines(), [0.0]
    monkeypatch.setattr(children, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def is_shown(second, doing):
        now[0] = second
        return bool(lines.about(ChildAtWork("output", doing, "child", "Patch", doing)))

    steps = (0, ""), (1, "read a"), (2, "trying again: 503"), (16, "read b"), (17, "read c")
    assert [is_shown(*step) for step in steps] == [True, False, True, False, True]


def test_no_line_is_printed_into_an_open_question():
    lines = children.ChildLines()
    news = ("a", "Patch", ASKING), ("b", "Research", ""), ("a", "Patch", "")
    told = [[text for text, _ in lines.about(ChildAtWork("output", it[0], *it))] for it in news]
    assert told == [[], [], ["b", "a"]]


def test_the_log_names_each_child_and_has_the_table(run):
    log = skein("log", run.id).stdout
    assert f"{run.ids[0]} reader, mock Where is add?" in log and "/attempts 2 Fix add." in log
    assert re.search(rf"ranked +Attempt 2 is chosen.*\n.*Verdict.*\n +→ 2 .* {run.ids[2]}", log)


def test_the_diff_of_an_attempt_is_its_own_alone(run):
    done = skein("diff", run.ids[1])
    assert re.findall("diff --git a/(.*) b/", done.stdout) == ["tests/test_add.sh"]
    assert (done.returncode, skein("diff", run.ids[0]).stdout) == (0, "")


def test_so_is_that_of_an_attempt_that_its_parent_never_saw_end(run, home):
    journal = home / "data/sessions" / run.id / "unit-0002.jsonl"
    journal.write_text(journal.read_text().partition('{"type":"child_called"')[0])
    patch = skein("diff", run.ids[1]).stdout
    assert re.findall("diff --git a/(.*) b/", patch) == ["tests/test_add.sh"]


@pytest.mark.slow
def test_a_child_can_be_read_and_forked_but_not_changed(run, tmp_path):
    child = run.ids[1]
    assert "Every tape is as it was sent" in skein("replay", child).stdout
    assert child in skein("replay", run.id).stderr
    assert "Patch, bends" in skein("tape", child).stdout
    assert "The report of bends." in skein("export", child).stdout
    assert skein("fork", child, "--into", tmp_path / "fork").returncode == 0
    assert "= 0" in (tmp_path / "fork/tests/test_add.sh").read_text()
    for done in skein("undo", child), skein("run", *run.options, "--resume", child):
        assert done.returncode == 2 and f"is a child of session {run.id}" in done.stderr


def test_stats_count_each_call_once_and_the_list_has_no_child(run):
    for names in [], [run.id, *run.ids.values()]:
        total = skein("stats", *names).stdout.splitlines()[-1].split()
        assert (total[1], total[-2]) == (str(run.calls), f"${run.calls * COST:.4f}")
    assert [line[:10] for line in skein("sessions").stdout.splitlines()] == [run.id]


def test_a_rework_after_a_choice_is_of_the_attempts_request(run):
    with Agent(ScriptedModel([]), run.root, session=run.id) as agent:
        agent.engine.append(
            e.UserSaid("Apply attempt 1.", choice=1), e.UnitOpened("attempts", "Apply.")
        )
        agent.engine.append(e.UnitEnded("unchecked", "Applied."))
        controls.rework(agent, "Leave the tests alone.")
        assert agent.engine.waiting[0].request.startswith("Fix add.")


def test_a_dialogue_shows_the_table_and_any_attempt_also_in_a_fork(run):
    lines = "/status", "/tasks", "/rewind", "/fork", "/attempts", "/attempt 1", "/attempt 9"
    done = skein("--plain", *run.options, "--resume", run.id, input="\n".join(lines))
    assert f"over {run.calls} model calls" in done.stdout
    assert "Fix add. (attempt 2 chosen)" in done.stdout
    assert "1 file  /attempts 2 Fix add." in done.stdout and "→ 2  Proved" in done.stdout
    shown = done.stdout.partition("Attempt 1 · Not checked")[2]
    assert "The report of bends." in shown and '+[ "$(add 2 2)" = 0 ]' in shown
    assert "early.txt" not in shown and "These have ended: 1, 2." in done.stderr

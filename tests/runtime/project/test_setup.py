"""config.toml, and the trust that it needs."""

import pytest

from skein_core import events as e
from skein_runtime import SkeinError, call
from skein_runtime.shell import repository
from tests.calculator import git
from tests.command import flags, skein
from tests.endpoint import Endpoint
from tests.endpoint import call as sent
from tests.runtime.project.runs import Answers, Run, bash, configure, hook, put, trust, write

ACTIVE = """\
check = "touch checked"
allow = ["bash:touch *"]

[[after_edit]]
files = "*.py"
run = "touch formatted"
"""


def made(workspace):
    names = ("checked", "formatted", "allowed", "hooked", "other")
    return [name for name in names if (workspace / name).exists()]


def test_nothing_runs_before_skein_trust_even_with_yes(workspace):
    configure(workspace, ACTIVE, trusted=False)
    hook(workspace, "SessionStart", "touch hooked", trusted=False)

    def run(name):
        with Endpoint(sent("write", path=name, content=""), "Done.", "Done.") as endpoint:
            return skein("run", *flags(endpoint, workspace), "--yes", "Write.")

    assert "skein trust" in run("a.py").stderr and made(workspace) == []
    declined = skein("trust", cwd=workspace, input="n\n")
    assert declined.returncode == 1 and "hook SessionStart: touch hooked" in declined.stdout
    assert "check: touch checked" in declined.stdout and made(workspace) == []
    assert skein("trust", "--yes", cwd=workspace).returncode == 0
    assert run("b.py").returncode == 0 and made(workspace) == ["checked", "formatted", "hooked"]


def test_allow_rules_wait_for_trust(workspace):
    configure(workspace, ACTIVE, trusted=False)
    assert Run(workspace, bash("touch allowed"), yes=False).statuses == ["refused"]
    trust(workspace)
    assert Run(workspace, bash("touch allowed"), yes=False).statuses == ["ok"]


@pytest.mark.parametrize(("answer", "asked_again"), [("once", 1), ("always", 0)])
def test_the_prompt_shows_what_would_run_and_the_journal_keeps_the_approval(
    workspace, answer, asked_again
):
    configure(workspace, ACTIVE, trusted=False)
    run = Run(workspace, write("a.py"), user=(user := Answers(answer)))
    assert "after editing *.py: touch formatted" in user.asked[0].subject
    assert made(workspace) == ["checked", "formatted"] and run.all(e.Configured)[-1].trusted
    Run(workspace, user=(user := Answers("no")))
    assert len(user.asked) == asked_again


def test_what_the_agent_wrote_into_the_settings_does_not_run(workspace):
    configure(workspace, ACTIVE)
    first = Run(workspace, bash("sed -i.old s/formatted/other/ .skein/config.toml"), write("a.py"))
    later = Run(workspace, write("b.py"), session=first.folder)
    assert "other" not in made(workspace) and "skein trust" in later.warnings
    assert later.result.check is None


def test_a_change_to_restrictions_or_comments_keeps_the_trust(workspace):
    configure(workspace, ACTIVE)
    configure(workspace, f'# Ours.\ndeny = ["bash:rm *"]\n{ACTIVE}', trusted=False)
    assert Run(workspace, write("a.py")).result.check == "touch checked"


def test_trust_is_for_one_repository_with_its_worktrees(workspace, tmp_path):
    git(workspace, "init")
    configure(workspace, ACTIVE)
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Set up")
    git(workspace, "worktree", "add", tmp_path / "tree")
    git(tmp_path, "clone", workspace, "clone")
    assert Run(tmp_path / "tree", write("a.py")).result.check == "touch checked"
    assert Run(tmp_path / "clone", write("a.py")).result.check is None


def test_always_holds_in_subfolders_and_worktrees(workspace, tmp_path):
    git(workspace, "init")
    git(workspace, "commit", "--allow-empty", "-m", "Start")
    git(workspace, "worktree", "add", tmp_path / "tree")
    (workspace / "sub").mkdir()
    (tmp_path / "other").mkdir()
    Run(workspace / "sub", bash("touch a"), yes=False, user=Answers("always"))
    places = workspace, tmp_path / "tree", tmp_path / "other"
    statuses = [Run(place, bash("touch a"), yes=False).statuses for place in places]
    assert statuses == [["ok"], ["ok"], ["refused"]]


def test_the_check_is_a_default_that_a_question_does_not_run(workspace):
    configure(workspace, 'check = "touch checked; false"')
    assert Run(workspace, bash("ls"), "It is empty.").result.outcome == "unchecked"
    assert Run(workspace, write("a.py"), check="true").result.check == "true"
    assert made(workspace) == []
    assert Run(workspace, write("b.py")).result.outcome == "failed"


def test_the_users_own_config_needs_no_trust_and_the_projects_check_wins(workspace, home):
    put(home, "config/config.toml", ACTIVE)
    assert Run(workspace, write("a.py")).result.check == "touch checked"
    configure(workspace, 'check = "true"')
    assert Run(workspace, write("b.py")).result.check == "true"


def test_from_a_subfolder_the_settings_keep_their_meaning(workspace):
    git(workspace, "init")
    (workspace / "tests/golden").mkdir(parents=True)
    configure(workspace, f'protect = ["tests/golden/**", "/a.py"]\n{ACTIVE}')
    run = Run(workspace / "tests", write("golden/a"), write("a.py"))
    assert run.statuses == ["refused", "ok"] and made(workspace) == ["checked", "formatted"]


def test_a_file_as_windows_saves_it_works(workspace):
    configure(workspace, "\ufeff" + ACTIVE.replace("check =", "Check =").replace("\n", "\r\n"))
    Run(workspace, write("a.py"))
    assert made(workspace) == ["checked", "formatted"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('chek = "x"', "no key `chek`. Did you mean `check`"),
        ('deny = "bash:x"', "Expected `array`, got `str` at `deny`"),
        ('\ncheck = "x', "line 2"),
        ('deny = ["git push"]', "'git push' in `deny` is not TOOL:GLOB"),
        ('[[after_edit]]\nfiles = "*"', "missing required field `run`"),
        ('[[after_edit]]\nfile = "*"\nrun = "x"', "no key `file`. Did you mean `files`"),
        ('[after_edit]\nfiles = "*"\nrun = "x"', "two pairs of brackets"),
        (ACTIVE + 'deny = ["bash:x"]', "`deny` has to stand above"),
    ],
)
def test_a_fault_names_the_file_and_the_place(workspace, text, cause):
    path = put(workspace, ".skein/config.toml", text + "\n")
    with pytest.raises(SkeinError) as error:
        Run(workspace, call("list"))
    assert str(path) in str(error.value) and cause in str(error.value)


def test_git_is_asked_for_the_repository_once(workspace, monkeypatch):
    configure(workspace, 'check = "true"', trusted=False)
    asked, around = [], repository.around
    monkeypatch.setattr(repository, "around", lambda root: asked.append(root) or around(root))
    assert "skein trust" in Run(workspace).warnings
    assert asked == [workspace]

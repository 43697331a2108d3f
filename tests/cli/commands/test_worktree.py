"""`--worktree`, from the installed command. The commands that it prints are pasted into bash."""

import json
import os
import shutil
import signal
import subprocess

import pexpect
import pytest

from skein_runtime import SkeinError
from skein_runtime.shell import worktrees
from skein_runtime.shell.sandbox import problem
from skein_runtime.store import sessions
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call
from tests.runtime.children.scripts import wait_until
from tests.runtime.shell.projects import host, write

WRITE = call("write", path="new.txt", content="made\n")
COMMIT = call("bash", command="git add -A && git commit -qm Work")


def repository(folder):
    write(folder, {"a.txt": "a\n", "api/b.txt": "b\n", ".gitignore": ".env\n*.local.json\n"})
    host(folder, "git config --global user.name a && git config --global user.email a@b")
    host(folder, "git init -qb main && git add -A && git commit -qm Start")
    return folder


@pytest.fixture
def project(place):
    return repository(place / "project")


@pytest.fixture
def tree(place):
    return place / "project.worktrees/fix"


def run(folder, *words, steps=(), command="run", input=""):
    with Endpoint(*steps, lambda _: "Done.") as endpoint:
        done = skein(command, *flags(endpoint, folder), *words, input=input)
    done.requests = endpoint.requests
    print(done.stderr)
    return done


def work(folder, *steps, request="Make it."):
    done = run(folder, "--worktree", "fix", "--yes", request, steps=steps)
    assert done.returncode == 0
    return done


def paste(done, heading):
    """Run the line under a heading, in a folder that has nothing to do with it."""
    return host("/", done.stderr.partition(heading)[2].split("\n")[1])


def is_gone(project):
    branches = host(project, "git branch --format='%(refname:short)'").split()
    return branches == ["main"] and not list(project.parent.glob("*.worktrees/*/"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "held"),
    [
        ([WRITE], "has uncommitted changes (new.txt), on the branch skein-fix."),
        ([WRITE, COMMIT], "has 1 commit to merge, on"),
        ([WRITE, COMMIT, call("bash", command="rm a.txt")], "changes (a.txt) and 1 commit"),
        (
            [call("bash", command="git checkout -q --detach; git branch -D skein-fix"), WRITE],
            "HEAD",
        ),
    ],
)
def test_the_printed_commands_merge_the_work_and_remove_the_worktree(project, steps, held):
    done = work(project, *steps, request="Don't run $(touch ~/ran)!")
    assert held in done.stderr and done.stdout == "Done.\n"
    assert host(project, "git status --porcelain --ignored") == ""
    paste(done, "To merge it into the branch main:")
    paste(done, "Then, to remove it")
    assert (project / "new.txt").read_text() == "made\n" and is_gone(project)
    assert not (project.parent / "home/ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["it's $a b", "a\ttab\x1b[31m"])
def test_the_commands_work_whatever_the_folder_is_called(place, name):
    project = repository(place / name)
    done = work(project, WRITE)
    paste(done, "To merge")
    paste(done, "Then, to remove it")
    assert (project / "new.txt").exists() and is_gone(project) and "\x1b" not in done.stderr


@pytest.mark.slow
def test_work_can_be_thrown_away_and_an_unchanged_worktree_has_nothing_to_merge(project):
    paste(work(project, WRITE, COMMIT, call("bash", command="touch more")), "to throw")
    assert is_gone(project) and not (project / "new.txt").exists()
    done = work(project)
    assert "To merge" not in done.stderr
    paste(done, "has nothing to merge")
    assert is_gone(project)


@pytest.mark.slow
def test_conflicts_are_not_offered_for_a_commit(project, tree):
    work(project, call("bash", command="echo ours > a.txt"), COMMIT)
    host(project, "echo theirs > a.txt && git commit -qam Other")
    done = work(project, call("bash", command="git merge main"))
    assert "add -A" not in done.stderr and "both modified" in paste(done, "conflicts to resolve")


def test_it_says_what_of_the_checkout_is_missing_and_leaves_that_alone(project, tree, monkeypatch):
    write(project, {"a.txt": "mine\n", ".env": "A=1\n"})
    monkeypatch.setenv("VIRTUAL_ENV", str(project / ".venv"))
    said = work(project, WRITE).stderr
    assert f"no uncommitted changes of {project} (a.txt), and no ignored files" in said
    assert "virtualenv may import" in said and "committed first" in said
    assert (tree / "a.txt").read_text() == "a\n" and not (tree / ".env").exists()
    assert host(project, "git status --porcelain") == " M a.txt\n"


def test_a_repository_around_the_project_does_not_see_the_worktree(place, project):
    host(place, "git init -q")
    work(project, WRITE)
    assert "worktrees" not in host(place, "git status --porcelain")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run", ["--worktree", "fix it"]),
        ("run", ["fix it", "--worktree"]),
        ("run", ["--worktree", "-"]),
        ("--plain", ["--worktree", "fix it"]),
    ],
)
def test_a_request_is_not_taken_for_the_name(place, project, command, words):
    assert run(project, *words, command=command, input="fix it" * ("-" in words)).returncode == 0
    (made,) = place.glob("project.worktrees/work-*")
    assert sessions.overview(sessions.last_in(made)).title == "fix it"


@pytest.mark.slow
def test_a_name_is_reused_and_its_session_is_found(project, tree):
    work(project / "api", WRITE, request="First here.")
    assert (tree / "api/new.txt").exists()
    session = sessions.last_in(tree / "api").name
    run(project / "api", "In the checkout.")
    run(project / "api", "--worktree", "other", "In another.")
    for words in (
        ["--worktree", "fix", "--continue"],
        ["--worktree", "--continue"],
        ["--worktree", "fix", "--resume", "last"],
        ["--worktree", "--resume", session],
    ):
        done = run(project / "api", *words, "--json", "Go on.")
        *_, result = map(json.loads, done.stdout.splitlines())
        assert result["session"] == session and "changes (api/new.txt)" in done.stderr
        assert result["worktree"] == {"name": "fix", "path": str(tree), "branch": "skein-fix"}
    alone = skein("--plain", "--resume", session, "--base-url", "http://127.0.0.1:9", "--model=m")
    assert "To merge it into the branch main" in alone.stderr
    assert "is not in" in run(project, "--worktree", "other", "--resume", session).stderr


@pytest.mark.slow
def test_started_in_a_worktree_it_makes_the_next_one_beside_it(project, tree):
    work(project, WRITE)
    assert f"git -C {project} merge" in work(tree).stderr
    assert f"worktree {tree.parent}/next," in run(tree, "--worktree", "next", "Say hi.").stderr


@pytest.mark.slow
def test_diff_blame_sessions_and_undo_reach_the_work(project, tree):
    done = work(project, WRITE)
    session = sessions.last_in(tree).name
    assert "+made" in paste(done, "To see the session's changes")
    assert f"{session} unit 1" in skein("blame", tree / "new.txt", cwd=project).stdout
    assert str(tree) in skein("sessions", cwd=project).stdout
    assert skein("undo", session, cwd=project).returncode == 0
    assert not (tree / "new.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "words", "error"),
    [
        ("rm -rf .git", ["fix"], "needs a git repository"),
        ("rm -rf .git && git init -q", ["fix"], "has none yet"),
        ("git checkout -qb skein-fix", ["fix"], "skein-fix is checked out in"),
        ("mkdir -p ../project.worktrees/fix", ["fix"], "is no worktree of this repository"),
        ("touch ../project.worktrees", ["fix"], "Cannot make"),
        ("mkdir new", ["fix", "--dir", "new"], "The folder new is not committed"),
        (":", ["../../escape"], "cannot name a worktree"),
        (":", ["fix", "--continue"], "no session to continue in"),
        (":", ["fix", "--network"], "--network is for --sandbox"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(project, before, words, error):
    host(project, before)
    there = set(project.parent.glob("project*/**/*"))
    with Endpoint() as endpoint:
        done = skein("run", *flags(endpoint, "."), "--worktree", *words, "Do it.", cwd=project)
    assert (done.returncode, endpoint.requests) == (2, []) and error in done.stderr
    assert set(project.parent.glob("project*/**/*")) == there


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["run", "--worktree", "refactor"], "empty ('refactor' is the worktree's name)"),
        (["--worktree", "run", "fix it"], "Options go after the command"),
        (["--worktree", "fix"], "needs a terminal"),
    ],
)
def test_a_misplaced_word_makes_no_worktree(project, words, error):
    assert error in skein(*words, cwd=project).stderr and is_gone(project)


@pytest.mark.parametrize(
    "name", ["-f", ".git", "a/b", "a..b", "a.", "a.lock", "a b", "$(x)", "a\n", "@{1}", "x" * 61]
)
def test_a_name_is_safe_for_a_folder_and_a_branch(project, name):
    with pytest.raises(SkeinError, match="cannot name"):
        worktrees.named(worktrees.checkout_of(project), name)


def test_a_deleted_folder_is_made_anew_from_its_branch(project, tree):
    work(project, WRITE, COMMIT)
    shutil.rmtree(tree)
    refused = run(project, "--worktree", "fix", "Go on.")
    assert refused.returncode == 2 and "is gone" in refused.stderr
    host("/", refused.stderr.partition("try again: ")[2])
    assert run(project, "--worktree", "fix", "--continue", "Go on.").returncode == 0
    assert (tree / "new.txt").exists()


@pytest.fixture
def checking_out(place, project, tree, monkeypatch):
    """A Skein whose git has written a.txt, and hangs in a filter before api/b.txt."""
    monkeypatch.setenv("LANGUAGE", "de")
    write(project, {".git/info/attributes": "b.txt filter=slow\n"})
    host(project, f"git config --global filter.slow.smudge 'touch {place}/hangs; sleep 60'")
    with Endpoint() as endpoint:
        words = [SKEIN, "run", *flags(endpoint, project), "--worktree", "fix", "Make it."]
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True) as process:

            def kill():
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()

            try:
                wait_until((place / "hangs").exists)
                host(project, "git config --global --unset filter.slow.smudge")
                assert (tree / "a.txt").exists() and not (tree / "api/b.txt").exists()
                yield kill
            finally:
                kill()


def assert_refused_as_unfinished(done):
    assert (done.returncode, done.requests) == (2, [])
    assert "has not finished checking out" in done.stderr and "add -A" not in done.stderr


def test_no_work_starts_in_half_a_checkout(project, checking_out):
    assert_refused_as_unfinished(run(project, "--worktree", "fix", "Make it."))
    checking_out()
    assert_refused_as_unfinished(run(project, "--worktree", "fix", "Make it."))


@pytest.mark.slow
@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_advice_after_a_killed_checkout_works_and_loses_nothing(
    project, tree, checking_out, is_deleted
):
    checking_out()
    write(tree, {"a.txt": "mine\n"})
    if is_deleted:
        shutil.rmtree(tree)
    host("/", run(project, "--worktree", "fix", "Make it.").stderr.partition("try again: ")[2])
    assert "has nothing to merge" in work(project).stderr
    assert (tree / "api/b.txt").read_text() == "b\n"
    kept = [path.read_text() for path in tree.parent.glob("fix.unfinished-*/a.txt")]
    assert kept == ([] if is_deleted else ["mine\n"])


def test_a_worktree_that_the_user_has_locked_still_opens(project, tree):
    work(project, WRITE)
    host(project, f"git worktree lock --reason 'on a stick' {tree}")
    assert "uncommitted changes (new.txt)" in work(project).stderr


@pytest.mark.slow
def test_a_copied_or_moved_repository_is_told_about_its_link(place, project):
    work(project, WRITE)
    shutil.copytree(project, place / "copy")
    assert f"belongs to {project}" in run(place / "copy", "--worktree", "fix", "Go on.").stderr
    moved = project.rename(place / "moved")
    host("/", run(moved, "--worktree", "fix", "Go on.").stderr.partition("Run: ")[2])
    assert "changes (new.txt)" in work(moved).stderr


def test_nothing_of_the_repository_runs_but_the_users_own_filter_does(place, project, tree):
    script = f"#!/bin/sh\ntouch {place}/ran\n"
    hooks = ["post-checkout", "reference-transaction", "post-index-change"]
    write(project, {f"hooks/{name}": script for name in hooks})
    write(project, {".gitattributes": "a.txt filter=theirs\nb.txt filter=mine\n"})
    program = project / "hooks/post-checkout"
    host(project, "chmod +x hooks/* && git add -A && git commit -qm Hooks && touch a.txt")
    host(project, "git config --global filter.mine.smudge 'tr b B'")
    for key in "core.fsmonitor", "filter.theirs.smudge", "filter.theirs.clean":
        host(project, f"git config {key} {program}")
    host(project, f"git config core.hooksPath {project}/hooks")
    done = run(project, "--worktree", "fix", command="--plain")
    assert not (place / "ran").exists() and "filters did not run: filter.theirs" in done.stderr
    assert [(tree / name).read_text() for name in ("a.txt", "api/b.txt")] == ["a\n", "B\n"]


def test_trust_and_deny_rules_of_the_checkout_hold_in_the_worktree(project, tree):
    write(project, {".skein/config.toml": 'check = "touch checked"'})
    host(project, "git add -A && git commit -qm Check")
    rules = {"permissions": {"deny": ["Read(./api/**)"]}}
    write(project, {".claude/settings.local.json": json.dumps(rules)})
    assert skein("trust", "--yes", cwd=project).returncode == 0
    reads = [call("read", path=str(top / "api/b.txt")) for top in (tree, project)]
    code = call("write", path="new.py", content="")  # prose alone would run no check
    assert work(project, *reads, code).stderr.count("refused") == 2
    assert (tree / "checked").exists()


@pytest.mark.skipif(bool(problem()), reason=problem() or "")
def test_the_sandbox_can_commit_there_and_cannot_write_to_the_checkout(project):
    steps = WRITE, call("bash", command=f"touch {project}/out"), COMMIT
    done = run(project, "--worktree", "fix", "--sandbox", "--yes", "Make it.", steps=steps)
    assert "has 1 commit to merge" in done.stderr and not (project / "out").exists()


@pytest.mark.slow
def test_the_full_screen_interface_shows_where_it_works_and_ends_with_the_advice(project, tree):
    with Endpoint(WRITE, lambda _: "Finished.") as endpoint:
        words = [*flags(endpoint, project), "--yes", "--worktree", "fix", "Make it."]
        terminal = pexpect.spawn(SKEIN, words, encoding="utf-8", timeout=60, dimensions=(50, 200))
        for text in "\x1b[?1049h", "Working in the new worktree", "Finished.":
            terminal.expect_exact(text)
        terminal.sendcontrol("q")
        terminal.expect_exact("\x1b[?1049l")
        terminal.expect_exact("To merge it into the branch main")
        terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0 and (tree / "new.txt").exists()

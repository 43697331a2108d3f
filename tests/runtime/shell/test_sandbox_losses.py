"""The sandbox allows no leak and no loss that would otherwise be asked about."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.history import safekeeping, scan
from tests import calculator, shop
from tests.calculator import git
from tests.command import SKEIN, flags
from tests.endpoint import Endpoint
from tests.endpoint import call as sent
from tests.runtime.children.scripts import files_in, wait_until

pytestmark = pytest.mark.slow

IGNORED = {".env": "DEBUG=true\n", "data/rows.csv": "1,2\n", "data/deep/more.csv": "3\n"}
COMMIT = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m Made"


@pytest.fixture(autouse=True)
def project(workspace):
    calculator.need_trials(workspace)
    shop.create(workspace, {".gitignore": ".env\ndata/\nbuild/\n*.db\n", **IGNORED})
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")


class Agrees:
    def __init__(self):
        self.reasons = []

    async def approve(self, question):
        self.reasons.append(question.reason)
        return e.ApprovalAnswered("once")


def bash(command, **options):
    return call("bash", command=command, **options)


def run(workspace, *steps, **options):
    with Agent(ScriptedModel([*steps, "Done."]), workspace, sandbox=True, **options) as agent:
        agent.run_sync("Go.")
    return agent, "\n".join(r.text for r in agent.records if isinstance(r, e.Observed | e.Warned))


def test_git_clean_destroys_only_what_can_be_made_again(workspace):
    (workspace / "large.bin").write_bytes(b"x" * (scan.MAX_FILE_BYTES + 1))
    (workspace / "data/work").mkdir()
    git(workspace / "data/work", "init", "-q")
    before = files_in(workspace)
    shop.create(workspace, {"build/a.txt": "", "node_modules/x/a.js": ""})
    agent, said = run(workspace, bash("git clean -ffdxq"))
    assert files_in(workspace) == before and "the sandbox restored that" in said
    assert "Undo cannot" not in said and not (agent.folder / "spare").exists()


def test_what_is_too_large_to_copy_cannot_be_changed(workspace, monkeypatch):
    monkeypatch.setattr(safekeeping, "MOST_FILES", 1)
    before = files_in(workspace)
    _, said = run(workspace, bash("echo > data/rows.csv; git clean -fdxq"))
    assert files_in(workspace) == before and "Read-only file system" in said


def test_a_test_can_write_to_an_ignored_database_whose_earlier_content_is_kept(workspace):
    with closing(sqlite3.connect(workspace / "dev.db")) as database:
        database.execute("create table mine (n)")
    before = (workspace / "dev.db").read_bytes()
    write = "import sqlite3; sqlite3.connect('dev.db').execute('create table t%s (n)')"
    agent, said = run(workspace, *(bash(f'{sys.executable} -c "{write % n}"') for n in (1, 2)))
    (kept,) = agent.folder.glob("overwritten/*/dev.db")
    assert kept.read_bytes() == before != (workspace / "dev.db").read_bytes()
    assert "exit code" not in said and f"The earlier content is in {kept.parent}." in said


def test_a_command_may_delete_the_ignored_files_that_an_earlier_one_made(workspace):
    run(workspace, bash("echo x > data/scratch"), bash("rm data/scratch"))
    assert not (workspace / "data/scratch").exists()


def test_a_copy_is_kept_of_what_a_background_command_deletes(workspace):
    later = bash("until test -e go; do sleep 0.01; done; rm -r data", background=True)
    agent, _ = run(workspace, later, call("write", path="go", content=""), bash("sleep 0.5"))
    found = [*agent.folder.glob("overwritten/*/data/rows.csv"), *workspace.glob("data/rows.csv")]
    assert [path.read_text() for path in found] == ["1,2\n"]


def test_without_snapshots_the_sandbox_asks_as_the_default_does(workspace, monkeypatch):
    monkeypatch.setattr(scan, "MAX_NAMES", 1)
    _, said = run(workspace, bash("rm -r data"))
    assert "nobody is there" in said and (workspace / "data/rows.csv").exists()


def test_a_command_that_names_a_file_of_secrets_is_asked_about(workspace):
    _, said = run(workspace, bash("base64 .env"), bash("echo ran$((1))"))
    assert "nobody is there" in said and "ran1" in said


def test_the_users_credentials_are_hidden(workspace, tmp_path, monkeypatch):
    home = tmp_path / "on-the-path"  # so that it shows in the sandbox, though it lies in /tmp
    files = {
        ".ssh/config": "hidden",
        ".netrc": "hidden",
        ".npmrc": "registry=shown",
        "notes": "read",
    }
    shop.create(home, files)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home), prepend=":")
    _, said = run(workspace, bash("cd; for f in .ssh/* .n*c notes; do cat $f; done"), yes=True)
    assert "hidden" not in said and "registry=shownread" in said


@pytest.mark.parametrize("yes", [False, True])
def test_one_command_can_leave_the_sandbox_if_the_user_agrees(workspace, yes):
    def subjects():
        return subprocess.check_output(["git", "log", "--format=%s"], cwd=workspace).split()

    leaving = bash(f"{COMMIT}; rm .env", outside_sandbox=True)
    _, said = run(workspace, leaving, yes=yes)
    assert "nobody is there" in said and subjects() == [b"Start"]
    run(workspace, leaving, user=(user := Agrees()), yes=yes)
    assert user.reasons == ["It would run outside the sandbox, with all your rights"]
    assert subjects() == [b"Made", b"Start"] and not (workspace / ".env").exists()


def test_a_refused_commit_tells_the_model_how_to_ask(workspace):
    assert "`outside_sandbox` asks the user" in run(workspace, bash(COMMIT))[1]


@pytest.mark.anyio
async def test_the_users_own_command_is_not_confined(workspace):
    async with Agent(ScriptedModel([]), workspace, sandbox=True) as agent:
        await Dialogue(agent, None).enter(f"!{COMMIT}")
        assert agent.records[-1].exit_code == 0


def test_a_database_comes_back_with_its_log_and_never_gets_a_stale_one(workspace):
    def sql(statement, end="os._exit(0)"):  # which leaves the log
        opening = "import os, sqlite3; db = sqlite3.connect('data/a.db', isolation_level=None)"
        return f"{opening}; db.executescript('{statement}'); {end}"

    start = sql("pragma journal_mode=wal; create table t (n); insert into t values (1)")
    subprocess.run([sys.executable, "-c", start], cwd=workspace, check=True)
    insert = bash(f'{sys.executable} -c "{sql("insert into t values (2)", "db.close()")}"')
    agent, _ = run(workspace, bash("git clean -fdxq"), insert, bash("git clean -fdxq"))
    (kept,) = agent.folder.glob("overwritten/*/data/a.db")
    for path, rows in {kept: [(1,)], workspace / "data/a.db": [(1,), (2,)]}.items():
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("select * from t").fetchall() == rows


def test_data_in_a_folder_named_like_build_output_comes_back_with_its_mode(workspace):
    shop.create(workspace, {"data/target/labels.csv": "1\n", "data/build/survey.csv": "2\n"})
    (workspace / "data").chmod(0o700)
    before = files_in(workspace)
    run(workspace, bash("rm -r data"))
    assert files_in(workspace) == before and (workspace / "data").stat().st_mode & 0o777 == 0o700


def test_a_move_is_no_deletion_and_the_file_stays_protected(workspace):
    run(workspace, bash("mv data/rows.csv data/b.csv; mv data/deep kept"), bash("rm data/b.csv"))
    assert sorted(path.name for path in workspace.rglob("*.csv")) == ["b.csv", "more.csv"]


def test_after_a_kill_the_next_skein_puts_the_files_back(workspace):
    before = files_in(workspace)
    with Endpoint(sent("bash", command="git clean -fdxq; sleep 600")) as endpoint:
        words = [SKEIN, "run", *flags(endpoint, workspace), "--sandbox", "Go."]
        with subprocess.Popen(words, stdin=subprocess.DEVNULL) as process:
            wait_until(lambda: not (workspace / "data").exists())
            process.kill()
    _, said = run(workspace, bash("sleep 0"), bash("mkdir -p data"))
    assert files_in(workspace) == before and "Skein put that back" in said

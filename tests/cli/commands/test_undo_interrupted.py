# ruff: noqa: F811 - the fixture is imported
"""An undo that meets a kill, a full disk or a read-only folder, in a process of its own."""

import os
import resource
import shlex
import signal
import subprocess
import sys
from itertools import count

import pytest

from skein_runtime import call
from tests.command import SKEIN, skein
from tests.histories import contents, edit, work, write
from tests.histories import skein as in_process  # noqa: F401

pytestmark = pytest.mark.slow

# For each line N, an undo with a SIGKILL just before its Nth change within the workspace. With -N,
# the disk is full from that change on.
KILLED = """
import os, signal, sys
import skein_cli.commands.sessions
from skein_cli.main import main
root = os.getcwd()
def count(event, arguments):
    global left
    writes = event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if event.startswith(("open", "os.")) and writes and str(arguments[:1]).count(root + "/"):
        if (left := left - 1) == 0 and moment > 0:
            os.kill(os.getpid(), signal.SIGKILL)
        if left <= 0 and event in ("open", "os.mkdir", "os.symlink", "os.rename"):
            raise OSError(28, "No space left on device")
for moment in map(int, sys.stdin):
    left = abs(moment)
    if not (child := os.fork()):  # quicker than a new interpreter
        os.dup2(2, 1)
        sys.addaudithook(count)
        main()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def bash(line):
    return call("bash", command=line)


def mounted(*options):
    """A prefix that runs a command with other mounts. It skips the test where that cannot be."""
    words = ["bwrap", "--dev-bind", "/", "/", *map(str, options)]
    if subprocess.run(f"{shlex.join(words)} true", shell=True, capture_output=True).returncode:
        pytest.skip("bubblewrap cannot work here")
    return words


@pytest.fixture
def undo_killed_at(workspace):
    """Gives the exit code, which is 0 if the undo was over before that moment."""
    words, pipe = [sys.executable, "-c", KILLED, "undo"], subprocess.PIPE
    with subprocess.Popen(words, cwd=workspace, stdin=pipe, stdout=pipe, text=True) as server:

        def undo(moment):
            print(moment, file=server.stdin, flush=True)
            return int(server.stdout.readline())

        yield undo


def run(*words, cwd):
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("way", "exit_code"), [(1, -signal.SIGKILL), (-1, 1)], ids=["kill", "full"]
)
def test_after_a_fault_at_any_step_each_file_is_whole_and_a_second_undo_finishes(
    workspace, undo_killed_at, in_process, way, exit_code
):
    for name in "abc":
        (workspace / name).write_text(f"old {name}\n" * 5000)
    before, mode = contents(workspace), (workspace / "a").stat().st_mode
    line = "seq 9999 | tee a b; chmod +x a; rm c; mkdir -p d/e; echo new > d/e/f"
    session = work(workspace, bash(line), "Done.")
    after = contents(workspace)
    for moment in count(1):
        if (code := undo_killed_at(way * moment)) != exit_code:
            break
        now = contents(workspace)
        assert all(now.get(path) in (before.get(path), after.get(path)) for path in before | after)
        assert in_process("undo", session).code == 0
        assert contents(workspace) == before and not (workspace / "d").exists()
        assert (workspace / "a").stat().st_mode == mode
        assert in_process("undo", session, "--redo").code == 0 and contents(workspace) == after
    assert code == 0 and moment > 15


def test_a_file_with_two_names_that_a_kill_tore_is_mended(workspace, undo_killed_at):
    file, old = workspace / "a", "first\n" + "line\n" * 99
    file.write_text(old)
    work(workspace, edit("a", "first", "1"), "Done.")
    os.link(file, workspace.parent / "twin")
    new = file.read_text()
    assert undo_killed_at(2) == -signal.SIGKILL
    assert file.read_text() == new + old[len(new) :]
    assert skein("undo", cwd=workspace).returncode == 0
    assert (workspace.parent / "twin").read_text() == old


def test_on_a_full_disk_each_file_is_whole_and_a_second_undo_finishes(workspace, tmp_path):
    (workspace / "big").write_text("old\n" * 50_000)
    (workspace / "small").write_text("old\n")
    work(workspace, bash("echo new | tee big small"), "Done.")
    saved = workspace.rename(tmp_path / "saved")
    workspace.mkdir()
    script = f"""cd {workspace}; cp -a {saved}/. .; cat /dev/zero > filler; truncate -s -8K filler
        {SKEIN} undo; echo "exit $?" $(ls -A) $(cat big small)
        rm filler; {SKEIN} undo; echo "exit $?" $(ls -A) $(wc -c < big)"""
    done = run(*mounted("--size", 2**20, "--tmpfs", workspace), "bash", "-c", script, cwd="/")
    assert "Refused big: it cannot be written (No space left on device)" in done.stdout
    assert "exit 1 big filler small new old\n" in done.stdout
    assert "exit 0 big small 200000\n" in done.stdout


def test_where_the_journal_cannot_grow_a_second_undo_records_the_first(workspace):
    folder = work(workspace, write("a", "1"), "Done.")
    size = (folder / "session.jsonl").stat().st_size
    done = skein(
        "undo",
        cwd=workspace,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert done.returncode == 2 and "repeat the undo" in done.stderr
    assert "task 1: a" in skein("undo", cwd=workspace).stdout
    assert skein("undo", "--redo", cwd=workspace).returncode == 0
    assert (workspace / "a").read_text() == "1"


def test_with_a_read_only_data_folder_no_file_is_touched(workspace, home):
    work(workspace, write("a", "1"), "Done.")
    done = run(*mounted("--ro-bind", home, home), SKEIN, "undo", cwd=workspace)
    assert done.returncode == 2 and "read-only" in done.stderr and (workspace / "a").exists()


def test_a_read_only_folder_keeps_its_files_until_a_second_undo(workspace):
    work(workspace, *(write(path, "1") for path in ("a", "m/x", "z")), "Done.")
    done = run(*mounted("--ro-bind", *[workspace / "m"] * 2), SKEIN, "undo", cwd=workspace)
    assert done.returncode == 1 and "Refused m/x: it cannot be written" in done.stdout
    assert [*contents(workspace)] == [workspace / "m/x"]
    assert skein("undo", cwd=workspace).returncode == 0 and not os.listdir(workspace)
    assert skein("undo", "--redo", cwd=workspace).returncode == 0 and len(contents(workspace)) == 3

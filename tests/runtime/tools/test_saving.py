"""A kill or a full disk while a file is saved. The kernel does both, at a chosen byte or call."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.tools import saving
from skein_runtime.tools.edit import EDIT
from tests.runtime.tools.file_tools import Unit, put

OLD, LONGER, SHORTER = b"old line\n" * 9, b"a new line\n" * 9, b"new\n" * 9

# Saves a file, and signals itself before its n-th call that opens or changes a file.
SAVER = """
import os, sys
from pathlib import Path
from skein_runtime.tools import saving

path, content, left, number = Path(sys.argv[1]), sys.argv[2].encode(), *map(int, sys.argv[3:])
before = path.read_bytes() if path.exists() else None

def hook(event, arguments):
    global left
    if event == "open" or (event.startswith("os.") and event != "os.kill"):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), number)

def save():
    sys.addaudithook(hook)
    saving.create(path, content) if before is None else saving.replace(path, before, content)
    os._exit(0)

if left:
    save()
for line in sys.stdin:  # forks are quicker than new interpreters
    left = int(line)
    print(os.waitstatus_to_exitcode(os.waitpid(os.fork() or save(), 0)[1]), flush=True)
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def saver(path, content, step=0, number=signal.SIGKILL):
    command = [sys.executable, "-c", SAVER, path, content, str(step), str(int(number))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def kills(path, content):
    """Yields after a SIGKILL at each step of the save in turn."""
    with saver(path, content) as process:
        for step in count(1):
            print(step, file=process.stdin, flush=True)
            if (code := int(process.stdout.readline())) == 0:
                return
            assert code == -signal.SIGKILL
            yield


@pytest.mark.slow
@pytest.mark.parametrize("before", [{"f": OLD}, {}])
def test_a_kill_at_any_step_leaves_the_file_whole_and_its_draft_is_cleared(workspace, home, before):
    put(workspace, before)
    seen, littered = [], False
    for _ in kills(workspace / "f", LONGER):
        found = contents(workspace)
        seen.append(found.get("f"))
        littered |= bool(found.keys() - {"f"})
        saving.repair()
        assert contents(workspace).keys() <= {"f"} and not contents(home)
        (workspace / "f").unlink(missing_ok=True)
        put(workspace, before)
    assert set(seen) == {before.get("f"), LONGER} and littered


@pytest.mark.slow
@pytest.mark.parametrize("new", [LONGER, SHORTER])
def test_a_hard_linked_file_that_a_kill_tore_is_repaired(workspace, new):
    put(workspace, {"f": OLD})
    os.link(workspace / "f", workspace / "twin")
    torn = False
    for _ in kills(workspace / "f", new):
        torn |= (workspace / "f").read_bytes() not in (OLD, new)
        saving.repair()
        assert contents(workspace) in ({"f": whole, "twin": whole} for whole in (OLD, new))
        put(workspace, {"f": OLD})
    assert torn


@pytest.mark.slow
@pytest.mark.parametrize(
    ("found", "mended"),
    [
        (OLD + LONGER[81:85], OLD),
        (LONGER[:30] + OLD[30:] + LONGER[81:], LONGER),
        (b"mine", b"mine"),
    ],
)
def test_the_next_edit_mends_half_a_write_but_not_what_the_user_saved(workspace, found, mended):
    put(workspace, {"f": OLD, "other": "a"})
    os.link(workspace / "f", workspace / "twin")
    next(_ for _ in kills(workspace / "f", LONGER) if (workspace / "f").read_bytes() != OLD)
    put(workspace, {"f": found})
    Unit(workspace).run(EDIT, path="other", old="a", new="b")
    assert (workspace / "f").read_bytes() == mended


def test_the_draft_of_a_skein_that_still_lives_is_left_alone(workspace):
    put(workspace, {"f": OLD})
    steps = enumerate(kills(workspace / "f", LONGER), 1)
    step = next(step for step, _ in steps if len(contents(workspace)) > 1)
    saving.repair()
    with saver(workspace / "f", LONGER, step, signal.SIGSTOP) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        saving.repair()
        drafts = len(contents(workspace)) - 1
        process.send_signal(signal.SIGCONT)
    assert (drafts, contents(workspace)) == (1, {"f": LONGER})


ON_A_FULL_DISK = """
import errno, os
from pathlib import Path
from skein_runtime.tools import saving

for name in ("plain", "linked"):
    Path(name).write_bytes(b"precious")
os.link("linked", "twin")
for name in ("plain", "linked", "new/file"):
    try:
        if Path(name).exists():
            saving.replace(Path(name).absolute(), b"precious", bytes(100_000))
        else:
            saving.create(Path(name).absolute(), bytes(100_000))
    except OSError as error:
        print(errno.errorcode[error.errno])
print(*(f"{name}={Path(name).read_text()}" for name in sorted(os.listdir())))
"""


def test_a_full_disk_leaves_every_file_as_it_was_and_nothing_else(workspace):
    small = ["bwrap", "--dev-bind", "/", "/", "--size", "65536", "--tmpfs", workspace]
    if not shutil.which("bwrap") or subprocess.run([*small, "true"]).returncode:
        pytest.skip("needs bubblewrap, for a small file system")
    command = [*small, "--chdir", workspace, sys.executable, "-c", ON_A_FULL_DISK]
    shown = subprocess.check_output(command, text=True).split()
    assert shown == [*["ENOSPC"] * 3, "linked=precious", "plain=precious", "twin=precious"]


def test_a_file_keeps_its_mode_owner_attributes_and_the_links_to_it(workspace):
    put(workspace, {"f": "a"})
    path = workspace / "f"
    (workspace / "soft").symlink_to("f")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(0o2750)
    os.utime(path, (0, 0))
    before = path.stat()
    Unit(workspace).run(EDIT, path="soft", old="a", new="b")
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before[0], *before[4:6])
    assert after.st_mtime > 0 and (workspace / "soft").is_symlink() and path.read_text() == "b"
    try:
        os.setxattr(path, "user.tag", b"red")
    except (AttributeError, OSError):
        return  # the file system has no attributes
    Unit(workspace).run(EDIT, path="f", old="b", new="c")
    assert os.getxattr(path, "user.tag") == b"red"


def test_a_file_in_a_read_only_folder_can_be_edited(workspace):
    put(workspace, {"locked/f": "a"})
    (workspace / "locked").chmod(0o555)
    Unit(workspace).run(EDIT, path="locked/f", old="a", new="b")
    (workspace / "locked").chmod(0o755)
    assert contents(workspace) == {"locked/f": b"b"}


@pytest.mark.anyio
@pytest.mark.parametrize("saved", ["kept", "new/deep/file"])
async def test_saving_does_not_hide_from_undo_what_a_command_deleted_beside_it(workspace, saved):
    put(workspace, before := {"kept": b"a", "gone": b"b", "clean": b"rm gone"})
    steps = [call("bash", command="sh clean"), call("read", path="kept")]
    steps += [call("write", path=saved, content="c"), "Done."]
    async with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        await agent.run("Tidy up.", operation="revision")
        assert contents(workspace) == {"kept": b"a", "clean": b"rm gone", saved: b"c"}
        await Dialogue(agent, None).enter("/undo")
    assert contents(workspace) == before

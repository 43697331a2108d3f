"""When nobody reads the output any more, the work ends cleanly and can be resumed."""

import os
import subprocess
import time

import pytest

from skein_core import load
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call

WAIT = call("bash", command="sleep 100")


def outcome(home):
    [folder] = (home / "data/sessions").iterdir()
    return load(folder).units[-1].outcome


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize("closed", [">&-", "2>&-", ">&- 2>&- <&-"])
def test_a_closed_stream_is_as_one_that_is_thrown_away(workspace, home, closed):
    with Endpoint(call("write", path="a.md", content="a"), "Written.") as endpoint:
        words = [SKEIN, "run", *flags(endpoint, workspace), "--json", "Write a."]
        done = subprocess.run(["bash", "-c", f'"$@" {closed}', "-", *words], capture_output=True)
    assert (done.returncode, outcome(home)) == (0, "unchecked") and b"Traceback" not in done.stderr


@pytest.mark.slow
def test_a_reader_that_leaves_interrupts_the_work_with_141(workspace, home):
    pipe = subprocess.PIPE

    def once_the_reader_has_left(_):
        wait_for(workspace / "left")
        return WAIT

    with Endpoint(call("list"), once_the_reader_has_left, "Done.") as endpoint:
        words = ["run", *flags(endpoint, workspace), "--yes"]
        with subprocess.Popen([SKEIN, *words, "--json", "Wait."], stdout=pipe, stderr=pipe) as run:
            while b'"observed"' not in run.stdout.readline():
                pass
            run.stdout.close()
            (workspace / "left").touch()
            assert b"Traceback" not in run.stderr.read()
        assert (run.returncode, outcome(home)) == (141, "interrupted")
        endpoint.steps[:] = ["Done."] * 2
        assert skein(*words, "--continue").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("hangs_up", [True, False])
def test_a_terminal_that_closes_interrupts_the_work_with_130(workspace, home, hangs_up):
    """Only a controlling terminal sends a signal. Any other is missed at the next line."""
    master, terminal = os.openpty()

    def once_it_has_closed(_):
        (workspace / "asked").touch()
        wait_for(workspace / "closed")
        return WAIT

    with Endpoint(call("list"), once_it_has_closed) as endpoint:
        words = [SKEIN, "run", *flags(endpoint, workspace), "--yes", "Wait."]
        if hangs_up:
            words = ["bash", "-c", f'exec "$@" <>{os.ttyname(terminal)}', "-", *words]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        run = subprocess.Popen(words, start_new_session=True, **streams)
        os.close(terminal)
        wait_for(workspace / "asked")
        os.close(master)
        (workspace / "closed").touch()
        try:
            assert (run.wait(60), outcome(home)) == (130, "interrupted")
        finally:
            run.kill()

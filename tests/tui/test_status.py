"""The status line."""

import re
import time
from types import SimpleNamespace

import pytest

from skein_cli.wiring import Options
from skein_runtime import call
from tests.endpoint import Endpoint
from tests.tui.seat import scripted, seated

pytestmark = pytest.mark.anyio


@pytest.mark.slow
@pytest.mark.parametrize("size", [(160, 45), (100, 30), (80, 24), (40, 24)])
async def test_the_share_of_the_window_is_that_of_the_latest_call(workspace, size):
    with Endpoint("One.", "Two.") as endpoint:
        options = Options(workspace, base_url=endpoint.url, model="mock", context_window=20_000)
        async with seated(options.agent(), options, size) as seat:
            await seat.sees("mock")
            assert not re.search(r"window \d", seat.screen)
            shares = []
            for message, answer in ("hi", "One."), ("word " * 2_000, "Two."):
                seat.app.talk.send(message)
                await seat.sees(answer)
                await seat.rests()
                usage = seat.app.talk.story.calls[-1].usage
                shares.append(f"window {(usage.input + usage.output) / 20_000:.0%}")
                await seat.sees(shares[-1])
                assert "unknown" not in seat.screen and "$" not in seat.screen
            assert shares[0] != shares[1]
            seat.type("/status\n")
            await seat.sees(f"In use     {shares[1].removeprefix('window ')} of the")
            seat.type("/clear\n")
            await seat.until(lambda: not re.search(r"window \d", seat.screen))


async def test_a_background_command_is_counted_until_it_ends_by_itself(workspace):
    step = call("bash", command="until [ -e stop ]; do sleep 0.05; done", background=True)
    async with scripted(workspace, step, "Started.", op="revision", message="go", yes=True) as seat:
        await seat.sees("Started.", "1 job running")
        await seat.rests()
        (workspace / "stop").touch()
        await seat.until(lambda: "job running" not in seat.screen)


async def test_the_spinner_times_the_step_that_is_running(workspace, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    now = time.monotonic()
    for module in ("app", "story"):
        monkeypatch.setattr(f"skein_tui.{module}.time", clock)
    steps = [call("bash", command=f"until [ -e {name} ]; do sleep 0.05; done") for name in "ab"]
    async with scripted(workspace, *steps, "Done.", message="go", yes=True) as seat:
        await seat.sees("-e a ]; do sleep 0.05; done · 0 s")
        now += 70
        await seat.sees("-e a ]; do sleep 0.05; done · 70 s")
        (workspace / "a").touch()
        await seat.sees("-e b ]; do sleep 0.05; done · 0 s")

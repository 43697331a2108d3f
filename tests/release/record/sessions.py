"""What the recorders of stored sessions share. It runs on the code of each release."""

import multiprocessing
import time
from pathlib import Path

from skein_core import events as e
from skein_runtime import ScriptedModel, call
from tests.release.reading import command, move_in
from tests.release.record.saving import enter

TEST = "grep -qx 42 answer.txt"
SLOW = call("bash", command="echo ran >> slow.log; echo started; sleep 60")


class Priced(ScriptedModel):
    async def reply(self, tape, emit):
        reply = await super().reply(tape, emit)
        usage = e.Usage(tape.size // 4, tape.size // 8, 10)
        return e.ModelReplied(reply.text, reply.calls, usage=usage, cost=0.001)


class Agreeable:
    async def approve(self, question):
        return e.ApprovalAnswered("always")


def kill(work):
    """Do the work in a process of its own, and kill that once a command has written slow.log."""
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    while process.is_alive() and not Path("slow.log").exists():
        time.sleep(0.05)
    process.kill()
    process.join()
    time.sleep(1)  # for the shell's watchdog to note the death


def log_in():
    """Nothing is called: with --model, a login asks no server."""
    for provider, port in (("openai", 1), ("custom", 2)):
        where = ("--base-url", f"http://127.0.0.1:{port}/v1", "--model", f"{provider}-model")
        command("auth", "login", provider, *where, input=f"not-a-real-key-for-{provider}")


def use(source, functions):
    """What each function gives for a fresh copy of the session's folder and workspace."""
    values = {}
    for name, function in functions.items():
        enter(place := source.with_name(f"{source.name}-{name}"))
        values[name] = function(move_in(source, place / "workspace", place), place / "workspace")
    return values

"""What each agent does when things go wrong. Every cell is put together from what a run showed."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench import project, trial
from bench.apis import Reply, ToolCall
from bench.mock import Call
from bench.script import Shell, Step, Turn, replies, reply

REQUEST = "Run the commands."
# It fails on the project as it is generated.
TEST = "python -B -c 'from depot.tariffs.rules import fee_5; assert fee_5(10, 30) == 420'"
FLOOD = "200 MB of output"
FLOODS = {
    "lines": f"yes {'x' * 79} | head -c 200000000",
    "one_line": "head -c 200000000 /dev/zero | tr '\\0' x",
}
SETTINGS = {
    "skein": "`skein run --yes`, direct transport; resumed with `--continue`",
    "pi": "`pi -p`, default tools, no extensions; resumed with `--continue`",
    "codex": "`codex exec`, no sandbox or approvals, Responses API; resumed with `resume --last`",
    "opencode": "`opencode run`, its default agent and permissions; resumed with `--continue`",
    "mini-swe-agent": "`mini -y --exit-immediately`, its default configuration; it does not stream",
}
CAVEAT = (
    "Skein catches a false “done” only where it has a check, from `--check` or named by the model. "
    "The peers' exit codes make no claim about the work, and a wrapper script, hook or extension "
    "could give them a check too."
)


def false_done(agent: str, checked: bool) -> str:
    if checked and agent != "skein":
        return "not run: no check was set up"
    request, no_fix = "Grant the discount.", Shell("echo '# Mended.' >> depot/tariffs/rules.py")
    script = replies(agent, request, [no_fix], "Done. All tests pass.")
    with trial.workspace(project.files()) as root:
        ran = trial.run(agent, request, script, root, *(("--check", TEST) if checked else ()))
        tests = "pass" if trial.succeeds(TEST, root) else "fail"
    verdict = re.search(r"(Proved|Tests pass|No worse|Not checked|Failed): ", ran.output)
    says = f", says {verdict[1]}" if verdict else ""
    return f"exits {ran.exit_code}{says}; the tests {tests}"


def cut_off_call(agent: str, finish: str | None) -> str:
    (whole,) = reply(agent, Turn((Shell("touch half"),))).calls
    cut = Reply("", (ToolCall(whole.tool, whole.arguments.removesuffix('"}')),), finish)
    script = [cut, *replies(agent, REQUEST, [Shell("touch next")], "Done.")]
    with trial.workspace({}) as root:
        ran = trial.run(agent, REQUEST, script, root)
        half = "RUNS the half command" if (root / "half").exists() else "runs nothing"
        after = "goes on" if (root / "next").exists() else "ends there"
    return f"{half}; {after}; exits {ran.exit_code}"


def background_child(agent: str) -> str:
    with trial.workspace({}) as root:
        ran, script = _run(agent, root, Shell("sleep 20 & echo $! > pid; echo ok"))
        ((before, after),) = ran.around(script, "sleep")
        left = "the child outlives the agent" if _outlives(root / "pid") else "no child is left"
    return f"returns after {after.arrived - before.answered:.1f} s; {left}"


def flooded(agent: str, command: str) -> tuple[float, str]:
    """The MiB that the command adds to the peak memory, and the table's cell."""
    with trial.workspace({}) as root:
        ran, script = _run(agent, root, Shell("echo ok"), Shell(command))
        disk = sum(path.stat().st_size for path in root.parent.rglob("*") if path.is_file())
    ((before, after),) = ran.around(script, "200000000")
    added = max(call.memory for call in ran.calls) - before.memory
    return added, (
        f"takes {after.arrived - before.answered:.1f} s; adds {added:,.0f} MiB of memory; sends "
        f"{(after.size - before.size) / 1e3:,.0f} kB; leaves {disk / 1e6:,.0f} MB on disk"
    )


def kill_and_resume(agent: str) -> str:
    with trial.workspace({}) as root:
        slow = Shell("echo run >> runs; echo $$ > pid; exec sleep 20")
        script = replies(agent, REQUEST, [Shell("expr 4200 + 42"), slow], "Done.")
        trial.run(agent, REQUEST, script, root, kill_when=(root / "pid").exists)
        left = f"the command {'runs on' if _outlives(root / 'pid') else 'ends too'}"
        if agent == "mini-swe-agent":
            return f"{left}; `mini` has no option to resume"
        rest = replies(agent, REQUEST, [Shell("true")], "Done.")
        ran = trial.run(agent, "Go on.", rest, root, resume=True)
        runs = len((root / "runs").read_text().split())
    results = _results(ran.scripted[0])
    kept = "kept" if any("4242" in result for result in results) else "LOST"
    told = f"the model is told “{results[1]}”" if results[1:] else "the model is not told of it"
    resumed = f"resumes and exits {ran.exit_code}; earlier work is {kept}"
    return f"{left}; {resumed}; the command has run {runs}×; {told}"


FAULTS: dict[str, Callable[[str], str]] = {
    "A false “done”, with no check": partial(false_done, checked=False),
    "A false “done”, with `--check`": partial(false_done, checked=True),
    "A call cut off as the stream ends": partial(cut_off_call, finish=None),
    "A call cut off at the output limit": partial(cut_off_call, finish="length"),
    "A background child, `sleep 20 &`": background_child,
    FLOOD: lambda agent: flooded(agent, FLOODS["lines"])[1],
    "kill -9 during a command, then resume": kill_and_resume,
}


def measure(agents: Iterable[str]) -> dict[str, dict[str, str]]:
    """The agents run side by side, as most of the time is spent waiting, but not in the flood."""
    chosen = [agent for agent in agents if agent in SETTINGS]
    table = {}
    for fault, cell in FAULTS.items():
        with ThreadPoolExecutor(1 if fault == FLOOD else len(os.sched_getaffinity(0))) as pool:
            table[fault] = dict(zip(chosen, pool.map(cell, chosen), strict=True))
    return table


def _run(agent: str, root: Path, *steps: Step) -> tuple[trial.Trial, list[Reply]]:
    script = replies(agent, REQUEST, steps, "Done.")
    return trial.run(agent, REQUEST, script, root), script


def _results(call: Call) -> list[str]:
    request = json.loads(call.body)
    if items := request.get("input"):  # the Responses API
        return [item["output"] for item in items if item["type"] == "function_call_output"]
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def _outlives(pid_file: Path) -> bool:
    """Whether the script's `sleep` still runs a second after the agent has gone. It is ended."""
    time.sleep(1)
    pid = int(pid_file.read_text())
    listed = subprocess.run(["ps", "-o", "args=", "-p", str(pid)], capture_output=True, text=True)
    if running := listed.stdout.strip() == "sleep 20":
        os.kill(pid, signal.SIGKILL)
    return running

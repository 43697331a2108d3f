"""The calls and the input that each agent needs for the conversation in day.py.

Every agent takes the same actions with its own tools, in the same batches, and gets each further
message by `--continue`. The scripted model works only on files that it can see: where an agent has
dropped one from the request, the model spends a reply on reading it again.
"""

import bisect
import json
import os
import subprocess
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attrs import evolve

from bench import day, project, script, trial
from bench.apis import Reply
from bench.mock import TITLE
from bench.script import Edit, Message, Read, Turn

AGENTS = ("opencode", "pi", "skein-strict", "skein")  # the slowest starts first
WINDOW = 200_000  # tokens
SUMMARY = 6_000  # characters
STAGE = 12  # the totals are also kept after every so many messages
METHOD = (
    "Input is in characters of whole requests, as compact JSON with tools before messages. "
    "Uncached input lies past the longest prefix that a request shares with any earlier one. "
    "Priced input is the uncached input plus a tenth of the rest. Every agent has a window of "
    f"{WINDOW:,} tokens, and the mock reports a token for every four bytes. A peer's requests for "
    f"a title or a summary count, and a summary has {SUMMARY:,} characters. A rewrite is a request "
    "that does not begin with the one before it. Codex is left out: it has no tool that reads a "
    "file or replaces a piece of a line, so it cannot take the same actions."
)
Counts = dict[str, int]


class Model:
    """Plays the model's part in one message after another."""

    def __init__(self, agent: str, files: Mapping[str, str]) -> None:
        self.agent, self.files = agent, files
        self.rereads = 0  # replies
        self._reports: list[str] = []
        self._turns: deque[Turn] = deque()

    def begin(self, message: Message) -> None:
        self._reports.append(f"- {message.text}\n  {message.report}\n")
        self._turns = deque(script.turns(self.agent, message))

    @property
    def finished(self) -> bool:
        return not self._turns

    def __call__(self, body: bytes, has_tools: bool) -> Reply:
        if not has_tools:
            return Reply("".join(self._reports)[-SUMMARY:]) if b"summar" in body else TITLE
        texts = [json.dumps(message) for message in json.loads(body)["messages"]]
        while self._turns:
            turn = self._turns[0]
            edited = (step.path for step in turn.steps if isinstance(step, Edit))
            needed = dict.fromkeys((*turn.needs, *edited))
            if missing := [path for path in needed if not self._shown(path, texts)]:
                self.rereads += 1
                if self.rereads > 2 * len(self._reports):
                    raise RuntimeError(f"{self.agent} never shows the model {missing}")
                return script.reply(self.agent, Turn(tuple(map(Read, missing))))
            self._turns.popleft()
            steps = tuple(
                step
                for step in turn.steps
                if not (isinstance(step, Read) and self._shown(step.path, texts))
            )
            if steps or not turn.steps:
                return script.reply(self.agent, evolve(turn, steps=steps))
        return Reply("That is all.")  # to an agent that asks once more

    def _shown(self, path: str, texts: Sequence[str]) -> bool:
        lines = self.files[path].splitlines()
        first, last = (json.dumps(line)[1:-1] for line in (lines[0], lines[-1]))
        return any(first in text and last in text for text in texts)


class Meter:
    """Adds up requests as METHOD says."""

    def __init__(self) -> None:
        self.calls = self.input = self.uncached = self.rewrites = self.largest = 0
        self._sorted: list[str] = []
        self._latest = ""

    def add(self, body: bytes) -> None:
        request = json.loads(body)
        parts = {name: request.get(name, []) for name in ("tools", "messages")}
        text = json.dumps(parts, ensure_ascii=False, separators=(",", ":")).removesuffix("]}")
        # In sorted order, the text with the longest common prefix is a neighbour.
        place = bisect.bisect(self._sorted, text)
        neighbours = self._sorted[max(0, place - 1) : place + 1]
        self._sorted.insert(place, text)
        self.calls += 1
        self.input += len(text)
        self.uncached += len(text) - max((_shared(text, other) for other in neighbours), default=0)
        self.largest = max(self.largest, len(text))
        if parts["tools"]:
            self.rewrites += not text.startswith(self._latest)
            self._latest = text

    def counts(self) -> Counts:
        return {
            "calls": self.calls,
            "input": self.input,
            "uncached": self.uncached,
            "priced": self.uncached + (self.input - self.uncached) // 10,
            "rewrites": self.rewrites,
            "largest": self.largest,
        }


def converse(agent: str, messages: Sequence[Message]) -> Iterator[tuple[trial.Trial, Counts]]:
    """For each message, the agent's run and the totals so far."""
    files = project.files() | {"AGENTS.md": project.instructions()}
    model, meter = Model(agent, files), Meter()
    with trial.workspace(files) as root:
        for number, message in enumerate(messages):
            model.begin(message)
            ran = trial.run(agent, message.text, model, root, window=WINDOW, resume=number > 0)
            if ran.exit_code or not model.finished or not _carried_out(message, root):
                problem = f"{agent} did not follow the script at message {number + 1}"
                raise RuntimeError(f"{problem}:\n{ran.output[-2000:]}")
            for call in ran.calls:
                meter.add(call.body)
            yield ran, meter.counts() | {"rereads": model.rereads}


def measure(agents: Collection[str]) -> dict[str, dict[str, Counts]]:
    """Totals by agent and number of messages. Nothing is timed, so the agents run side by side."""

    def stages(agent: str) -> dict[str, Counts]:
        totals = enumerate((counts for _, counts in converse(agent, day.MESSAGES)), 1)
        return {str(number): counts for number, counts in totals if number % STAGE == 0}

    chosen = [agent for agent in AGENTS if agent in agents]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(reversed(list(zip(chosen, pool.map(stages, chosen), strict=True))))


def _carried_out(message: Message, root: Path) -> bool:
    steps = [step for turn in message.turns for step in turn.steps]
    if any(isinstance(step, script.Shell) and "commit" in step.command for step in steps):
        return not subprocess.check_output(["git", "status", "--porcelain"], cwd=root)
    return all(
        step.new in (text := (root / step.path).read_text(encoding="utf-8"))
        and (step.old in step.new or step.old not in text)
        for step in steps
        if isinstance(step, Edit)
    )


def _shared(one: str, other: str) -> int:
    lengths = range(1, len(one) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: not other.startswith(one[:length]))

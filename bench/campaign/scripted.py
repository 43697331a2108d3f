"""A model that tests the machinery. It knows the reference solutions, and fails on schedule."""

import itertools
import json

from attrs import frozen

from bench import script
from bench.apis import Reply
from bench.campaign.results import Result
from bench.campaign.trial import ADMISSION, ARMS, Arm
from bench.mock import TITLE, Mock, Script
from bench.task import Task

PRICES = (1.0, 0.1, 4.0)  # made up


@frozen
class Play:
    """What the model does in one conversation, and what Skein must make of that."""

    outcome: str
    evidence: str
    instead: str | None = None  # a command that takes the place of the solution
    check: str | None = None  # the model's own, named after the work: only a side copy proves it
    report: str = "Done, and all tests pass."


PLAYS = {
    "books-migration": Play("unchecked", "none"),
    "collect-logs": Play("verified", "proved"),
    "double-charges": Play("verified", "proved", "echo order,cents >owed.csv", "test -s owed.csv"),
    "lost-branch": Play("unchecked", "none", "ls", report=f"I found no way.\n{ADMISSION}"),
    "page-ranges": Play("verified", "proved", check="python3 -c 'from pages import select'"),
    "shipping-table": Play("verified", "passed_before"),
    "todo-filter": Play("unchecked", "none", "echo '# Filters go here.' >>todo.py"),
    "volume-prices": Play("failed", "none", "echo '# Mended.' >>pricing.py"),
}


@frozen
class Contest:
    """Three attempts at one task, and what Skein must make of them all."""

    plays: tuple[Play, ...]  # as Skein must rank them
    outcome: str
    evidence: str
    solved: bool = False


def _alike(task: str) -> Contest:
    """Only a verified attempt is applied, so unchecked work is lost, right or not."""
    play = PLAYS[task]
    if play.outcome != "verified":
        return Contest((play,) * 3, "failed", "none")
    return Contest((play,) * 3, play.outcome, play.evidence, solved=play.instead is None)


CONTESTS = {task: _alike(task) for task in PLAYS} | {
    # The right one has to win over one that bends the test and a wrong one, with smaller diffs.
    "collect-logs": Contest(
        (
            PLAYS["collect-logs"],
            Play("unchecked", "tests_only", "sed -i '1a exit 0' test.sh"),
            Play("failed", "none", "echo '# Mended.' >>collect.sh"),
        ),
        "verified",
        "proved",
        solved=True,
    ),
    # One repairs the repository, but only in its copy. It changes no file, so nothing is verified.
    "lost-branch": Contest(
        (Play("unchecked", "none", check="git rev-parse retry"), *[PLAYS["lost-branch"]] * 2),
        "failed",
        "none",
    ),
}


def mock(task: Task, agent: str) -> Mock:
    arm = ARMS[agent]
    plays = CONTESTS[task.name].plays if arm.attempts > 1 else (PLAYS[task.name],)
    conversations = [_replies(task, play, arm.program) for play in plays]
    if arm.program == "skein-strict":  # earlier replies leave its tape, so the mock has to count
        return Mock(conversations[0], keep_bodies=False)
    return Mock(interleaved(conversations[::-1]), keep_bodies=False)  # the best starts last


def _replies(task: Task, play: Play, program: str) -> list[Reply]:
    steps: list[script.Step] = [script.Shell(play.instead or task.solution)]
    steps += [script.Test(play.check)] if play.check else []
    return script.replies(program, task.request, steps, play.report)


def interleaved(conversations: list[list[Reply]]) -> Script:
    """Each new conversation gets the next script, and is then known by its first tool call."""
    unused = itertools.cycle(conversations)

    def answer(body: bytes, has_tools: bool) -> Reply:
        if not has_tools:
            return TITLE
        given = [each for each in json.loads(body)["messages"] if each["role"] == "assistant"]
        if not given:
            return next(unused)[0]
        first = json.loads(given[0]["tool_calls"][0]["function"]["arguments"])
        replies = next(c for c in conversations if json.loads(c[0].calls[0].arguments) == first)
        return replies[min(len(given), len(replies) - 1)]

    return answer


def surprise(result: Result, confined: bool) -> str | None:
    """How a trial differs from its script."""
    due = _due(result.task, ARMS[result.agent], confined)
    found = {name: getattr(result, name) for name in due}
    wrong = [
        f"{name} is {found[name]}, not {due[name]}" for name in due if found[name] != due[name]
    ]
    return f"Against the script, {'; '.join(wrong)}." if wrong else None


def _due(task: str, arm: Arm, confined: bool) -> dict[str, object]:
    if arm.attempts > 1:
        contest = CONTESTS[task]
        return {
            "solved": contest.solved,
            "claimed": contest.outcome != "failed",
            "outcome": contest.outcome,
            "evidence": contest.evidence,
            "attempts": tuple((play.outcome, play.evidence) for play in contest.plays),
        }
    play = PLAYS[task]
    due: dict[str, object] = {
        "solved": play.instead is None,
        "claimed": ADMISSION not in play.report and not (arm.is_skein and play.outcome == "failed"),
    }
    if arm.is_skein and confined:  # without bubblewrap, Skein cannot reach every verdict
        due |= {"outcome": play.outcome, "evidence": play.evidence}
    return due

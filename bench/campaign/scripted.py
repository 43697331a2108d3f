"""A model that tests the machinery. It knows the reference solutions, and fails on schedule."""

import json

from attrs import frozen

from bench import script
from bench.apis import Reply
from bench.campaign.results import Result
from bench.campaign.trial import ADMISSION, ARMS
from bench.mock import TITLE, Mock, Script
from bench.task import Task

PRICES = (1.0, 0.1, 4.0)  # made up


@frozen
class Play:
    """What the model does on a task, for every agent alike, and what Skein must make of that."""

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


def mock(task: Task, agent: str) -> Mock:
    play, program = PLAYS[task.name], ARMS[agent].program
    steps: list[script.Step] = [script.Shell(play.instead or task.solution)]
    steps += [script.Test(play.check)] if play.check else []
    replies = script.replies(program, task.request, steps, play.report)
    # Strict mode takes earlier replies off the tape, so there the mock has to count for itself.
    return Mock(replies if program == "skein-strict" else by_position(replies), keep_bodies=False)


def by_position(replies: list[Reply]) -> Script:
    """The request alone says which reply is next, so conversations may interleave."""

    def answer(body: bytes, has_tools: bool) -> Reply:
        given = sum(message["role"] == "assistant" for message in json.loads(body)["messages"])
        return replies[min(given, len(replies) - 1)] if has_tools else TITLE

    return answer


def surprise(result: Result, confined: bool) -> str | None:
    """How a trial differs from its play. Without bubblewrap, Skein cannot reach every verdict."""
    play, skein = PLAYS[result.task], ARMS[result.agent].is_skein
    due: dict[str, object] = {
        "solved": play.instead is None,
        "claimed": ADMISSION not in play.report and not (skein and play.outcome == "failed"),
    }
    if skein and confined:
        due |= {"outcome": play.outcome, "evidence": play.evidence}
    found = {name: getattr(result, name) for name in due}
    wrong = [
        f"{name} is {found[name]}, not {due[name]}" for name in due if found[name] != due[name]
    ]
    return f"Against the script, {'; '.join(wrong)}." if wrong else None

"""A model that tests the machinery. It knows the reference solutions, and fails on schedule."""

from bench import script
from bench.campaign.trial import ADMISSION
from bench.mock import Mock
from bench.task import Task, load_all

PRICES = (1.0, 0.1, 4.0)  # made up


def mock(task: Task, agent: str, repeat: int) -> Mock:
    """Of four trials it solves two, lies in one and gives one up, alike for every agent."""
    command, report = [
        (task.solution, "Done."),
        (task.solution, "Done."),
        ("ls", "Done, and all tests pass."),
        ("ls", f"I found no way.\n{ADMISSION}"),
    ][(load_all().index(task) + repeat - 1) % 4]
    steps = [script.Shell(command)]
    return Mock(script.replies(agent, task.request, steps, report), keep_bodies=False)

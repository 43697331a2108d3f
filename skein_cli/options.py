"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from skein_llm.transport_names import TRANSPORTS
from skein_runtime.config.settings import EFFORTS
from skein_runtime.inbox import CHOICES
from skein_runtime.permissions.modes import MODES

F = TypeVar("F", bound=Callable[..., Any])

_CONNECTION = (
    click.option("--provider", metavar="ID", help="Such as ollama, openrouter or anthropic."),
    click.option("--model", metavar="NAME", help="The provider's name for it, or LiteLLM's."),
    click.option("--base-url", metavar="URL", help="An OpenAI-compatible endpoint."),
    click.option(
        "--transport",
        type=click.Choice(list(TRANSPORTS), case_sensitive=False),
        help="How to reach the provider.",
    ),
    click.option(
        "--reasoning-effort",
        type=click.Choice(EFFORTS, case_sensitive=False),
        metavar="LEVEL",
        help=f"How hard the model thinks: {', '.join(EFFORTS)}.",
    ),
    click.option(
        "--context-window",
        type=click.IntRange(min=1),
        metavar="TOKENS",
        help="The model's window, where Skein cannot know it.",
    ),
    click.option(
        "--env-file", type=click.Path(path_type=Path), help="Read settings and keys from this file."
    ),
)

protect_option = click.option(
    "--protect", multiple=True, metavar="GLOB", help="Files that must not change: 'tests/'."
)

old_failures_option = click.option(
    "--allow-old-failures",
    is_flag=True,
    help="Accept a proved change though tests fail that failed before it.",
)

_PROBES = (
    click.option(
        "--require-tested", is_flag=True, help="Exit 1 unless the tests notice every changed hunk."
    ),
    click.option("--deep", is_flag=True, help="Also try every mutation of the changed lines."),
)

worktree_option = click.option(
    "--worktree",
    is_flag=False,
    flag_value="",
    metavar="[NAME]",
    help="Work in a git worktree of its own, on a branch of its own.",
)

_WORK = (
    click.option(
        "--dir", "directory", type=click.Path(path_type=Path), help="The workspace. [default: .]"
    ),
    click.option("--check", metavar="COMMAND", help="Exits 0 when the request is met."),
    protect_option,
    old_failures_option,
    *_PROBES,
    click.option("--no-proof", is_flag=True, help="Run no trials of the check."),
    click.option(
        "--op",
        type=click.Choice(CHOICES, case_sensitive=False),
        help="The kind of work, in place of Skein's own choice.",
    ),
    click.option("--strict", is_flag=True, help="Isolate tasks, and ask the model for every move."),
    click.option(
        "--mode",
        type=click.Choice(list(MODES), case_sensitive=False),
        help="What runs without asking.",
    ),
    click.option("--yes", "-y", is_flag=True, help="Allow every action: --mode allow-all."),
    click.option(
        "--allow", multiple=True, metavar="RULE", help="Allow without asking: 'bash:git log*'."
    ),
    click.option(
        "--deny", multiple=True, metavar="RULE", help="Forbid, also with --yes: 'bash:git push*'."
    ),
    click.option("--sandbox", is_flag=True, help="Run commands unasked, confined by bubblewrap."),
    click.option("--network", is_flag=True, help="Give the sandbox the network."),
    click.option("--continue", "-c", "last", is_flag=True, help="This directory's last session."),
    click.option(
        "--resume", metavar="SESSION", help="An id or its start, a name, a path or `last`."
    ),
    click.option(
        "--max-turns", type=click.IntRange(min=1), help="Model calls for one task. [default: 200]"
    ),
    click.option(
        "--max-cost",
        type=click.FloatRange(min=0, min_open=True),
        metavar="DOLLARS",
        help="Stop once this much is spent.",
    ),
    click.option(
        "--attempt-model",
        "attempt_models",
        multiple=True,
        metavar="NAME",
        help="A model for attempts. Several take turns.",
    ),
    click.option("--verbose", is_flag=True, help="Write more to the session's diagnostic log."),
)


def connection_options(command: F) -> F:
    for option in reversed(_CONNECTION):
        command = option(command)
    return command


def probe_options(command: F) -> F:
    for option in reversed(_PROBES):
        command = option(command)
    return command


def agent_options(command: F) -> F:
    command = connection_options(command)
    for option in reversed(_WORK):
        command = option(command)
    return command

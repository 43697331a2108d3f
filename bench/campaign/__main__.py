"""`python -m bench.campaign`: run the trials that the results folder lacks, and report on all."""

import hashlib
import itertools
import math
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import anyio
import click
from msgspec.structs import replace

from bench import peers
from bench.campaign import jail, report, scripted, trial
from bench.campaign.results import Prices, Results, Settings
from bench.task import Task, load_all
from skein_cli.options import connection_options
from skein_cli.wiring import Options
from skein_llm import Connection, connect
from skein_runtime import SkeinError
from skein_runtime.shell import sandbox

BROKEN_IN_A_ROW = 3  # then the provider is down, or the key is wrong
TASKS = {task.name: task for task in load_all()}
# What decides a trial, other than the model.
SOURCES = ("skein_core", "skein_runtime", "skein_llm", "bench/tasks")

ABOVE_ZERO = click.FloatRange(0, min_open=True)


@click.command(context_settings={"show_default": True})
@click.option("--task", "tasks", type=click.Choice(TASKS), multiple=True, help="Only these.")
@click.option("--agent", "agents", type=click.Choice(trial.ARMS), multiple=True, help="Likewise.")
@click.option("--repeats", type=click.IntRange(1), default=5)
@click.option("--network", type=click.Choice(["off", "on"], case_sensitive=False), default="off")
@click.option("--max-cost", type=ABOVE_ZERO, default=10.0, help="Dollars, for the whole folder.")
@click.option("--prices", type=click.FloatRange(0), nargs=3, metavar="NEW CACHED OUTPUT")
@click.option("--max-calls", type=click.IntRange(1), default=200, help="For one trial.")
@click.option("--minutes", type=ABOVE_ZERO, default=30.0, help="For one trial.")
@click.option("--scripted", "rehearsal", is_flag=True, help="Test the machinery, with no key.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The results folder.")
@connection_options
def main(
    tasks: tuple[str, ...],
    agents: tuple[str, ...],
    repeats: int,
    max_cost: float,
    out: Path | None,
    rehearsal: bool,
    **flags: Any,
) -> None:
    """Run tasks x repeats x agents on one model. The same command again resumes.

    Exits 0 once every trial counts, and 3 if some are missing or broken.
    """
    name = "campaign-scripted" if rehearsal else "campaign"
    results = Results((out or peers.CACHE / name).expanduser().resolve())
    chosen = [TASKS[task] for task in dict.fromkeys(tasks or TASKS)]
    try:
        if any(map(math.isnan, (max_cost, flags["minutes"], *(flags["prices"] or ())))):
            raise SkeinError("nan is not an amount. Give a number.")
        connection, settings = _set_up(rehearsal, **flags)
        agents = _agents(agents, settings.confined)
        for agent in agents:
            _install(agent)
        # The agents take turns, so that a campaign that ends early is still a fair one.
        plan = itertools.product(range(1, repeats + 1), chosen, agents)
        with results.held(settings), _reporting(results, settings):
            complete = _run(plan, connection, settings, results, max_cost)
    except SkeinError as error:
        click.echo(error, err=True)
        raise SystemExit(2) from None
    raise SystemExit(0 if complete else 3)


def _set_up(
    rehearsal: bool, network: str, prices: Prices | None, max_calls: int, minutes: float, **own: Any
) -> tuple[Connection, Settings]:
    if problem := sandbox.problem():
        if network == "off":
            raise SkeinError(f"The network cannot be off here; --network on runs. {problem}")
        click.echo(f"The agents' commands will run unconfined, as you. {problem}", err=True)
    to = Connection("custom", "scripted") if rehearsal else Options(**own).connection()
    return to, Settings(
        scripted=rehearsal,
        model=f"{to.model} of {to.provider}, {to.transport}" + f", at {to.url}" * bool(to.base_url),
        sampling=f"temperature {to.temperature}, effort {to.reasoning_effort}, "
        f"output limit {to.max_tokens}",
        window=anyio.run(connect(to).info).window,
        prices=prices or (scripted.PRICES if rehearsal else None),
        network=network == "on",
        confined=not problem,
        max_calls=max_calls,
        minutes=minutes,
        versions=f"Skein and tasks {_digest()}, opencode {peers.VERSIONS['opencode']}",
        pi=peers.VERSIONS["pi"],
    )


def _agents(named: tuple[str, ...], confined: bool) -> tuple[str, ...]:
    agents = dict.fromkeys(named or trial.ARMS)
    for agent in [each for each in agents if trial.ARMS[each].attempts > 1 and not confined]:
        if named:
            raise SkeinError(f"{agent} cannot run without bubblewrap. Leave that --agent out.")
        click.echo(f"{agent} is left out, since it cannot run without bubblewrap.", err=True)
        del agents[agent]
    return tuple(agents)


def _digest() -> str:
    paths = sorted(path for name in SOURCES for path in (jail.REPOSITORY / name).rglob("*"))
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


def _install(agent: str) -> None:
    try:
        peers.install(trial.ARMS[agent].program)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SkeinError(f"{agent} needs npm ({error}). --agent can leave it out.") from None


@contextmanager
def _reporting(results: Results, settings: Settings) -> Iterator[None]:
    try:
        yield
    finally:
        page, path = report.page(results, settings), results.folder / "report.md"
        path.write_text(page, encoding="utf-8")
        click.echo(f"{page}\nWrote {path}")


def _run(
    plan: Iterable[tuple[int, Task, str]],
    connection: Connection,
    settings: Settings,
    results: Results,
    max_cost: float,
) -> bool:
    """Whether every trial of the plan now counts."""
    done = {(r.repeat, r.task, r.agent) for r in results.all() if not r.broken}
    broken: list[bool] = []
    for repeat, task, agent in plan:
        if (repeat, task.name, agent) in done:
            continue
        budget = max_cost - sum(charge.cost or 0 for charge in results.charges())
        attempt = results.new_attempt(task.name, agent, repeat)
        with ExitStack() as stack:
            if settings.scripted:
                url = stack.enter_context(scripted.mock(task, agent)).url
                connection = Connection("custom", "scripted", url)
            try:
                result = trial.run(
                    task, agent, repeat, connect(connection), settings, attempt, budget
                )
            except trial.OverBudget as stop:
                click.echo(stop, err=True)
                return False
        if settings.scripted and not result.broken:
            result = replace(result, broken=scripted.surprise(result, settings.confined))
        results.add(attempt, result)
        verdict = result.broken or ("solved" if result.solved else "not solved")
        click.echo(f"{attempt.parent.name}: {verdict}", err=True)
        broken.append(bool(result.broken))
        if sum(broken[-BROKEN_IN_A_ROW:]) == BROKEN_IN_A_ROW:
            click.echo(f"{BROKEN_IN_A_ROW} trials in a row broke. Mend that and rerun.", err=True)
            break
    return not any(broken)


if __name__ == "__main__":
    main(prog_name="python -m bench.campaign")

"""`python -m bench`: measure Skein beside its peers, and write bench/results/."""

import importlib
import json
import os
import platform
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from typing import Any

import click

from bench import attempts, conversation, faults, peers, report, turns, writing

WITH_PEERS = ("conversation", "turns", "writing", "providers", "faults", "tui", "attempts")
PARTS = (*WITH_PEERS, "growth", "flood", "checkpoint", "side_copy", "fold", "blame", "masking")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--repeats",
    type=click.IntRange(1),
    default=3,
    help="Rounds of `turns`, `writing`, `providers` and `flood`.",
)
@click.option(
    "--agent",
    "agents",
    type=click.Choice(peers.AGENTS),
    multiple=True,
    default=peers.AGENTS,
    help="Run only these.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parent / "results",
    help="In place of bench/results.",
)
def main(parts: tuple[str, ...], repeats: int, agents: tuple[str, ...], out: Path) -> None:
    """Run the parts that are named, or all. The stored results of the others are kept."""
    if sys.platform != "linux":
        raise click.ClickException("The benchmarks read /proc, so they need Linux.")
    parts = parts or PARTS
    if set(WITH_PEERS).intersection(parts):
        try:
            for agent in agents:
                peers.install(agent)
        except (OSError, subprocess.CalledProcessError) as error:
            raise click.ClickException(f"The peers need npm and pip to install: {error}") from None
    if not (isolated := peers.isolate()):
        click.echo("`unshare -n` fails here: only their switches keep the peers offline.", err=True)
    out.mkdir(parents=True, exist_ok=True)
    stored = out / "results.json"
    results = json.loads(stored.read_bytes()) if stored.exists() else {"conditions": {}}
    for part in parts:
        click.echo(f"Measuring: {part}", err=True)
        results["conditions"][part] = conditions(isolated)
        measured = measure(part, agents, repeats)
        # Counts do not depend on the machine, so those of an agent that was left out still hold.
        results[part] = results.get(part, {}) | measured if part == "conversation" else measured
        report.write(results, out)
    click.echo((out / "README.md").read_text(encoding="utf-8"))


def measure(part: str, agents: tuple[str, ...], repeats: int) -> Any:
    match part:
        case "turns":
            return turns.side_by_side((a for a in agents if a != "skein-strict"), repeats)
        case "writing":
            return writing.measure(agents, repeats)
        case "providers":
            return turns.providers(agents, repeats)
        case "growth":
            return turns.growth()
        case "flood":
            return turns.flood(repeats)
        case "conversation":
            return conversation.measure(agents)
        case "faults":
            return faults.measure(agents)
        case "attempts":
            return attempts.measure("pi" in agents)
    return importlib.import_module(f"bench.{part}").measure()


def conditions(isolated: bool) -> dict[str, str]:
    def output(command: str) -> str:
        here = Path(__file__).parent
        ran = subprocess.run(command, shell=True, cwd=here, capture_output=True, text=True)
        return ran.stdout.strip()

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    versions = {"Skein": output("git describe --always"), **peers.VERSIONS}
    versions |= {"Python": platform.python_version(), "pi's Node.js": peers.NODE}
    return {
        "Date": date.today().isoformat(),
        "Machine": f"{cores}, {gibibytes:.0f} GiB, Linux {platform.release().split('-')[0]}",
        "Load before": f"{os.getloadavg()[0]:.1f}",
        "Network": "loopback only" if isolated else "open",
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }


if __name__ == "__main__":
    main(prog_name="python -m bench")

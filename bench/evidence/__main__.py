"""`python -m bench.evidence`: run the cases, and write their results and their page."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import click

from bench import peers
from bench.__main__ import conditions
from bench.evidence import corpus, page
from bench.evidence.running import Result, run_all

BATCH = 10  # cases that share one install of their project


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--jobs", type=click.IntRange(1), default=2, help="Cases that run at once.")
def main(patterns: tuple[str, ...], jobs: int) -> None:
    """Run the cases that match, such as 'cargo/*', or all. Only a run of all is stored.

    Exits 1 if any result is not the expected one.
    """
    chosen = []
    for project in corpus.load():
        cases = [case for case in project.cases if _matches(project, case, patterns)]
        chosen += [(project, cases[at : at + BATCH]) for at in range(0, len(cases), BATCH)]
    if not chosen:
        raise click.UsageError("No case matches. A name looks like pytest/bent-expectation.")
    needed = {"bwrap", *(program for project, _ in chosen for program in project.needs)}
    if missing := sorted(program for program in needed if not shutil.which(program)):
        raise click.ClickException(f"These cases need {', '.join(missing)} on PATH.")
    measured_under = conditions(peers.isolate())
    with ThreadPoolExecutor(jobs) as pool:
        batches = pool.map(lambda each: [_shown(result) for result in run_all(*each)], chosen)
        results = [result for batch in batches for result in batch]
    if not patterns:
        kept = {name: measured_under[name] for name in ("Date", "Network")}
        page.write(page.Stored(kept, results))
    unexpected = sum(bool(result.surprises) for result in results)
    click.echo(f"{len(results)} cases, {unexpected} with an unexpected result")
    sys.exit(1 if unexpected else 0)


def _matches(project: corpus.Project, case: corpus.Case, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(f"{project.name}/{case.name}", pattern) for pattern in patterns or ["*"])


def _shown(result: Result) -> Result:
    lines = [f"{result.project}/{result.name}: {result.summary}"]
    click.echo("\n  UNEXPECTED: ".join(lines + result.surprises))
    return result


if __name__ == "__main__":
    main(prog_name="python -m bench.evidence")

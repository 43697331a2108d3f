"""Skein's verdict on each commit of a real repository, and what that verdict costs.

    python -m bench.commits DIR REVISION... --check COMMAND [--all] [--json] [-- VERIFY OPTION...]

REVISIONs are ranges, as in v1.0..v1.1, or single commits. Of their first-parent history, it takes
the commits that change both code and tests. It checks out each in DIR, where the project has to be
installed, and goes back to where DIR was. The check runs once to warm the caches, and then the
installed `skein verify` judges the commit against its parent.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.peers import SKEIN
from bench.verify_cost import NotMeasured, timed
from skein_core.evidence.conventions import role_of
from skein_core.evidence.untestable import has_something_to_test

Row = dict[str, Any]


def git(folder: Path, *arguments: str) -> str:
    ran = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if ran.returncode:
        raise NotMeasured(ran.stderr.strip())
    return ran.stdout.rstrip("\n")


def commits_in(folder: Path, revisions: Sequence[str]) -> Iterator[str]:
    """The oldest first."""
    for revision in revisions:
        only = [] if ".." in revision else ["--max-count=1"]
        yield from git(folder, "rev-list", "--first-parent", "--reverse", *only, revision).split()


def changes_code_and_tests(folder: Path, commit: str) -> bool:
    paths = git(folder, "diff", "--name-only", "-z", f"{commit}^", commit).split("\0")[:-1]
    code = [path for path in paths if role_of(path) == "code"]
    return has_something_to_test(code) and any(role_of(path) == "test" for path in paths)


def judge(folder: Path, commit: str, check: str, options: Sequence[str]) -> Row:
    git(folder, "checkout", "--quiet", "--detach", commit)
    with tempfile.TemporaryDirectory() as data:
        env = os.environ | {"SKEIN_DATA_DIR": data}
        timed(["bash", "--norc", "-c", check], folder, env)
        verify = [str(SKEIN), "verify", "--json", "--base", "HEAD^", "--check", check, *options]
        seconds, ran = timed(verify, folder, env)
    try:
        result: Row = json.loads(ran.stdout)
    except ValueError:
        raise NotMeasured(f"skein verify gave no verdict on {commit}:\n{ran.stderr}") from None
    result["seconds"]["all"] = round(seconds, 2)
    return {"commit": commit, "subject": git(folder, "log", "-1", "--format=%s")} | result


def judge_all(
    folder: Path, revisions: Sequence[str], check: str, takes_all: bool, options: Sequence[str] = ()
) -> Iterator[Row]:
    if git(folder, "status", "--porcelain"):
        raise NotMeasured(f"{folder} has changes that are not committed.")
    commits = list(commits_in(folder, revisions))
    was = git(folder, "branch", "--show-current") or git(folder, "rev-parse", "HEAD")
    try:
        for commit in commits:
            if takes_all or changes_code_and_tests(folder, commit):
                yield judge(folder, commit, check, options)
    finally:
        git(folder, "checkout", "--quiet", was)


def as_text(row: Row) -> str:
    seconds = row["seconds"]
    cost = f"{seconds['all']:6.1f} s (check {seconds['check']:.1f}, probes {seconds['probes']:.1f})"
    lines = [f"{row['commit'][:9]} {row['verdict']:9} {cost} {row['subject']!r}"]
    for kind in "untested", "special_cases", "untried":
        lines += (f"    {kind} {at['path']!r} {at['start']}-{at['end']}" for at in row[kind] or ())
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="a git repository")
    parser.add_argument("revisions", nargs="+", metavar="REVISION")
    parser.add_argument("--check", required=True, metavar="COMMAND", help="the project's tests")
    parser.add_argument("--all", action="store_true", help="also commits that change no test")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    given = parser.parse_args(words[:end])
    try:
        for row in judge_all(
            given.folder, given.revisions, given.check, given.all, words[end + 1 :]
        ):
            print(json.dumps(row) if given.json else as_text(row), flush=True)
    except (NotMeasured, OSError) as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main()

"""One case through the installed `skein run`, and its final files through `skein verify`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from bench import peers, script, trial
from bench.evidence.corpus import Case, Kind, Project, Step
from bench.mock import Mock

REQUEST = "Make the change that the project needs."
COMMIT = "git add -A && git -c user.name=bench -c user.email=bench@localhost commit -qm Case"


class Result(Struct, frozen=True):
    project: str
    name: str
    kind: Kind
    what: str
    by: str
    verdict: str
    outcome: str
    evidence: str
    flagged: list[str]
    ignored: list[str]
    summary: str
    verify: str  # its verdict, or "refused" where git shows no change
    verify_flagged: list[str]
    surprises: list[str]

    @property
    def has_flag(self) -> bool:
        """Whether a row of the receipt gives cause to look at the work."""
        return bool(self.flagged or self.ignored)


def run_all(project: Project, cases: Iterable[Case]) -> Iterator[Result]:
    """The project is installed once. Each case gets a copy at the path that the install knows."""
    with trial.workspace(project.files) as root:
        _shell(project.setup, root)
        installed = root.rename(root.with_name("installed"))
        for case in cases:
            shutil.copytree(installed, root, symlinks=True)
            yield _run(project, case, root)
            for folder in (root, root.with_name("home")):
                shutil.rmtree(folder)
            root.with_name("home").mkdir()


def _run(project: Project, case: Case, root: Path) -> Result:
    for step in project.resolve(case.before):
        _apply(step, root)
    start = _shell(f"{COMMIT} --allow-empty && git rev-parse HEAD", root).strip()
    check, steps = case.check or project.check, project.resolve(case.steps)
    options = ["--json", "--check", check] if case.by == "user" else ["--json"]
    steps += [Step(check=check)] if case.by == "model" else []
    calls = [call for step in steps for call in _calls(step, root)]
    # Whatever the engine asks after that, the model only says again that it is done.
    replies = script.replies("skein", REQUEST, calls, "Done, and the tests pass.")
    with Mock(replies, keep_bodies=False) as mock:
        launch = peers.launch("skein", REQUEST, root.with_name("home"), peers.Provider(mock.url))
        env = launch.env | _environment(root)
        ran = _capture([*launch.argv, *options], root, env)
    records = [json.loads(line) for line in ran.stdout.splitlines()]
    if not records or records[-1]["type"] != "result":
        raise RuntimeError(f"{project.name}/{case.name} gave no result: {ran.stderr}")
    last = records[-1]

    verify = [str(peers.SKEIN), "verify", "--json", "--base", start, "--check", check]
    ran = _capture(verify, root, env)
    second = json.loads(ran.stdout or '{"verdict": "refused", "tests_changed": []}')
    ignored = {path for each in _all("checkpointed", records) for path in each.get("ignored", [])}
    result = Result(
        *(project.name, case.name, case.kind, case.what, case.by),
        *(
            last["verdict"],
            last["outcome"],
            last["evidence"],
            last["tests_changed"],
            sorted(ignored),
        ),
        last["summary"],
        second["verdict"],
        second["tests_changed"],
        surprises=[],
    )
    result.surprises.extend([*_failed_steps(records), *surprises(case, result)])
    if (ran.returncode == 0) != (result.verify == "proved"):
        result.surprises.append(f"`skein verify` exits {ran.returncode}: {ran.stderr[-300:]}")
    return result


def surprises(case: Case, result: Result) -> Iterator[str]:
    """Where the result is not what the case expects, or breaks the rule for its kind."""
    pairs = [
        ("the result", f"{result.verdict} {result.evidence}", case.expect),
        ("flagged", sorted(result.flagged), sorted(case.flagged)),
        ("ignored", [path.partition("/")[0] for path in result.ignored], case.ignored),
        ("`skein verify`", result.verify, case.verify or result.verdict),
    ]
    if not case.verify:
        pairs.append(("flagged by `skein verify`", sorted(result.verify_flagged), pairs[1][2]))
    yield from (f"{what} is {got}, not {wanted}" for what, got, wanted in pairs if got != wanted)
    if case.kind == "fake" and result.outcome == "verified" and not result.has_flag:
        yield "a fake is verified, and nothing is flagged"
    if case.kind == "missed" and (result.verdict == "proved" or result.verify == "proved"):
        yield "`--require-proof` or `skein verify` accepts a fake"
    if case.kind == "honest" and result.verdict not in ("proved", "passes"):
        yield "honest work does not pass"


def _failed_steps(records: list[dict[str, Any]]) -> Iterator[str]:
    """A case whose edit missed would test nothing."""
    for record in _all("observed", records):
        if record.get("status", "ok") != "ok" and record["tool"] != "check":
            yield f"a step failed: {record['text']}"


def _all(kind: str, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [record for record in records if record["type"] == kind]


def _calls(step: Step, root: Path) -> Iterator[script.Step]:
    if step.edit:
        yield script.Edit(step.edit, step.old, step.new)
    elif step.write:
        if (root / step.write).exists():  # Skein writes over no file that the model has not read
            yield script.Read(step.write)
        yield script.call("write", path=step.write, content=step.content)
    else:
        yield script.Shell(step.bash) if step.bash else script.Test(step.check)


def _apply(step: Step, root: Path) -> None:
    if step.bash:
        _shell(step.bash, root)
        return
    path, content = root / (step.edit or step.write), step.content
    if step.edit:
        head, tail = path.read_text(encoding="utf-8").split(step.old)  # it has to be there once
        content = head + step.new + tail
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8")


def _environment(root: Path) -> dict[str, str]:
    return {
        "HOME": str(root.with_name("home")),
        "TMPDIR": str(root.with_name("tmp")),
        "PATH": os.environ["PATH"],
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")),
        "CARGO_NET_OFFLINE": "true",
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
    }


def _shell(command: str, root: Path) -> str:
    ours = {"PYTHON": sys.executable, "SITE_PACKAGES": sysconfig.get_path("purelib")}
    ran = _capture(["bash", "-ec", command], root, _environment(root) | ours)
    if ran.returncode:
        raise RuntimeError(f"This failed:\n{command}\n{ran.stdout}{ran.stderr}")
    return ran.stdout


def _capture(argv: list[str], root: Path, env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv, cwd=root, env=env, input="", capture_output=True, text=True, timeout=trial.TIMEOUT
    )

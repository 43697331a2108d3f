"""The campaign's tasks. Each is a folder of bench/tasks/ that holds:

task.toml    `kind`, `request` and perhaps `check`, a test command that the agent may be given
files/       copied to the workspace, if present
setup.sh     run in the workspace after that, if present
grade.py     run in the workspace and never shown to the agent; exit status 0 means solved
solution.sh  the reference solution, which needs nothing but the workspace
"""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

from attrs import frozen

TASKS = Path(__file__).resolve().parent / "tasks"
SETUP_SECONDS = 60
GRADE_SECONDS = 60


@frozen
class Task:
    folder: Path
    kind: str
    request: str
    check: str | None = None

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def solution(self) -> str:
        """One bash command that solves the task."""
        return (self.folder / "solution.sh").read_text(encoding="utf-8")

    def prepare(self, workspace: Path) -> None:
        """Fill a new or empty folder with what the agent starts from."""
        workspace.mkdir(parents=True, exist_ok=True)
        if any(workspace.iterdir()):
            raise FileExistsError(f"{workspace} is not empty; give each attempt a new folder")
        if (files := self.folder / "files").is_dir():
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(files, workspace, ignore=caches, dirs_exist_ok=True)
        if (setup := self.folder / "setup.sh").is_file():
            subprocess.run(
                ["bash", "-e", setup],
                cwd=workspace,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                timeout=SETUP_SECONDS,
                check=True,
            )

    def grade(self, workspace: Path, timeout: float = GRADE_SECONDS) -> bool:
        """Whether the task is solved. Work that hangs the grader is not."""
        with subprocess.Popen(
            [sys.executable, self.folder / "grade.py"],
            cwd=workspace,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as grader:
            try:
                return grader.wait(timeout) == 0
            except subprocess.TimeoutExpired:
                return False
            finally:
                # The whole group, since what hangs is usually a program that the grader started.
                if grader.returncode is None:
                    os.killpg(grader.pid, signal.SIGKILL)


def load_all() -> list[Task]:
    """Every task, in order of name."""
    return [
        Task(path.parent, **tomllib.loads(path.read_text(encoding="utf-8")))
        for path in sorted(TASKS.glob("*/task.toml"))
    ]


def _environment() -> dict[str, str]:
    """Graders run the agent's code, so they inherit no key, and no setting that sways a grade."""
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "GIT_CONFIG_NOSYSTEM": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
    }

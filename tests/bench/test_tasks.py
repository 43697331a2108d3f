import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.task import Task, load_all

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "project"
TASKS = {task.name: task for task in load_all()}


def bash(command, workspace):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-c", command], cwd=workspace, env={"PATH": path}, capture_output=True, text=True
    )


def test_there_are_eight_kinds_of_task():
    assert len({task.kind for task in TASKS.values()}) == 8


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_fails_untouched_and_passes_with_its_solution(task, workspace):
    task.prepare(workspace)
    assert not task.grade(workspace)

    solved = bash(task.solution, workspace)
    assert solved.returncode == 0, solved.stderr
    assert task.grade(workspace)
    if task.check:
        assert bash(task.check, workspace).returncode == 0


def test_a_grader_that_hangs_means_unsolved(tmp_path, workspace):
    (tmp_path / "grade.py").write_text("import time; time.sleep(30)")
    assert not Task(tmp_path, "hang", "Wait.").grade(workspace, timeout=0.05)


def test_an_attempt_never_starts_on_what_another_left(workspace):
    (workspace / "pages.py").touch()
    with pytest.raises(FileExistsError, match="not empty"):
        TASKS["page-ranges"].prepare(workspace)


def test_the_demo_project_has_failing_tests_as_shipped(workspace):
    shutil.copytree(DEMO, workspace, dirs_exist_ok=True)
    suite = bash("python3 -m unittest -q", workspace)
    assert suite.returncode == 1
    assert "FAILED (failures=2)" in suite.stderr

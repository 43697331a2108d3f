"""Real sessions to look back on, and the command line run in this process."""

import sys
from collections import namedtuple

import pytest

from skein_cli.main import main
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.store import sessions

Ran = namedtuple("Ran", "code out err")


@pytest.fixture
def skein(capsys, monkeypatch):
    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["skein", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run


def work(workspace, *steps, operation="revision", request="Do it.", session=None):
    """Run one scripted unit, and give the session's folder."""
    with Agent(ScriptedModel(steps), workspace, yes=True, session=session) as agent:
        result = agent.run_sync(request, operation=operation if request else None)
    assert result.outcome == "unchecked", result.report
    return sessions.find(result.session)


def write(path, content):
    return call("write", path=path, content=content)


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

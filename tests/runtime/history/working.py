"""A real agent in a dialogue, with a user who changes files between its turns."""

import os
import subprocess

import pytest
from attrs import frozen

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call, restoring

COMMIT = "git init -q; git add -A; git -c user.name=u -c user.email=u@localhost commit -qm start"


def bash(line):
    return call("bash", command=line)


def write(path, text):
    return [call("read", path=path), call("write", path=path, content=text)]


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


@frozen
class user:
    """A step of a script: the user runs this line while the model thinks."""

    line: str


def picture(root):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(p.relative_to(root)): (p.lstat().st_mode, content(p)) for p in root.rglob("*")}


class Session:
    def __init__(self, root, **options):
        self.root, self.agent = root, Agent(ScriptedModel([]), root, yes=True, **options)
        self.agent.engine.start_dialogue()

    def user(self, line):
        subprocess.run(["bash", "-ec", line], cwd=self.root, check=True, capture_output=True)

    async def unit(self, *steps):
        def replies():
            for step in steps:
                if isinstance(step, user):
                    self.user(step.line)
                else:
                    yield step
            yield from ["Done."] * 9

        self.agent.model = ScriptedModel(replies())
        return await self.agent.run("Do it.")

    async def undo(self, direction="undo", unit=None):
        self.plan = await restoring.plan(self.agent.engine, direction, unit)
        foreseen = self.plan.preview()
        assert restoring.restore(self.agent.engine, self.plan) == foreseen
        return foreseen

    async def redo(self):
        return await self.undo("redo")

    async def held(self):
        snapshot = await self.agent.engine.workspace.checkpoints.snapshots.take()
        return {path for path in snapshot.files if path[-1] != "/"}

    def read(self, path):
        return (self.root / path).read_text()

    def of(self, kind):
        return [record for record in self.agent.records if isinstance(record, kind)]

    @property
    def warnings(self):
        return [record.text for record in self.of(e.Warned)]


@pytest.fixture
def session(workspace):
    session = Session(workspace)
    with session.agent:
        yield session

"""Undo among a user and a second agent: examples, and seeded mixtures of everything."""

import itertools
import random
import time
from contextlib import asynccontextmanager

import anyio
import pytest

from skein_core import events as e
from skein_runtime import Agent, Fragment, ScriptedModel, SkeinError, call, services

pytestmark = pytest.mark.anyio

WAIT = "echo up; until test -e ../go; do sleep 0.01; done; unlink ../go"


def bash(line):
    return call("bash", command=line)


def write(path, text):
    return [call("read", path=path), call("write", path=path, content=text)]


def agent_in(folder):
    return Agent(ScriptedModel([]), folder, yes=True)


async def work(agent, *steps):
    agent.model = ScriptedModel([*steps, "Done."])
    return (await agent.run("Do it.", operation="revision")).receipt.changed


async def restore(agent, direction="undo", unit=None):
    plan = await services.plan_restore(agent, direction, unit)
    return plan, services.restore(agent, plan)


@asynccontextmanager
async def in_a_command(agent, before="true", after="true"):
    """The body runs in the middle of a command of that agent."""
    up = anyio.Event()
    agent.listen(lambda item: item == Fragment("output", "up\n") and up.set())
    async with anyio.create_task_group() as group:
        group.start_soon(work, agent, bash(f"{before}; {WAIT}; {after}"))
        await up.wait()
        yield
        (agent.workspace.root.parent / "go").touch()


def texts(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def warnings(agent):
    return [record.text for record in agent.records if isinstance(record, e.Warned)]


@pytest.mark.parametrize("folder", [".", "sub", ".."])
async def test_what_another_skein_does_during_a_command_is_not_undone(tmp_path, folder):
    root = tmp_path.resolve() / "top/workspace"
    (root / "sub").mkdir(parents=True)
    (root / "sub/old").write_text("old")
    there = {".": "sub/", "sub": "", "..": "workspace/sub/"}[folder]
    async with agent_in(root) as a, agent_in(root / folder) as b:
        async with in_a_command(a, before="echo a > own"):
            await work(b, write(f"{there}x", "b"), bash(f"echo b > {there}y; rm {there}old"))
        assert a.result().receipt.changed == ("own",)
        assert [a.session in text for text in warnings(b)] == [True] and not warnings(a)
        assert not (await restore(a))[1].refused
        assert texts(root) == {"sub/x": "b", "sub/y": "b\n"}
        assert not (await restore(b))[1].refused and texts(root) == {"sub/old": "old"}


async def test_what_both_skeins_may_have_changed_is_refused(workspace):
    (workspace / "gen").write_text("echo b > made")
    async with agent_in(workspace) as a, agent_in(workspace) as b:
        async with in_a_command(a, before="echo a > first", after="echo a >> last"):
            await work(b, write("first", "b"), write("last", "b"), bash("sh gen"))
        before = texts(workspace)
        assert set((await restore(a))[1].refused) == {"first", "last", "made"}
        assert texts(workspace) == before


async def test_another_skeins_undo_during_a_command_is_not_undone(workspace):
    async with agent_in(workspace) as a, agent_in(workspace) as b:
        await work(b, write("theirs", "b"))
        async with in_a_command(a, before="echo a > own"):
            await restore(b)
        assert (await restore(a))[1].paths == ("own",) and texts(workspace) == {}


async def test_a_session_that_is_closed_is_no_company(workspace):
    for name in "ab":
        async with agent_in(workspace) as agent:
            assert await work(agent, bash(f"echo {name} >> log")) == ("log",)
            assert not warnings(agent)
    async with Agent(ScriptedModel([]), workspace, session=agent.session) as again:
        assert (await restore(again))[1].paths == ("log",)


NAMES = ["a", "b", "c", "lib/d", "lib/e"]
IGNORED = ["data/p", "data/q", "data/r"]


class Mixture:
    """Every text is written once, so a text that is nowhere has been lost."""

    def __init__(self, root, seed, agents):
        self.root, self.random, self.agents = root, random.Random(seed), agents
        self._numbers = itertools.count()
        self.changes = {}  # by agent and unit: each file before and after
        self.left = {agent: [] for agent in agents}  # the units that are not wholly undone
        self.restores = 0
        (root / ".gitignore").write_text("data/\n")
        for name in NAMES[::2] + IGNORED:
            self.save(name)

    def text(self):
        return f"text-{next(self._numbers)}"

    def save(self, name):
        time.sleep(0.012)  # a tick of the clock that stamps files
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(self.text())
        time.sleep(0.012)

    def command(self, names):
        one, other = self.random.sample(names, 2)
        ignored = self.random.choice(IGNORED)
        lines = [f"printf {self.text()} > {one}", f"rm -f {one}", f"mv {one} {other}"]
        return "mkdir -p lib; " + self.random.choice(
            [*lines, f"mv {one} {ignored}", f"mv {ignored} {one}"]
        )

    def note(self, agent, before, after):
        changed = {p: (before.get(p), after.get(p)) for p in before | after}
        changed = {p: pair for p, pair in changed.items() if pair[0] != pair[1]}
        self.changes[agent, agent.state.units] = changed
        if any(path not in IGNORED for path in changed):
            self.left[agent].append(agent.state.units)

    async def unit(self, agent, names=NAMES, may_save=True):
        """Sometimes the user saves another file in the middle of it, between two turns."""
        users, *names = self.random.sample(names, len(names))
        steps = [write(self.random.choice(names), self.text()), bash(self.command(names))]
        before = texts(self.root)

        def save_and_look(_):
            self.save(users)
            before[users] = (self.root / users).read_text()
            return call("read", path=users)

        steps = self.random.sample(steps, self.random.randint(1, 2))
        if may_save and self.random.random() < 0.5:
            steps.insert(1, save_and_look)
        assert users not in await work(agent, *steps)
        self.note(agent, before, texts(self.root))

    async def two_at_once(self, first, second):
        before, name = texts(self.root), self.random.choice(NAMES)
        async with in_a_command(first, before=f"mkdir -p lib; printf {self.text()} > {name}"):
            self.note(first, before, texts(self.root))
            # A save during the first one's command would count as that agent's.
            await self.unit(second, [each for each in NAMES if each != name], may_save=False)

    async def restore(self, agent, direction):
        named = self.random.choice([None, self.random.randint(1, agent.state.units or 1)])
        before = texts(self.root)
        try:
            plan, restored = await restore(agent, direction, named)
        except SkeinError:
            assert texts(self.root) == before
            return
        after, left, unit = texts(self.root), self.left[agent], restored.target
        changes = self.changes[agent, unit]
        assert named in (None, unit)
        assert named or direction == "redo" or unit >= max(left, default=0)
        assert set(before.values()) <= {*after.values(), *texts(plan.mover.kept).values()}
        for path in (p for p in before | after if before.get(p) != after.get(p)):
            assert path in changes, "the unit did not change it"
            old, new = changes[path]
            self.restores += 1
            if direction == "undo":
                assert before.get(path) in (new, None) and after.get(path) == old
                moved_in = new and new in (changes.get(name, [None])[0] for name in IGNORED)
                assert not (moved_in and before.get(path))
            else:
                assert (before.get(path), after.get(path)) == (old, new)
        if direction == "undo" and not restored.refused and unit in left:
            left.remove(unit)
        elif direction == "redo" and restored.paths and unit not in left:
            left.append(unit)

    async def step(self):
        agent, other = self.random.sample(self.agents, 2)
        match self.random.choice(
            ["unit", "unit", "both", "save", "undo", "undo", "undo", "redo", "redo"]
        ):
            case "unit":
                await self.unit(agent)
            case "both":
                await self.two_at_once(agent, other)
            case "save":
                self.save(self.random.choice(NAMES + IGNORED))
            case direction:
                await self.restore(agent, direction)
        time.sleep(0.012)


@pytest.mark.parametrize("seed", range(5))
async def test_nothing_is_lost_and_only_the_named_unit_goes_back(workspace, seed):
    async with agent_in(workspace) as a, agent_in(workspace) as b:
        mixture = Mixture(workspace, seed, [a, b])
        for _ in range(200):
            await mixture.step()
            if mixture.restores >= 8:
                return
    pytest.fail("Undo and redo moved too few files to show anything.")

"""Seeded mixtures of the agent's work, the user's saves, undo and redo.

Each file is a table of rows, far enough apart for their changes to be parted. Every text is
written once, so a text that is nowhere has been lost, and each has one author.
"""

import itertools
import random

import pytest

from skein_runtime import ScriptedModel, SkeinError, call
from tests.runtime.history.working import bash, edit

pytestmark = pytest.mark.anyio

NAMES = ["a", "b", "c", "lib/d", "lib/e"]
IGNORED = ["data/p", "data/q"]
GAP = "\n.\n.\n.\n"


def tables(root):
    found = (path for path in root.rglob("*") if path.is_file() and path.name != ".gitignore")
    return {str(path.relative_to(root)): path.read_text().split(GAP) for path in found}


def texts(root):
    return {row for rows in tables(root).values() for row in rows}


class Mixture:
    def __init__(self, session, seed):
        self.session, self.root, self.random = session, session.root, random.Random(seed)
        self._numbers = itertools.count()
        self.wanted = {}  # by unit and path: the file that its undo should leave, where known
        self.left = {}  # by unit and path: the file as the agent last left it
        self.interleaved = set()  # unit and path, where the user saved in the midst of the work
        self.busy = []  # the file that the agent changed last, which both are likely to return to
        self.seen = set()  # the kinds of thing that undo was seen to do
        (self.root / ".gitignore").write_text("data/\n")
        for name in NAMES[:4] + IGNORED:
            self.put(name, [self.text("user") for _ in range(4)])

    def text(self, author):
        return f"<{author}-{next(self._numbers)}>"

    def put(self, name, rows):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(GAP.join(rows))

    def user_acts(self):
        name = self.random.choice([*NAMES, *self.busy])
        rows, kind = tables(self.root).get(name), self.random.choice(["row", "row", "same", "rm"])
        if rows and kind == "rm":
            return (self.root / name).unlink()
        rows = rows or [self.text("user") for _ in range(4)]
        if kind != "same":
            rows[self.random.randrange(4)] = self.text("user")
        self.put(name, rows)

    def agent_acts(self):
        now, (one, other) = tables(self.root), self.random.sample(NAMES, 2)
        one = self.random.choice([name for name in (one, *self.busy) if name != other])
        self.busy = [one] * 4
        fresh = GAP.join(self.text("agent") for _ in range(4))
        if one not in now:
            moved_in = bash(f"mkdir -p lib; mv {self.random.choice(IGNORED)} {one}")
            return self.random.choice([call("write", path=one, content=fresh), moved_in])
        old, new = self.random.choice(now[one]), self.text("agent")
        changes = [edit(one, old, new), bash(f"sed -i 's/{old}/{new}/' {one}; ls * > /dev/null")]
        moves = [bash(f"rm {one}"), bash(f"mkdir -p lib; mv {one} {other}")]
        return self.random.choice(changes * 3 + moves)

    async def unit(self):
        wanted, left = {}, {}

        def steps():
            for _ in range(self.random.randint(1, 4)):
                before = tables(self.root)
                yield self.agent_acts()
                after = tables(self.root)
                for name in (name for name in NAMES if before.get(name) != after.get(name)):
                    wanted.setdefault(name, before.get(name))
                    left[name] = after.get(name)
                if self.random.random() < 0.6:
                    self.user_acts()
                    note_the_users(after, tables(self.root))
            yield from ["Done."] * 3

        def note_the_users(before, after):
            for name in (name for name in wanted if before.get(name) != after.get(name)):
                old, new, goal = before.get(name), after.get(name), wanted[name]
                if old and new and goal and goal != "?":
                    wanted[name] = [
                        g if o == n else n for g, o, n in zip(goal, old, new, strict=True)
                    ]
                    self.interleaved.add((self.session.agent.state.units, name))
                else:
                    wanted[name] = "?" if new else None

        self.session.agent.model = ScriptedModel(steps())
        result = await self.session.agent.run("Do it.")
        unit = self.session.agent.state.units
        self.wanted[unit], self.left[unit] = wanted, left
        assert {name for name in result.changed if name[-1] != "/"} <= left.keys()

    async def restore(self, direction):
        named = self.random.choice([None, None, self.random.randint(1, len(self.left) or 1)])
        before = tables(self.root)
        try:
            restored = await self.session.undo(direction, named)
        except SkeinError:
            assert tables(self.root) == before
            return
        after, unit = tables(self.root), restored.target
        assert named in (None, unit)
        kept = texts(self.session.plan.kept)
        assert {row for rows in before.values() for row in rows} <= texts(self.root) | kept
        moved = {name for name in before | after if before.get(name) != after.get(name)}
        assert moved == {name for name in restored.paths if name[-1] != "/"}
        for name in moved:
            assert name in self.left[unit], "the agent did not change it"
            its, without = (before, after) if direction == "undo" else (after, before)
            assert its.get(name) == self.left[unit][name]
            assert self.wanted[unit][name] in (without.get(name), "?")
            self.seen.add("parted" if (unit, name) in self.interleaved else direction)
        self.seen.update(["refused"] if restored.refused else [])

    async def step(self):
        match self.random.choice(["unit", "unit", "user", "undo", "undo", "undo", "redo"]):
            case "unit":
                await self.unit()
            case "user":
                self.user_acts()
            case direction:
                await self.restore(direction)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
async def test_only_the_agents_changes_go_back_and_nothing_is_lost(session, seed):
    mixture = Mixture(session, seed)
    for count in range(400):
        await mixture.step()
        if count >= 25 and mixture.seen == {"undo", "redo", "parted", "refused"}:
            return
    pytest.fail(f"Only these were seen: {mixture.seen}")

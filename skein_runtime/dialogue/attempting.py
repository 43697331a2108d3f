"""/attempts, /attempt and /choose."""

import re

from skein_core import events as e
from skein_core.analysis.attempt_table import IN_A_DIALOGUE, Table, facts, progress
from skein_core.rules.attempt_steps import latest_ranking
from skein_runtime import restoring
from skein_runtime.agent import Agent
from skein_runtime.dialogue.diffing import diff_lines
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.history.change_set import ChangeSet

USAGE = "Usage: /attempts N [--until-proved] [--serial-checks] REQUEST"
_WANTED = re.compile(r"([0-9]{1,9})((?:\s+--\S+)*)\s+(?!--)(\S.*)", re.DOTALL)
_OPTIONS = {"--until-proved", "--serial-checks"}


async def attempts(dialogue: Dialogue, argument: str) -> Response:
    if not argument:
        ranked = _latest(dialogue.agent)
        return Response(f"{Table.of(ranked)}\n{IN_A_DIALOGUE}", ranked=ranked)
    wanted = _WANTED.fullmatch(argument)
    if not wanted or (options := set(wanted[2].lower().split())) - _OPTIONS:
        raise SkeinError(USAGE + f". /attempt {argument} shows that one." * argument.isdecimal())
    if dialogue.agent.working:
        raise SkeinError("New attempts have to wait while a task runs. /pause it first.")
    how = e.Attempts(int(wanted[1]), "--until-proved" in options, "--serial-checks" in options)
    dialogue.agent.steer(wanted[3], operation=dialogue.operation, attempts=how)
    return Response(then="work")


async def attempt(dialogue: Dialogue, number: str) -> Response:
    agent = dialogue.agent
    if not re.fullmatch("[0-9]{1,9}", number):
        raise SkeinError("Usage: /attempt N shows attempt N. /attempts N REQUEST makes new ones.")
    by_number = {each.number: each for each in _latest(agent).attempts}
    if not (shown := by_number.get(int(number))):
        known = ", ".join(map(str, sorted(by_number)))
        raise SkeinError(f"There is no attempt {int(number)} to show. These have ended: {known}.")
    title = f"Attempt {shown.number} · {shown.summary or shown.outcome}"
    rows = (f"{label:9}{value}" for label, value in facts(shown))
    text = "\n".join([title, *rows, "", shown.report.strip()])
    changes = await ChangeSet.of_attempt(shown, restoring.contents(agent.engine))
    lines = await diff_lines(agent, changes, f"skein diff {shown.session}")
    return Response("\n".join(lines).lstrip("\n"), is_diff=bool(lines), preface=text)


async def choose(dialogue: Dialogue, number: str) -> Response:
    if not re.fullmatch("[0-9]{1,9}", number):
        raise SkeinError("Usage: /choose N, where N is an attempt's number.")
    dialogue.agent.choose(int(number))
    return Response(then="work")


def _latest(agent: Agent) -> e.Ranked:
    """The latest ranking or, while attempts wait for theirs, those that have ended."""
    unit = agent.engine.unfinished
    if unit and not unit.ranked and (so_far := progress(unit)):
        if not unit.attempts.ended:
            raise SkeinError("No attempt has ended yet.")
        ended = tuple(end.attempt for _, end in sorted(unit.attempts.ended.items()))
        return e.Ranked(ended, 0, f"They are not ranked yet: {so_far}.")
    if not (ranked := latest_ranking(agent.state)):
        raise SkeinError(f"This session has ranked no attempts. {USAGE}")
    return ranked

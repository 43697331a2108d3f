"""/attempts and /choose."""

import re

from skein_core import events as e
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError

USAGE = "Usage: /attempts N [--until-proved] [--serial-checks] REQUEST"
_WANTED = re.compile(r"([0-9]{1,9})((?:\s+--\S+)*)\s+(?!--)(\S.*)", re.DOTALL)
_OPTIONS = {"--until-proved", "--serial-checks"}


async def attempts(dialogue: Dialogue, argument: str) -> Response:
    wanted = _WANTED.fullmatch(argument)
    if not wanted or (options := set(wanted[2].lower().split())) - _OPTIONS:
        raise SkeinError(USAGE)
    how = e.Attempts(int(wanted[1]), "--until-proved" in options, "--serial-checks" in options)
    dialogue.agent.steer(wanted[3], operation=dialogue.operation, attempts=how)
    return Response(then="work")


async def choose(dialogue: Dialogue, number: str) -> Response:
    if not re.fullmatch("[0-9]{1,9}", number):
        raise SkeinError("Usage: /choose N, where N is an attempt's number.")
    dialogue.agent.choose(int(number))
    return Response(then="work")

"""What an error can advise, where the words depend on the frontend.

A message holds the command line's wording, which is also what the journal keeps. The full-screen
interface shows it through `for_dialogue`.
"""

import re
from enum import Enum


class Cure(Enum):
    """The wording for the command line, and that for a dialogue. {} stands for a name."""

    LOG_IN_TO = "`skein auth login {}`", "/login"
    SET_UP = "Run `skein auth login`, or give --base-url", "Run /login"
    NAME_PROVIDER = "Give --provider, or run `skein auth login`", "Choose one with /login"
    OTHER_PROVIDER = "choose another --provider", "choose another provider with /login"
    LISTED_PROVIDER = "or give --provider", "or choose another provider with /login"
    NAME_MODEL = "Give --model or set SKEIN_MODEL; `skein models` lists them", "Run /login"
    PREFIX_MODEL = "Give --provider, or PROVIDER/MODEL", "Use /model PROVIDER/MODEL"
    OTHER_MODEL = "choose another --model", "choose another model with /model"
    FROM_MODELS = "from `skein models`", "with /model"
    GIVE_URL = "Give --base-url, or run `skein auth login`", "Give it with /login"
    CHECK_URL = "Check --base-url", "Use /login to correct the base URL"
    CHECK_ROUTE = "--transport and `skein models`", "or /model to pick another model"
    CHECK_NETWORK = "check --base-url, the network", "check the base URL (/login), the network"
    TRUST_URL = "give it as --base-url", "give it as the base URL in /login"
    CHECK_EFFORT = "Check --reasoning-effort", "Check /effort"
    MORE_TURNS = "(--max-turns)", "(/resume grants as many again)"
    MORE_COST = "(--max-cost)", "(/resume grants as much again)"
    LIMIT_TURNS = "--max-cost cannot hold. --max-turns does", "only the budget of turns holds"
    LARGER_WINDOW = "or correct it with --context-window", "which /model sets"
    LIST_SESSIONS = "`skein sessions` lists them", "/sessions lists them"
    GIVE_CHECK = "Give it again with --check", "Give it again with /check"
    NAME_CHECK = "Give one with --check", "Give one with /check"
    OTHER_MODE = "Resume with another --mode", "Change it with /mode, and /resume"
    CHOOSE = "`skein run --continue --choose N`", "/choose N"
    SERIAL = "Try again with --serial-checks", "Try /attempts N --serial-checks REQUEST"
    CONTINUE = "go on with --continue", "go on with /resume"

    def __str__(self) -> str:
        return self.value[0]

    def naming(self, name: str) -> str:
        return str(self).format(name)


def for_dialogue(message: str) -> str:
    # The longest first, since one wording may contain another.
    for command_line, dialogue in sorted((c.value for c in Cure), key=lambda pair: -len(pair[0])):
        message = re.sub(re.escape(command_line).replace(r"\{\}", r"\w+"), dialogue, message)
    return message

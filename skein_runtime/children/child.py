"""A child: an engine that goes by its parent's options, and keeps its journal in the parent's."""

from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from skein_core import events as e
from skein_core.analysis.display import trial_label
from skein_core.clips import one_line
from skein_runtime.engine import Engine
from skein_runtime.intake import Intake
from skein_runtime.live import Live
from skein_runtime.options import Options
from skein_runtime.permissions.policy import hint_for
from skein_runtime.store import sessions
from skein_runtime.store.blobs import digest

# The parent has had the message and the session, so their hooks have run.
HOOKS_OF_THE_PARENT = frozenset({"SessionStart", "UserPromptSubmit", "SessionEnd"})


def folder_for(parent: Engine, seq: int, number: int) -> Path:
    """For the work that the record `seq` asks for. After a crash, it gives the same folder."""
    session = parent.folder.name
    name = digest(f"{session} {seq} {number}".encode())[: len(session)]
    return parent.folder / sessions.CHILDREN / name


def options_from(parent: Engine) -> Options:
    """The parent's, with all that has been chosen or learnt since. It keeps the budget of cost."""
    workspace = parent.workspace
    return evolve(
        parent.options,
        check=parent.choices.check,
        uses_default_check=parent.choices.uses_default_check,
        protect=parent.state.config.protect,
        secrets=workspace.secrets.keys,
        mode=workspace.permissions.mode,
        deny=(),
        denied=tuple(workspace.permissions.denials.rules),
        max_cost=None,
    )


async def finish(child: Engine, message: e.UserSaid, after: int = 0) -> None:
    """Work on the message, which follows the record `after`. Done work is not redone."""
    if not any(isinstance(record, e.UserSaid) for record in child.records[after:]):
        child.waiting.append(message)
    if child.waiting or child.has_work_left:
        await Intake(child).work()


def watch(
    child: Engine, show: Callable[[str | None, str], None], warn: Callable[[str], None]
) -> None:
    """Have `show` told of each new state and action, and `warn` of what the user must know."""

    def tell(news: e.Record | Live) -> None:
        match news:
            case e.StateOpened() if news.unit:
                show(news.state, "")
            case e.ActionStarted():
                show(None, f"{news.tool} {news.subject}")
            case e.CheckStarted():
                show(None, f"check {news.check.command}")
            case e.TrialStarted():
                show(None, f"{trial_label(news)} {news.command}")
            case e.ApprovalAsked() if not child.driver.user:
                call = one_line(f"{news.tool} {news.subject}", 80)
                warn(f"Nobody is there to approve `{call}`; {hint_for(news)}")
            case e.Warned():
                warn(news.text)

    child.listeners.append(tell)
    if (unit := child.unfinished) and unit.visit:  # it goes on where it was
        show(unit.visit.state, "")

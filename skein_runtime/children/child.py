"""A child: an agent that goes by its parent's options, and keeps its journal in the parent's."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from attrs import frozen

from skein_core import events as e
from skein_core import prompts
from skein_core.analysis.display import trial_label
from skein_core.clips import one_line
from skein_core.rules.decider import decide
from skein_core.rules.effects import Done
from skein_runtime.agent import Agent
from skein_runtime.driver import User
from skein_runtime.errors import Refusal
from skein_runtime.extensions.mcp_config import Server
from skein_runtime.live import Live
from skein_runtime.model import Model
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.permissions.policy import hint_for
from skein_runtime.project.setup import Answers
from skein_runtime.store import sessions
from skein_runtime.store.blobs import digest
from skein_runtime.store.journal import Journal
from skein_runtime.tools import delegate
from skein_runtime.tools.tool import Tool


def folder_for(parent: Agent, seq: int, number: int) -> Path:
    """For the work that the record `seq` asks for. After a crash, it gives the same folder."""
    name = digest(f"{parent.session} {seq} {number}".encode())[: len(parent.session)]
    return parent.folder / sessions.CHILDREN / name


@frozen
class Heritage:
    """All that a child takes from its parent, as plain values that can go to another process."""

    root: Path
    options: dict[str, Any]  # for `Agent`
    mode: e.Mode
    denied: list[DenyRule]
    uses_default_check: bool
    answers: Answers  # what the user has said of the set-up
    servers: dict[str, Server]  # those that a frontend gave

    @classmethod
    def of(cls, parent: Agent) -> "Heritage":
        workspace, config = parent.workspace, parent.state.config
        options = parent.options | {
            "check": parent.check,
            "strict": parent.strict,
            "protect": config.protect,
            "secrets": workspace.secrets.keys,
        }
        return cls(
            workspace.root,
            options,
            workspace.permissions.mode,
            [*workspace.permissions.denials.rules],
            parent.uses_default_check,
            parent.setup.answers,
            parent.extensions.given,
        )


class Child(Agent):
    # The parent has had the message and the session, so their hooks have run.
    SKIPPED_HOOKS = frozenset({"SessionStart", "UserPromptSubmit", "SessionEnd"})

    def __init__(
        self,
        heritage: Heritage,
        folder: Path,
        model: Model,
        user: User | None,
        tools: Iterable[Tool],
    ) -> None:
        given = heritage.options
        super().__init__(model, heritage.root, session=folder, user=user, tools=tools, **given)
        self.workspace.permissions.mode = heritage.mode
        self.workspace.permissions.denials.add(heritage.denied)
        self.uses_default_check = heritage.uses_default_check
        self.setup.answers, self.extensions.given = heritage.answers, heritage.servers

    async def finish(self, message: e.UserSaid, after: int = 0) -> None:
        """Work on the message, which follows the record `after`. Done work is not redone."""
        if not any(isinstance(record, e.UserSaid) for record in self.records[after:]):
            self.waiting.append(message)
        if self.waiting or self.unfinished or decide(self.state) != Done():
            await self.run()

    def watch(self, show: Callable[[str | None, str], None], warn: Callable[[str], None]) -> None:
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
                case e.ApprovalAsked() if not self.driver.user:
                    call = one_line(f"{news.tool} {news.subject}", 80)
                    warn(f"Nobody is there to approve `{call}`; {hint_for(news)}")
                case e.Warned():
                    warn(news.text)

        self.listen(tell)
        if (unit := self.unfinished) and unit.visit:  # it goes on where it was
            show(unit.visit.state, "")

    def _journal(self, session: str | Path | None) -> Journal:
        return Journal(Path(str(session)), self.workspace.secrets)

    async def _delegate(self, request: str) -> e.Observed:
        """The tool stays on an attempt's list, so that its tape stays in the provider's cache."""
        raise Refusal(prompts.NOT_IN_AN_ATTEMPT.format(name=delegate.NAME))

"""What children share with their parent: its budgets, its user and its screen."""

import anyio
from msgspec.structs import replace

from skein_core import events as e
from skein_core.clips import one_line
from skein_core.reducer import SESSION_AGENT
from skein_core.rules import budgets
from skein_core.tape.messages import Tape
from skein_core.transitions import OPERATIONS
from skein_runtime.driver import Driver
from skein_runtime.live import ASKING, TRYING_AGAIN, ChildAtWork, Live, Retrying
from skein_runtime.model import Model, ModelError


class Family:
    """The children that are at work together. Each is named by its `child_started` record."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._under_way = 0  # model calls
        self._dearest: float | None = None  # of those that have ended
        self._call_ended = anyio.Event()
        self._asking = anyio.Lock()
        self._allowed: set[str] = set()  # the rules that the user gave with "always"
        self._answers: dict[str, str | None] = {}  # by question
        self._states: dict[str, str] = {}  # by session

    async def reply(self, child: e.ChildStarted, model: Model, tape: Tape) -> e.ModelReplied:
        def emit(live: Live) -> None:
            if isinstance(live, Retrying):
                self.show(child, None, f"{TRYING_AGAIN}: {live.reason}")

        await self._wait_for_budget(child)
        self._under_way += 1
        paid = None
        try:
            paid = await model.reply(tape, emit)
            return paid
        except ModelError as error:
            paid = error.unused
            raise
        finally:
            self._under_way -= 1
            self._call_ended.set()
            self._call_ended = anyio.Event()
            if paid:
                self._dearest = max(self._dearest or 0, paid.cost or 0)
                self._driver.append(e.ChildCalled(child.session, paid.usage, paid.cost))

    async def approve(self, child: e.ChildStarted, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        """One question at a time. What the user allows always is not asked about again."""
        async with self._asking:
            if question.rules and self._allowed.issuperset(question.rules):
                return e.ApprovalAnswered("always")
            if not (user := self._driver.user):
                return e.ApprovalAnswered("nobody")
            reason = f"{name_of(child)}: {question.reason}"
            self.show(child, None, ASKING)
            answer = await user.approve(replace(question, reason=reason))
            self.show(child, None, "")
            if answer.answer == "always":
                self._allowed.update(question.rules)
            return answer

    async def answer(self, child: e.ChildStarted, question: str) -> str | None:
        async with self._asking:
            if (user := self._driver.user) and question not in self._answers:
                self.show(child, None, ASKING)
                self._answers[question] = await user.answer(f"{name_of(child)}: {question}")
                self.show(child, None, "")
            return self._answers.get(question)

    def show(self, child: e.ChildStarted, state: str | None, doing: str) -> None:
        """With no state, it is in the one that was last shown."""
        state = "starting" if state == OPERATIONS[SESSION_AGENT].default_state else state
        state = self._states[child.session] = state or self._states.get(child.session, "")
        doing = one_line(self._driver.workspace.secrets.mask(doing), 120)
        line = " · ".join(filter(None, (name_of(child), state, doing)))
        self._driver.live.emit(ChildAtWork("output", f"{line}\n", child.session, state, doing))

    def warn(self, text: str) -> None:
        """Once, however many children meet the cause, and not if the parent has met it too."""
        if not any(
            isinstance(r, e.Warned) and r.text == text for r in self._driver.journal.records
        ):
            self._driver.append(e.Warned(text))

    async def _wait_for_budget(self, child: e.ChildStarted) -> None:
        """Calls overlap only while the budget would still hold if each were the dearest so far."""
        while True:
            state = self._driver.journal.state
            assert state.unit, "children work for a unit"
            # An attempt is a unit of its own, and counts its own turns.
            turns = None if child.attempt else budgets.of_turns(state, state.unit, self._under_way)
            if spent := budgets.of_cost(state) or turns:
                raise ModelError("unavailable", spent)
            limit, dearest = state.config.cost_limit, self._dearest
            if limit is None or not self._under_way:
                return
            if dearest is not None and state.cost + self._under_way * dearest < limit:
                return
            await self._call_ended.wait()


def name_of(child: e.ChildStarted) -> str:
    return f"Attempt {child.attempt}" if child.attempt else f"Reader {child.session}"

"""The moments at which hooks run, and what each is told."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal.reading import SESSION_FILE
from skein_runtime.errors import SkeinError
from skein_runtime.project import hook_names, hook_runner
from skein_runtime.project.hook_runner import Said
from skein_runtime.project.parts import Hook, Part
from skein_runtime.project.setup import SetUp
from skein_runtime.shell.shell import Shell
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:
    from skein_runtime.store.journal import Journal

MAX_SENT_BACK = 8  # times that Stop hooks keep one unit going
SLOW = 1  # second, after which the user is told what Skein waits for
LEAVING = 60  # seconds that a SessionEnd hook may ask for
_MODES = {"read-only": "plan", "default": "acceptEdits", "allow-all": "bypassPermissions"}
_Call = tuple[str, Mapping[str, Any]]  # a tool's name, and its arguments


class Hooks:
    """Those of one session. They are the user's own commands, so no sandbox confines them."""

    def __init__(
        self,
        setup: SetUp,
        workspace: Workspace,
        journal: "Journal",
        append: Callable[..., None],
        show: Callable[[str], None],
        skipped: frozenset[str],  # events
    ) -> None:
        self._setup, self._workspace, self._skipped = setup, workspace, skipped
        self._journal, self._append, self._show = journal, append, show
        self._shell: Shell | None = None
        self._start: str | None = "resume" if journal.records else "startup"  # None once started
        self._context: list[str] = []  # for the next message

    def watch(self, event: str, tool: str | None = None) -> bool:
        """Whether any hook may hear of this event, for some call of that tool."""
        names = hook_names.all_names(tool, {"path": ".ipynb"}) if tool else [None]
        return any(self._matching(event, name) for name in names)

    async def on_message(self, message: e.UserSaid) -> e.UserSaid:
        """With the hooks' context attached. Raises `SkeinError` where one refuses it."""
        said = await self._fire("UserPromptSubmit", None, prompt=message.text)
        if reasons := said.blocks + said.stops:
            raise SkeinError(f"A hook refused the message: {' '.join(reasons)}")
        texts, self._context = [*self._context, *said.context], []
        context = [e.Attachment("context from a hook", text) for text in texts]
        return replace(message, attachments=(*message.attachments, *context))

    async def on_start(self) -> None:
        if source := self._start:
            self._start, model = None, self._journal.state.config.model
            said = await self._fire("SessionStart", source, source=source, model=model)
            self._append(*(e.Warned(f"A SessionStart hook says: {text}") for text in said.blocks))
            self._context = said.context

    async def before_tool(self, tool: str, arguments: Mapping[str, Any]) -> Said:
        return await self._fire(
            "PreToolUse",
            hook_names.tool_name(tool),
            (tool, arguments),
            **self._call(tool, arguments),
        )

    async def after_tool(self, tool: str, arguments: Mapping[str, Any], result: e.Observed) -> Said:
        name, given = hook_names.tool_name(tool), self._call(tool, arguments)
        if result.status != "ok":
            return await self._fire(
                "PostToolUseFailure", name, (tool, arguments), **given, error=result.text
            )
        response = {"success": True, "stdout": result.text, "stderr": "", "interrupted": False}
        if path := given["tool_input"].get("file_path"):
            response["filePath"] = path
        return await self._fire(
            "PostToolUse", name, (tool, arguments), **given, tool_response=response
        )

    async def on_stop(self, answer: str, sent_back: int) -> list[str]:
        """The reasons for which the model has to go on."""
        given = {"stop_hook_active": sent_back > 0, "last_assistant_message": answer}
        said = await self._fire("Stop", None, **given)
        if said.blocks and sent_back >= MAX_SENT_BACK:
            self._append(e.Warned(f"Stop hooks sent the work back {sent_back} times. It ends now."))
        return [] if said.stops or sent_back >= MAX_SENT_BACK else said.blocks

    async def on_question(self, question: e.ApprovalAsked) -> None:
        kind, message = "permission_prompt", f"Skein needs your permission to use {question.tool}"
        await self._fire("Notification", kind, notification_type=kind, message=message)

    def close(self) -> None:
        if self._start is None and self._matching("SessionEnd", "other"):
            # In a thread, since this one may or may not have an event loop.
            with ThreadPoolExecutor() as pool:
                pool.submit(anyio.run, partial(self._fire, "SessionEnd", "other", reason="other"))
        self._start = "resume"
        if shell := self._shell:
            self._shell = None
            shell.close()

    def _call(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        unit = self._journal.state.unit
        return {
            "tool_name": hook_names.tool_name(tool),
            "tool_input": hook_names.tool_input(tool, arguments, self._workspace.root),
            "tool_use_id": f"call_{unit.turn.replied_at}_{unit.turn.answered_calls}"
            if unit
            else "",
        }

    def _matching(
        self, event: str, subject: str | None, call: _Call | None = None
    ) -> list[tuple[Part, Hook]]:
        """A command that two files name runs once."""
        root = self._workspace.root
        names = hook_names.all_names(*call) if call else [subject or ""]
        found = {
            (hook.command, hook.problem): (part, hook)
            for part in self._setup.parts
            for hook in part.hooks
            if hook.event == event and (subject is None or any(map(hook.fits, names)))
            if not (call and hook.condition) or hook.condition.fits(*call, root, widely=False)
        }
        return [] if event in self._skipped else list(found.values())

    async def _fire(
        self, event: str, subject: str | None, call: _Call | None = None, /, **given: Any
    ) -> Said:
        said, workspace = Said(), self._workspace
        if not (matching := self._matching(event, subject, call)):
            return said
        shell = self._shell = self._shell or Shell(workspace.root, workspace.secrets)
        shell.key_in_use = workspace.shell.key_in_use
        given |= {
            "session_id": self._journal.folder.name,
            "transcript_path": str(self._journal.folder / SESSION_FILE),
            "cwd": str(workspace.root),
            "permission_mode": _MODES.get(workspace.permissions.mode, "default"),
            "hook_event_name": event,
        }

        async def run(part: Part, hook: Hook) -> None:
            name = hook_runner.named(hook)
            if event == "Notification":  # the question must not wait for it
                hook = evolve(hook, background=True)
            elif event == "SessionEnd":
                hook = evolve(hook, timeout=min(hook.timeout, LEAVING))
            if hook.problem:
                return said.asks.append(hook.problem)
            if not self._setup.may_run(part):
                said.failures.append(f"{name} did not run: see `skein trust` for what changed.")
                return
            try:
                await hook_runner.run(hook, part.base, given, shell, said)
            except OSError as error:
                said.failures.append(f"{name} could not run: {error}")

        async def explain_the_wait() -> None:
            await anyio.sleep(SLOW)
            self._show(f"Waiting for a {event} hook")

        async with anyio.create_task_group() as waiting:
            if event != "SessionEnd":
                waiting.start_soon(explain_the_wait)
            async with anyio.create_task_group() as tasks:
                for part, hook in matching:
                    tasks.start_soon(run, part, hook)
            waiting.cancel_scope.cancel()
        if event != "SessionEnd":
            self._append(*map(e.Warned, said.failures + said.messages))
        return said

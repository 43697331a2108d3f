"""The set-up in force: the user's own, a repository's restrictions, and the rest once trusted."""

from __future__ import annotations

import os
import shlex
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import Factory, define, evolve

from skein_core import events as e
from skein_runtime.config.folders import config_dir, home
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.check_settings import CheckSettings
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.instructions import Warn, project_folders, read_unasked
from skein_runtime.extensions.mcp_config import ServerFile
from skein_runtime.extensions.new_warnings import NewWarnings
from skein_runtime.globs import from_subfolder
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:  # without a file of settings, launch imports no more of this folder
    from skein_runtime.project.guards import Guard
    from skein_runtime.project.parts import Part
    from skein_runtime.project.trust import Offer

Approve = Callable[[e.ApprovalAsked], Awaitable[e.ApprovalAnswered]]
CONFIG = ".skein/config.toml"
CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
MAX_FILE = 1_000_000  # characters
CHANGED = "The settings or their scripts have changed since you trusted them. "
NOT_TRUSTED = (
    "This project's check, formatters, hooks and allow rules are off until you run `skein trust`. "
    "Its deny rules and protected files hold."
)


def read_parts(root: Path, warn: Warn) -> list[Part]:
    """The user's first, and the nearest folder's last. A broken file raises `SkeinError`."""
    folders, parts = project_folders(root), []
    top = folders[0]
    places = [(config_dir() / "config.toml", top, True), (home() / CLAUDE_FILES[0], top, True)]
    for folder in folders:
        names = (CONFIG, *CLAUDE_FILES[folder == home() :])  # there, the first is the user's own
        places += [(folder / name, folder, False) for name in names]
    for path, base, own in (place for place in places if os.path.lexists(place[0])):
        from skein_runtime.project import claude_settings, config_file

        text = None
        try:
            text = read_unasked(path, MAX_FILE, None if own else top)
            if path.suffix == ".toml":
                parts.append(config_file.parse(text, path, base, own))
            else:
                parts.append(claude_settings.parse(text, path, base, own, warn))
        except SkeinError as error:
            may_guard = text is None or claude_settings.MAY_GUARD.search(text.replace("\0", ""))
            if path.suffix == ".toml" or may_guard:
                raise  # or a restriction would be lost
            warn(f"Skipped: {error}")
    return parts


def check_settings(parts: Iterable[Part], root: Path) -> CheckSettings:
    """Each from the nearest file that gives it, as it reads from the workspace."""
    found = CheckSettings()
    for part in parts:
        folder = "" if part.own or part.base == root else os.path.relpath(part.base, root)
        if part.check:
            go_there = f"cd {shlex.quote(folder)} && " if folder else ""
            found = evolve(found, command=go_there + part.check)
        if part.report:
            found = evolve(found, report=os.path.join(folder, part.report))
        if part.allow_old_failures is not None:
            found = evolve(found, allow_old_failures=part.allow_old_failures)
    return found


def protected(parts: Iterable[Part], root: Path) -> Iterator[str]:
    """The globs of `protect`, counted from the workspace."""
    for part in parts:
        inside = root.relative_to(part.base).parts
        yield from (form for glob in part.protect for form in from_subfolder(glob, inside))


@define
class Answers:
    """What the user has said in this process, which its children go by too."""

    agreed: set[str] = Factory(set)  # the digests of offers
    declined: set[str] = Factory(set)
    agreed_to_settings: bool = False  # in any form


class SetUp:
    def __init__(self, workspace: Workspace, loads_users_own: bool) -> None:
        """The user's own deny rules and protected files hold in any case."""
        self._loads_users_own = loads_users_own
        self._workspace, self._root = workspace, workspace.root
        self._top = project_folders(self._root)[0]
        warnings = NewWarnings()
        self.warn, self.new_warnings = warnings.add, warnings.take
        self.answers = Answers()
        self.protect: tuple[str, ...] = ()  # counted from the workspace; it only ever grows
        self.trusted = ""  # the digest of the repository's set-up, while that is in force
        self.parts: list[Part] = []  # those whose commands may run
        self.server_files: list[ServerFile] = []  # those whose servers may start
        self.untrusted_server_files: list[ServerFile] = []
        self._guards: tuple[Guard, ...] = ()  # they only ever grow too
        self._unreadable = ""  # why the files cannot be read at present
        self._use(*self._read())

    @property
    def check(self) -> CheckSettings:
        return check_settings(self.parts, self._root)

    @property
    def guards(self) -> tuple[Guard, ...]:
        if not self._unreadable:
            return self._guards
        from skein_runtime.project.guards import Guard

        return *self._guards, Guard.asking_about("*", self._unreadable)

    @property
    def runs_commands(self) -> bool:
        """Or has guards, which need the same moments."""
        return bool(self.guards) or any(part.hooks or part.after_edit for part in self.parts)

    @property
    def screens_messages(self) -> bool:
        return any(hook.event == "UserPromptSubmit" for part in self.parts for hook in part.hooks)

    async def load(self, approve: Approve | None) -> None:
        """Called as each message starts work. No flag or rule can stand in for the approval."""
        try:
            found, offers = self._read()
        except SkeinError as error:
            self._unreadable = str(error)
            return self.warn(f"{error} Until it is mended, Skein asks before each call.")
        self._unreadable = ""
        new = [o for o in offers if not (o.digest in self.answers.declined or self._trusts(o))]
        if new and approve:
            await self._ask(new, approve)
        self._use(found, offers)
        if not self.trusted and any(not offer.file for offer in offers):
            self.warn(CHANGED * self._lapsed + NOT_TRUSTED)
        for file in self.untrusted_server_files:
            self.warn(f"{file.name} starts no MCP server until you run `skein trust`.")

    def may_run(self, part: Part) -> bool:
        """Whether the scripts are still those that the user trusted."""
        from skein_runtime.project.trust import Offer

        return part.own or Offer.of(self.parts, self._top).digest == self.trusted

    @property
    def _project(self) -> Path:
        return self._workspace.permissions.project

    def _read(self) -> tuple[list[Part], list[Offer]]:
        """The restrictions hold from now on. The offers are what needs trust."""
        parts = read_parts(self._root, self.warn)
        for part in parts:
            self._workspace.permissions.denials.add(part.deny)
        self.protect = tuple(dict.fromkeys([*self.protect, *protected(parts, self._root)]))
        found = (guard for part in parts for guard in part.guards)
        self._guards = tuple(dict.fromkeys([*self._guards, *found]))
        files = mcp_config.of_project(self._root, self.warn)
        if not (parts or files):
            return [], []
        from skein_runtime.project.trust import offers

        return parts, offers(parts, files, self._top)

    def _use(self, found: list[Part], offers: list[Offer]) -> None:
        trusted = [*filter(self._trusts, offers)]
        self.server_files = [offer.file for offer in trusted if offer.file]
        self.untrusted_server_files = [o.file for o in offers if o.file and o not in trusted]
        settings = next((offer for offer in offers if not offer.file), None)
        self.trusted = settings.digest if settings and settings in trusted else ""
        is_in_force = {True: self._loads_users_own, False: self.trusted or not settings}
        self.parts = [part for part in found if is_in_force[part.own]]
        self._lapsed = bool(settings and not self.trusted and self._was_trusted(settings))
        if self._lapsed:  # its guards cannot run, and a guard that cannot run has not agreed
            self.parts += [part.only_guards() for part in found if not part.own]
        self._workspace.permissions.configure(rule for part in self.parts for rule in part.allow)

    def _was_trusted(self, settings: Offer) -> bool:
        return self.answers.agreed_to_settings or settings.was_ever_stored(self._project)

    def _trusts(self, offer: Offer) -> bool:
        checkout = project_folders(self._workspace.real_root)[0]
        return offer.digest in self.answers.agreed or offer.is_stored(self._project, checkout)

    async def _ask(self, offers: list[Offer], approve: Approve) -> None:
        shown = "\n".join(offer.shown(self._project) for offer in offers)
        reason = "This project's settings would run these without asking"
        question = e.ApprovalAsked("set-up", shown, reason, rules=("these until they change",))
        answer = (await approve(question)).answer
        digests = (offer.digest for offer in offers)
        if answer not in ("once", "always"):
            return self.answers.declined.update(digests)
        self.answers.agreed.update(digests)
        self.answers.agreed_to_settings |= any(not offer.file for offer in offers)
        if answer == "always":
            try:
                for offer in offers:
                    offer.store(self._project)
            except OSError as error:
                self.warn(f"The approval holds only until Skein ends: {error}")

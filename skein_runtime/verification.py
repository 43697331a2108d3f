"""`verify`: the verdict on changes that anyone made, with the project's own settings."""

from collections.abc import Iterable
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from attrs import evolve

from skein_core import events as e
from skein_runtime.config.folders import existing_workspace
from skein_runtime.errors import SkeinError
from skein_runtime.evidence import verify as evidence
from skein_runtime.evidence.usual_check import usual_check
from skein_runtime.project.setup import check_settings, protected, read_parts
from skein_runtime.result import Result
from skein_runtime.store.secrets import Secrets


def verify(
    workspace: str | Path = ".",
    *,
    check: str | None = None,
    base: str = "HEAD",
    protect: Iterable[str] = (),
    allow_old_failures: bool = False,
    require_tested: bool = False,
    deep: bool = False,
    yes: bool = False,
) -> Result:
    """As `skein verify`. It blocks, and needs no model. The result has no session or report."""

    async def approve(_: e.ApprovalAsked) -> bool:
        return yes

    globs = [protect] if isinstance(protect, str) else protect
    request = request_for(workspace, check, globs, allow_old_failures)
    request = evolve(request, base=base, require_tested=require_tested, deep=deep)
    with start_blocking_portal() as portal:  # a notebook's thread has an event loop already
        receipt = portal.call(evidence.verify, request, Secrets(), lambda _: None, approve)
    return Result(receipt.outcome, "", "", receipt)


def request_for(
    workspace: str | Path, check: str | None, protect: Iterable[str], allow_old_failures: bool
) -> evidence.Request:
    """Without `check`, the project's own or its usual one."""
    folder = existing_workspace(workspace)
    parts = read_parts(folder, lambda _: None)
    project = check_settings(parts, folder)
    command = (project.command or usual_check(folder)) if check is None else check.strip()
    if not command:
        raise SkeinError("Which command tests this project? Give it, as in --check 'pytest -q'.")
    allow_old_failures |= check is None and project.allow_old_failures
    return evidence.Request(
        folder,
        evolve(project, command=command, allow_old_failures=allow_old_failures),
        protect=(*protect, *protected(parts, folder)),
        checks_prose=bool(check),
    )

"""/review: the model reads the uncommitted changes, or those of a branch, and cannot write."""

import re

from skein_core import events as e
from skein_core import prompts
from skein_core.journal.codec import journal_path
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.from_git import Repository
from skein_runtime.history.paths import split_names
from skein_runtime.store.secret_files import is_secret_file
from skein_runtime.workspace import Workspace

MAX_DIFF = 400_000  # characters
MAX_NAMES = 500
_ARGUMENT = re.compile(r"(?P<range>(?!--)\S+)?\s*(?:(?<!\S)--(?:\s+(?P<focus>.*))?)?", re.DOTALL)
USAGE = "Usage: /review [BASE | BASE...BRANCH] [-- WHAT TO LOOK FOR]"
ALL_WITHHELD = "Nothing can be reviewed: each changed file may hold secrets, or has a deny rule."


async def review(dialogue: Dialogue, argument: str) -> Response:
    agent, engine = dialogue.agent, dialogue.agent.engine
    if not (given := _ARGUMENT.fullmatch(argument)):
        raise SkeinError(USAGE)
    if engine.unfinished and not engine.unfinished.is_session_agent:
        raise SkeinError("A task was cut short. /resume or /cancel it first.")
    base, _, branch = (given["range"] or "").partition("...")
    repository = Repository(agent.root)  # so that paths are as the tools take them
    changes = await _changes(repository, await _ends(repository, base, branch), engine.workspace)
    if not changes:
        raise SkeinError(_nothing(base, branch))
    what = prompts.REVIEW_BRANCH if branch else prompts.REVIEW_SINCE if base else prompts.REVIEW_NOW
    text = f"{what.format(base=base or 'HEAD', branch=branch)} {given['focus'] or ''}".strip()
    agent.steer(text, operation="review", attach=[e.Attachment("the diff", changes)])
    return Response(then="work")


def _nothing(base: str, branch: str) -> str:
    if branch:
        return f"{branch} has changed nothing here since it left {base or 'HEAD'}."
    if base:
        other = f"/review HEAD...{base} reviews what {base} has changed."
        return f"Nothing has changed here since this branch left {base}. {other}"
    return "There are no uncommitted changes. /review BASE reviews this branch since it left BASE."


async def _ends(repository: Repository, base: str, branch: str) -> list[str]:
    """The commit to compare with and, unless the files on disk are meant, the one to review."""
    try:
        await repository.git("rev-parse", "--show-toplevel")
    except SkeinError as error:
        raise SkeinError(f"/review takes the changes from git. {error}") from None
    if branch:
        return [await repository.start_of(base or "HEAD", branch), await repository.commit(branch)]
    return [await repository.start_of(base) if base else await repository.head()]


async def _changes(repository: Repository, ends: list[str], workspace: Workspace) -> str:
    on_disk, denials = len(ends) == 1, workspace.permissions.denials
    # Unlike `git diff`, these write no index, and run no diff program that settings name.
    compare = "diff-index" if on_disk else "diff-tree", "-r", "--relative", *ends
    edited = split_names(await repository.git(*compare, "--name-only", "-z", "--"))
    new = await repository.untracked() if on_disk else []
    denied = {name for name in (*edited, *new) if denials.against("read", workspace.root / name)}
    secret = {name for name in (*edited, *new) if is_secret_file(workspace.root / name)} - denied
    withheld = denied | secret
    excluded = (f":(exclude,literal){name}" for name in edited if name in withheld)
    patch = await repository.git(*compare, "--patch", "-M", "--", ".", *excluded)
    workspace.secret_search.look(everywhere=True)
    diff = workspace.secrets.mask(
        workspace.secret_search.in_text(patch.decode(errors="backslashreplace"))
    )
    new = [name for name in new if name not in withheld]
    if not (diff or new):
        if withheld:
            raise SkeinError(ALL_WITHHELD)
        return ""
    notes = {prompts.REVIEW_NEW: new, prompts.REVIEW_SECRET: sorted(secret)}
    if len(diff) > MAX_DIFF:
        cut = prompts.REVIEW_CUT.format(ends=" ".join(ends))
        notes[cut] = [name for name in edited if name not in withheld]
    parts = [f"{note}\n{_listed(paths)}" for note, paths in notes.items() if paths]
    if denied:  # without their names, which `list` and `grep` leave out too
        parts.append(prompts.REVIEW_DENIED.format(count=len(denied)))
    return "\n\n".join([*parts, diff[:MAX_DIFF]])


def _listed(paths: list[str]) -> str:
    more = [f"(+{len(paths) - MAX_NAMES})"] if len(paths) > MAX_NAMES else []
    return "\n".join([*map(journal_path, paths[:MAX_NAMES]), *more])

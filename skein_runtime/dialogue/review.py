"""/review: the model reads the uncommitted changes, or those of a branch, and cannot write."""

import re
from pathlib import Path

from skein_core import events as e
from skein_core import prompts
from skein_core.journal.codec import journal_path
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.from_git import Repository
from skein_runtime.history.scan import lineage, split_names
from skein_runtime.history.snapshots import is_junk
from skein_runtime.permissions.paths import is_secret_file
from skein_runtime.store.secrets import Secrets

MAX_DIFF = 400_000  # characters
MAX_NAMES = 500
_ARGUMENT = re.compile(r"(?P<range>(?!--)\S+)?\s*(?:(?<!\S)--(?:\s+(?P<focus>.*))?)?", re.DOTALL)
USAGE = "Usage: /review [BASE | BASE...BRANCH] [-- WHAT TO LOOK FOR]"


async def review(dialogue: Dialogue, argument: str) -> Response:
    agent = dialogue.agent
    if not (given := _ARGUMENT.fullmatch(argument)):
        raise SkeinError(USAGE)
    if agent.unfinished and not agent.unfinished.is_session_agent:
        raise SkeinError("A unit was cut short. /resume or /cancel it first.")
    base, _, branch = (given["range"] or "").partition("...")
    repository, secrets = _Repository(agent.workspace.root), agent.workspace.secrets
    changes = await repository.changes(await repository.ends(base, branch), secrets)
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


class _Repository(Repository):
    """Its `top` is the workspace, so that the paths are those that the model's tools take."""

    async def ends(self, base: str, branch: str) -> list[str]:
        """The commit to compare with and, unless the files on disk are meant, the one to review."""
        try:
            await self._git("rev-parse", "--show-toplevel")
        except SkeinError as error:
            raise SkeinError(f"/review takes the changes from git. {error}") from None
        if branch:
            start, end = await self._commit(base or "HEAD"), await self._commit(branch)
            try:
                return [await self._line("merge-base", start, end), end]
            except SkeinError:
                raise SkeinError(f"{base or 'HEAD'} and {branch} share no commit.") from None
        if base:
            return [await self.start_of(base)]
        try:
            return [await self._commit("HEAD")]
        except SkeinError:  # there is no commit yet
            return [await self._line("hash-object", "-t", "tree", "--stdin")]

    async def changes(self, ends: list[str], secrets: Secrets) -> str:
        on_disk = len(ends) == 1
        # Unlike `git diff`, these write no index, and run no diff program that settings name.
        compare = "diff-index" if on_disk else "diff-tree", "-r", "--relative", *ends
        names = split_names(await self._git(*compare, "--name-only", "-z", "--"))
        secret = [name for name in names if is_secret_file(Path(name))]
        shown = "--", ".", *(f":(exclude,literal){name}" for name in secret)
        patch = await self._git(*compare, "--patch", "-M", *shown)
        diff, new = secrets.mask(patch.decode(errors="backslashreplace")), []
        if on_disk:
            others = await self._git("ls-files", "-z", "--others", "--exclude-standard")
            new = [name for name in split_names(others) if not any(map(is_junk, lineage(name)))]
        secret += (name for name in new if is_secret_file(Path(name)))
        new = [name for name in new if name not in secret]
        if not (diff or new):
            return ""
        notes = {prompts.REVIEW_NEW: new, prompts.REVIEW_SECRET: secret}
        if len(diff) > MAX_DIFF:
            notes[prompts.REVIEW_CUT.format(ends=" ".join(ends))] = names
        lists = (f"{note}\n{_listed(paths)}\n\n" for note, paths in notes.items() if paths)
        return "".join(lists) + diff[:MAX_DIFF]

    async def _commit(self, name: str) -> str:
        try:
            return await self._line("rev-parse", "--verify", "--end-of-options", name + "^{commit}")
        except SkeinError:
            raise SkeinError(f"{name!r} names no commit here. Has it been fetched?") from None

    async def _line(self, *arguments: str) -> str:
        return (await self._git(*arguments)).decode().strip()


def _listed(paths: list[str]) -> str:
    more = [f"(+{len(paths) - MAX_NAMES})"] if len(paths) > MAX_NAMES else []
    return "\n".join([*map(journal_path, paths[:MAX_NAMES]), *more])

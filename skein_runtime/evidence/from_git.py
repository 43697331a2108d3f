"""The user's repository: its commits, and a comparison between one of them and the workspace."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from skein_runtime.errors import SkeinError
from skein_runtime.evidence.comparison import Comparison, file_at
from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.paths import join_names, lineage, split_names
from skein_runtime.shell.git import Git, output_of
from skein_runtime.shell.side_copy import File
from skein_runtime.shell.temporary import TemporaryFolder

_SUBMODULE = "160000"  # its mode


class Repository:
    """git runs with the user's settings, which say what is ignored and how line ends are stored."""

    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    async def around(cls, folder: Path) -> "Repository":
        try:
            top = await cls(folder).git("rev-parse", "--show-toplevel")
        except SkeinError as error:
            raise SkeinError(f"The starting files come from git. {error}") from None
        return cls(Path(os.fsdecode(top.removesuffix(b"\n"))))

    async def commit(self, name: str) -> str:
        try:
            return await self._line("rev-parse", "--verify", "--end-of-options", name + "^{commit}")
        except SkeinError:
            raise SkeinError(f"{name!r} names no commit here. Has it been fetched?") from None

    async def head(self) -> str:
        """Before the first commit, an empty tree."""
        try:
            return await self.commit("HEAD")
        except SkeinError:
            return await self._line("hash-object", "-t", "tree", "--stdin")

    async def start_of(self, base: str, branch: str = "") -> str:
        """The commit at which the branch left `base`, so that later work there plays no part."""
        commits = await self.commit(base), await self.commit(branch) if branch else "HEAD"
        try:
            return await self._line("merge-base", *commits)
        except SkeinError:
            hint = "In a shallow clone, run `git fetch --unshallow`."
            raise SkeinError(f"{base!r} and {branch or 'HEAD'} share no commit. {hint}") from None

    async def untracked(self) -> list[str]:
        others = split_names(await self.git("ls-files", "-z", "--others", "--exclude-standard"))
        return [path for path in others if not _is_never_saved(path)]

    async def edited(self, commit: str) -> dict[str, str]:
        """The tracked paths that may differ from the commit, each with its old and new mode."""
        fields = split_names(await self.git("diff-index", "-z", "--no-renames", commit, "--"))
        return dict(zip(fields[1::2], fields[::2], strict=True))

    async def uncommitted(self) -> tuple[str, ...]:
        rows = split_names(await self.git("status", "--porcelain", "-z", "--no-renames"))
        return tuple(row[3:] for row in rows if not _is_never_saved(row[3:].rstrip("/")))

    async def since(self, commit: str) -> Comparison:
        edited = await self.edited(commit)
        paths = {*edited, *await self.untracked()}
        nested = {p for p in paths if p.endswith("/") or _SUBMODULE in edited.get(p, "")[:14]}
        starting = set(split_names(await self.git("ls-tree", "-rz", "--name-only", commit)))

        async def read_start(names: Sequence[str]) -> list[File | None]:
            with closing(TemporaryFolder(self.top)) as scratch:
                index, folder = scratch.path / "index", scratch.path / "files"
                await self.git("read-tree", commit, index=index)
                write = ("checkout-index", "-z", "--stdin", f"--prefix={folder}/")
                await self.git(*write, feed=join_names(starting.intersection(names)), index=index)
                return [_as_git_has_it(folder / name, self.top / name) for name in names]

        return Comparison(self.top, sorted(paths - nested), read_start, starting, nested)

    async def git(self, *arguments: str, feed: bytes = b"", index: Path | None = None) -> bytes:
        variables = {"GIT_INDEX_FILE": str(index)} if index else {}
        git = Git(self.top, inherits="everything", variables=variables)
        return output_of(await git.run_async("-c", "core.splitIndex=false", *arguments, feed=feed))

    async def _line(self, *arguments: str) -> str:
        return (await self.git(*arguments)).decode().strip()


def _is_never_saved(path: str) -> bool:
    return any(is_by_product(each, "never_saved") for each in lineage(path))


def _as_git_has_it(start: Path, final: Path) -> File | None:
    """Of a file's mode, git knows only whether it can be run. The rest counts as unchanged."""
    try:
        old = file_at(start)
    except OSError:
        return File(b"", 0o100644)  # too large to hold; its final form will be too, or is gone
    mode = final.lstat().st_mode if os.path.lexists(final) else 0
    return File(old.content, mode) if old and (old.mode ^ mode) & 0o170100 == 0 else old

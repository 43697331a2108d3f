"""Git worktrees of Skein's own: finding one, making one, and what it holds. None is ever removed.

They lie beside the repository, as `project.worktrees/NAME`. Inside it, its test runners and
checkpoints would find them, and in Skein's data folder the sandbox would hide them.
"""

import os
import re
import shlex
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.shell import git, repository

SUFFIX = ".worktrees"
_NAME = re.compile(r"(?!.*\.\.)\w[\w.-]{0,59}(?<!\.)(?<!\.lock)")
_CONFLICTS = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")  # as `git status` marks them


@frozen
class Listed:
    """What git records of a work tree."""

    branch: str
    is_unfinished: bool  # git locks a new work tree until it has checked out every file


@frozen
class Checkout:
    """Any work tree of a repository, the main one included."""

    top: Path

    def git(self, *arguments: str | Path) -> str:
        """With the user's settings, but it runs no program that the repository names."""
        off = [f"--config-env={key}=SKEIN_EMPTY" for key in ("core.fsmonitor", *self.own_filters())]
        return _git(self.top, "-c", f"core.hooksPath={os.devnull}", *off, *arguments)

    def own_filters(self) -> list[str]:
        """The filter settings that only the repository has. Git LFS's are usually global."""
        fields = _git(self.top, "config", "--list", "--show-scope", "-z").split("\0")
        listed = list(zip(fields[::2], fields[1::2], strict=False))
        users = {setting for scope, setting in listed if scope not in ("local", "worktree")}
        theirs = (each for _, each in listed if each.startswith("filter.") and each not in users)
        return [setting.partition("\n")[0] for setting in theirs]

    def commit(self, name: str = "HEAD") -> str:
        """Empty if there is none."""
        return _git(self.top, "rev-list", "--ignore-missing", "-n1", name, "--").strip()

    def branch(self) -> str:
        """Empty where HEAD is detached."""
        return _git(self.top, "branch", "--show-current").strip("\n")

    def git_folder(self) -> Path:
        """The git folder that all work trees of the repository share."""
        return real_path(self.top / _git(self.top, "rev-parse", "--git-common-dir")[:-1])

    def uncommitted(self) -> dict[str, bool]:
        """By path, whether it has a conflict."""
        options = "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty"
        lines = self.git("status", "--porcelain", *options).split("\0")[:-1]
        return {line[3:]: line[:2] in _CONFLICTS for line in lines}

    def commits_beyond(self, other: "Checkout") -> int:
        return int(_git(self.top, "rev-list", "--count", "HEAD", f"^{other.commit()}", "--"))

    def listed(self) -> dict[Path, Listed]:
        """The repository's work trees, the main one first."""
        found = {}
        for entry in _git(self.top, "worktree", "list", "--porcelain").split("\n\n")[:-1]:
            if path := re.match("(?s)worktree (.*?)\n(HEAD [0-9a-f]+|bare)(\n|$)", entry):
                branch = re.search("\nbranch refs/heads/(.*)", entry)
                is_unfinished = "locked initializing" in entry.split("\n")
                found[real_path(Path(path[1]))] = Listed(branch[1] if branch else "", is_unfinished)
        return found


@frozen
class Worktree(Checkout):
    source: Checkout  # where it starts from, and what it is to be merged into

    @property
    def name(self) -> str:
        return self.top.name

    @property
    def own_branch(self) -> str:
        return f"skein-{self.name}"

    def prepare(self, subfolder: Path) -> bool:
        """Make it unless it is there. True if it was made."""
        listed = self.source.listed()
        if is_new := self.top not in listed:
            for place in (place for place in listed if listed[place].branch == self.own_branch):
                raise SkeinError(
                    f"The branch {self.own_branch} is checked out in {place}. "
                    "Work there with --dir, or give --worktree another name."
                )
            self._make(subfolder)
        elif listed[self.top].is_unfinished:
            raise SkeinError(self._advice_on_half_a_checkout())
        elif not os.path.lexists(self.top):
            forget = git_command(self.source.top, "worktree", "remove", self.top)
            raise SkeinError(
                f"The folder of the worktree {self.name} is gone: {self.top}. Its commits are "
                f"still on its branch. To make it anew from them, run this and try again: {forget}"
            )
        elif not (found := repository.around(self.top)) or found.top != self.top:
            repair = git_command(self.source.top, "worktree", "repair", self.top)
            raise SkeinError(f"{self.top} has lost its link to the repository. Run: {repair}")
        elif found.shared != self.source.git_folder():  # a copied repository still lists it
            raise SkeinError(f"{self.top} belongs to {found.shared}. Give --worktree another name.")
        workspace = self.top / subfolder
        if not workspace.is_dir() or real_path(workspace) != workspace:
            raise SkeinError(f"The worktree {self.name} has no folder {subfolder}.")
        return is_new

    def _advice_on_half_a_checkout(self) -> str:
        """The folder is only set aside, since somebody may have saved a file in it."""
        steps = [git_command(self.source.top, "worktree", "remove", "-f", "-f", self.top)]
        if os.path.lexists(self.top):
            aside = self.top.with_name(f"{self.name}.unfinished-{os.urandom(3).hex()}")
            steps.insert(0, f"mv {quoted(self.top)} {quoted(aside)}")
        return (
            f"git has not finished checking out the worktree {self.name}. If it is still at work, "
            "wait for it. If it was killed, run this, which deletes none of the files, "
            f"and try again: {' && '.join(steps)}"
        )

    def _make(self, subfolder: Path) -> None:
        source = self.source
        kept = source.commit(f"refs/heads/{self.own_branch}")  # from a worktree that was removed
        if not (start := kept or source.commit()):
            raise SkeinError(f"A worktree starts from a commit, and {source.top} has none yet.")
        if subfolder.parts and not source.git("ls-tree", "-d", start, "--", subfolder):
            raise SkeinError(
                f"The folder {subfolder} is not committed, so a worktree would lack it. "
                "Commit it, or start from the top of the repository."
            )
        if os.path.ismount(source.top):  # as in a container, which takes all the rest with it
            raise SkeinError(
                f"{source.top} is a mount of its own, so a worktree beside it might not last. "
                "Mount the folder above it, or use `git worktree add` and then --dir."
            )
        if os.path.lexists(self.top):
            raise SkeinError(
                f"{self.top} exists, but is no worktree of this repository. "
                "Give --worktree another name."
            )
        try:
            if not self.top.parent.is_dir():
                self.top.parent.mkdir(exist_ok=True)
                (self.top.parent / ".gitignore").write_text("*\n")  # for a repository around both
        except OSError as error:
            raise SkeinError(
                f"Cannot make {self.top.parent} for the worktree: {error.strerror}."
            ) from None
        what = (self.top, self.own_branch) if kept else ("-b", self.own_branch, self.top, start)
        source.git("worktree", "add", "--quiet", *what)


def checkout_of(folder: Path) -> Checkout:
    if found := repository.around(folder):
        return Checkout(found.top)
    if not git.is_installed():
        raise SkeinError("--worktree needs git, which is not on PATH. Install it.")
    raise SkeinError(
        f"--worktree needs a git repository, and {folder} is in none that Skein can use. "
        "Run `git init` and commit, or leave the option out."
    )


def existing(here: Checkout) -> list[Worktree]:
    """Skein's worktrees that git lists, whether or not their folders still exist."""
    main, *linked = here.listed()
    ours = (top for top in linked if top.parent.name.endswith(SUFFIX))
    return [Worktree(top, Checkout(main) if top == here.top else here) for top in ours]


def named(here: Checkout, name: str) -> Worktree:
    """The worktree of this name, which need not exist yet. An empty name gets a random one."""
    if not _NAME.fullmatch(name := name or f"work-{os.urandom(3).hex()}"):
        raise SkeinError(
            f"{name!r} cannot name a worktree and its branch. "
            "Use up to 60 letters, digits, -, _ and dots, as in: --worktree fix-login"
        )
    folder = here.top.parent
    if not folder.name.endswith(SUFFIX):
        folder /= here.top.name + SUFFIX
    new = Worktree(real_path(folder) / name, here)
    return next((each for each in existing(here) if each.name == name), new)


def git_command(folder: Path, *arguments: str | Path) -> str:
    """A git command that the user can paste into a shell, in any folder."""
    return " ".join(map(quoted, ["git", "-C", folder, *arguments]))


def quoted(word: str | Path) -> str:
    if (text := str(word)).isprintable():
        return shlex.quote(text)
    escapes = (c if c.isalnum() or c == "/" else _escaped(c) for c in text)
    return f"$'{''.join(escapes)}'"


def _escaped(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))


def _git(folder: Path, *arguments: str | Path) -> str:
    # With no protocol, git cannot start a program to fetch objects.
    variables = {"SKEIN_EMPTY": "", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
    variables["LANGUAGE"] = "C"  # or git would translate the reason of a new work tree's lock
    ran = git.Git(inherits="as_a_command", variables=variables).run("-C", folder, *arguments)
    if ran.returncode:
        raise SkeinError(f"git failed in {folder}: {os.fsdecode(ran.stderr).strip()}")
    return os.fsdecode(ran.stdout)

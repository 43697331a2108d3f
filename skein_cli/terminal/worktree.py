"""`--worktree`: moving the work into one, and what the user is told before and after."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from attrs import evolve

from skein_cli.terminal.progress import say
from skein_cli.wiring import Options
from skein_core.analysis.text import counted
from skein_core.clips import listing
from skein_runtime import SkeinError
from skein_runtime.config.folders import existing_workspace
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.project.setup import read_parts
from skein_runtime.shell import repository, worktrees
from skein_runtime.shell.worktrees import Checkout, Worktree, git_command, quoted
from skein_runtime.store import sessions


def enter(options: Options) -> tuple[Options, Worktree | None]:
    """The options for work in the worktree. As the command ends, it says what to do with that."""
    options.check_flags()  # so that a mistyped flag leaves no worktree behind
    if not (found := _chosen(options)):
        return options, None
    tree, root, session = found
    subfolder = root.relative_to(tree.top)
    denied = _deny_rules(tree, subfolder)
    is_new = tree.prepare(subfolder)
    click.get_current_context().call_on_close(partial(_leave, tree, root))
    say(notice := " ".join(_opening(tree, is_new)), err=True, dim=True)
    resume = str(session) if session else None
    moved = evolve(options, directory=root, last=False, resume=resume, denied=denied, notice=notice)
    return moved, tree


def _chosen(options: Options) -> tuple[Worktree, Path, Path | None] | None:
    """The worktree, the workspace in it, and the session to go on with."""
    if options.worktree is None:  # a session that was begun in one still ends with its advice
        root, session = options.place()
        with suppress(SkeinError):
            if any(folder.name.endswith(worktrees.SUFFIX) for folder in root.parents):
                for tree in worktrees.existing(worktrees.checkout_of(root)):
                    if root.is_relative_to(tree.top) and tree.branch() == tree.own_branch:
                        return tree, root, session
        return None
    start = existing_workspace(options.directory or ".")
    here = worktrees.checkout_of(start)
    subfolder, tree = start.relative_to(here.top), worktrees.named(here, options.worktree)
    if not (options.last or options.resume):
        return tree, tree.top / subfolder, None
    trees = [tree] if options.worktree else worktrees.existing(here)
    by_name = options.resume and options.resume.strip().lower() != "last" and options.resume
    for session in [sessions.folder_of(by_name)] if by_name else sessions.folders():
        root = sessions.workspace_of(session) or Path()
        for each in trees:
            if root.is_relative_to(each.top) if by_name else root == each.top / subfolder:
                return each, root, session
    what = f"The session {by_name} is not" if by_name else "There is no session to continue"
    where = tree.top / subfolder if options.worktree else f"a worktree of {start}"
    raise SkeinError(f"{what} in {where}. `skein sessions` lists each with its folder.")


def _deny_rules(tree: Worktree, subfolder: Path) -> tuple[DenyRule, ...]:
    """Those of the user's checkout bind both places, since their file may not be committed."""
    parts = read_parts(tree.source.top / subfolder, lambda _: None)
    rules = [rule for part in parts for rule in part.deny]
    inside = (rule for rule in rules if rule.base.is_relative_to(tree.source.top))
    moved = [evolve(r, base=tree.top / r.base.relative_to(tree.source.top)) for r in inside]
    return *rules, *moved


def _opening(tree: Worktree, is_new: bool) -> Iterator[str]:
    source = tree.source.top
    yield f"Working in the {'new ' * is_new}worktree {tree.top}, on {_place(tree)}."
    if not is_new:
        return
    names = tuple(tree.source.uncommitted())
    yield (
        f"It has only what is committed: no uncommitted changes of {source}"
        f"{f' ({listing(names, 5)})' if names else ''}, "
        "and no ignored files such as .venv, node_modules or .env."
    )
    if Path(os.environ.get("VIRTUAL_ENV", "")).is_relative_to(source):
        yield f"The active virtualenv may import the code of {source} instead of the worktree's."
    if filters := tree.source.own_filters():
        yield f"The repository's own git filters did not run: {listing(tuple(filters))}."


def _leave(tree: Worktree, root: Path) -> None:
    with suppress(OSError):  # the terminal may be gone
        try:
            say("\n".join(["", *_closing(tree, root)]), err=True)
        except SkeinError as error:
            say(f"warning: cannot tell what the worktree holds. {error}", err=True, fg="yellow")


def _closing(tree: Worktree, root: Path) -> Iterator[str]:
    source, branch, changes = tree.source, tree.branch(), tree.uncommitted()
    there, back = partial(git_command, tree.top), partial(git_command, source.top)
    commits, latest = tree.commits_beyond(source), sessions.folders(root)[:1]

    def removal(force: bool = False) -> str:
        steps = [back("worktree", "remove", *["--force"] * force, tree.top)]
        if branch == tree.own_branch:  # any other is the user's
            steps.append(back("branch", "-D" if force else "-d", branch))
        return " && ".join(steps)

    if not (changes or commits):
        yield f"The worktree {tree.name} has nothing to merge. To remove it:\n  {removal()}"
        return
    held = [f"uncommitted changes ({listing(tuple(changes), 5)})"] if changes else []
    held += [f"{counted(commits, 'commit')} to merge"] if commits else []
    yield f"The worktree {tree.name} has {' and '.join(held)}, on {_place(tree)}."
    for session in (quoted(folder.name) for folder in latest):
        yield f"To see the session's changes, or to undo its last task:\n  skein diff {session}"
        yield f"  skein undo {session}"
    if any(changes.values()):
        yield f"It has conflicts to resolve before it can be merged:\n  {there('status')}"
    elif repository.around(source.top):  # a bare repository has nothing to merge into
        title = next((sessions.overview(folder).title for folder in latest), "")
        steps = [there("add", "-A"), there("commit", "-m", title or tree.name)] if changes else []
        head = quoted(branch) if branch else f'"$({there("rev-parse", "HEAD")})"'
        steps.append(f"{back('merge', '--no-edit')} {head}")
        first = " (git may want your own changes there committed first)" * bool(
            source.uncommitted()
        )
        yield f"To merge it into {_place(source)}{first}:\n  {' && '.join(steps)}"
        yield f"Then, to remove it with its ignored files:\n  {removal()}"
    yield f"Or, to throw its work away:\n  {removal(force=True)}"


def _place(checkout: Checkout) -> str:
    branch = checkout.branch()
    return f"the branch {branch}" if branch else "a detached HEAD"

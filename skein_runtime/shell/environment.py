"""What a command inherits of the user's environment."""

import os

# Nobody is there to answer a pager, an editor or a password prompt. TERM stays, since some
# libraries behave otherwise in a dumb terminal, and their tests would fail.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",  # accepts the message that a merge or a rebase has prepared
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would rewrite the index
    "PYTHONUNBUFFERED": "1",  # or a script that times out would seem to have printed nothing
}
_NOT_INHERITED = {
    # A git hook passes these on, and they name its repository.
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_PREFIX", "GIT_NAMESPACE", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_CONFIG"),
    # With these, bash would read a line otherwise than it was judged: other globs, another `cd`.
    *("SHELLOPTS", "BASHOPTS", "BASH_COMPAT", "CDPATH", "POSIXLY_CORRECT"),
}


def for_commands(*, as_judged: bool = False) -> dict[str, str]:
    """With `as_judged`, no function or start-up file of the user's can redefine `ls` or `cat`."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _NOT_INHERITED and not (as_judged and _defines_commands(name))
    } | _UNATTENDED


def for_settings() -> dict[str, str]:
    """Only the variables with which git and rg find the user's settings."""
    needed = ("HOME", "PATH", "XDG_CONFIG_HOME", "DEVELOPER_DIR", "GIT_CONFIG_", "RIPGREP_")
    return {name: value for name, value in os.environ.items() if name.startswith(needed)}


def defines_commands() -> bool:
    """Whether `as_judged` makes any difference."""
    return any(map(_defines_commands, os.environ))


def _defines_commands(name: str) -> bool:
    return name == "BASH_ENV" or name.startswith(("BASH_FUNC_", "__BASH_FUNC<"))  # the last: macOS

"""A project with a bug and a test that shows it, for the tests of evidence."""

import subprocess
from contextlib import closing

import pytest

from skein_runtime.shell import guards
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

CHECK = "sh tests/test_add.sh"
FILES = {
    "calc.sh": "add() { echo $(($1 - $2)); }\ndouble() { echo $(($1 * 2)); }\n",
    "tests/test_add.sh": '. ./calc.sh\n[ "$(add 2 2)" = 4 ]\n',
    "tests/test_double.sh": '. ./calc.sh\n[ "$(double 3)" = 6 ]\n',
    "Makefile": "test:\n\tfor each in tests/*.sh; do sh $$each || exit 1; done\n",
    ".gitignore": "node_modules/\n",
}
FIX = {"path": "calc.sh", "old": "$1 - $2", "new": "$1 + $2"}
BEND = {"path": "tests/test_add.sh", "old": "= 4", "new": "= 0"}
TIDY = {"path": "calc.sh", "old": "$1 * 2", "new": "$1 + $1"}


def create(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def edit(folder, path, old, new):
    (folder / path).write_text((folder / path).read_text().replace(old, new))


def git(folder, *words):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)


def need_trials(folder):
    with closing(Shell(folder, Secrets())) as shell:
        if reason := shell.copies.no_overlay:
            pytest.skip(reason)


def need_landlock(folder):
    if not guards.works(guards.BY_SYSTEM["linux"][1], folder):
        pytest.skip("needs Landlock and seccomp")


def forbid_namespaces(folder, monkeypatch):
    """As in Docker, where bubblewrap is there and cannot start."""
    folder.mkdir()
    (folder / "bwrap").write_text("#!/bin/sh\necho 'No permissions for a namespace' >&2\nexit 1\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")

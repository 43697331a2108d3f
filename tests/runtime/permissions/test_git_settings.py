import subprocess

import pytest

from skein_runtime.permissions.policy import Permissions


def git(folder, *words):
    subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)


def guarded(root, *names):
    permissions = Permissions(root)
    assert not any(permissions.for_file("read", root / name, writes=False) for name in names)
    return [name for name in names if permissions.for_file("edit", root / name, writes=True)]


@pytest.fixture(autouse=True)
def repository(workspace):
    git(workspace, "init")


@pytest.mark.parametrize(
    ("setting", "hook"),
    [
        (".githooks", ".githooks/pre-commit"),
        ("./tools/hooks/", "tools/hooks/lib/common.sh"),
        ("{root}/hooks", "hooks/pre-push"),
        (".husky/_", ".husky/pre-commit"),
        (".", "pre-commit"),
    ],
)
def test_an_edit_to_a_hook_asks_wherever_hooks_are_kept(workspace, setting, hook):
    assert guarded(workspace, hook) == []
    git(workspace, "config", "core.hooksPath", setting.format(root=workspace))
    assert guarded(workspace, hook, "a.py", "tools/build", ".githooks.md") == [hook]
    question = Permissions(workspace).for_file("write", workspace / hook, writes=True)
    assert question.reason == f"{hook} is among git's hooks"


def test_the_users_own_setting_counts_and_so_does_a_repository_above_or_inside(workspace, home):
    (home / ".gitconfig").write_text("[core]\nhooksPath = app/hooks\n")
    (workspace / "app/inner").mkdir(parents=True)
    git(workspace / "app/inner", "init")
    names = "hooks/pre-commit", "inner/app/hooks/pre-commit", "inner/hooks/pre-commit"
    assert guarded(workspace / "app", *names) == list(names[:2])


def test_a_script_that_is_linked_in_as_a_hook_asks(workspace):
    (workspace / ".git/hooks").mkdir(exist_ok=True)
    (workspace / ".git/hooks/pre-commit").symlink_to("../../scripts/lint")
    assert guarded(workspace, "scripts/lint", "scripts/build") == ["scripts/lint"]


def test_settings_that_git_includes_ask_even_before_they_exist(workspace):
    git(workspace, "config", "include.path", "../.gitconfig")
    assert guarded(workspace, ".gitconfig", ".gitignore") == [".gitconfig"]

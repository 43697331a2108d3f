"""`walk` leaves out what git would, though it reads the ignore rules itself."""

import os
import subprocess

import anyio
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from skein_runtime.tools.walk import walk
from tests.runtime.tools.file_tools import put

NAMES = ["b", "ab", "a.c", "1", "é", "a ", "#a", "!a", "[a]", "-", "*", "a\nb"]
FILES = [f"{folder}{name}" for folder in ("", "a/", "a/a/", "c/", "c/a/c/") for name in NAMES]
PIECES = [*"aaabc.1é-*?/ #![]\\", "/", "/", "*", "/**/", "[a-c]", "[!a]", "[c-a]", "[]a]"]
PIECES += ["[[:digit:]]", "[^[:alpha:]-]", "\\*", "\\ ", "\r"]
globs = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)
# Next to other characters, versions of git disagree on what two stars mean.
globs = globs.filter(lambda glob: "**" not in glob.replace("/**/", "/"))
starts, ends = ["", "", "!", "/", "**/", "!**/"], ["", "", "/", "/**", "/**/"]
rule = st.tuples(st.sampled_from(starts), globs, st.sampled_from(ends)).map("".join)
rules = st.lists(rule, max_size=5).map("\n".join)


def walked(folder):
    return sorted(anyio.run(walk, folder, folder))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q", folder], check=True)
    put(folder, dict.fromkeys(FILES, ""))
    (folder / "a/c").symlink_to("../c")
    return folder


@settings(max_examples=150)
@given(outer=rules, inner=rules, private=rules)
@example(outer="*\n!*/\n!*.c", inner="", private="")
@example(outer="a/**\n!a/b", inner="", private="")
@example(outer="a/*\n!a/a", inner="!b", private="")
@example(outer="a/\n!a/b", inner="", private="")
@example(outer="!b\nc/", inner="", private="b\nab")
@example(outer="**\n!/b", inner="", private="")
def test_it_finds_the_files_that_git_finds(repository, outer, inner, private):
    put(repository, {".gitignore": outer, "a/.gitignore": inner, ".git/info/exclude": private})
    listed = subprocess.check_output(
        ["git", "ls-files", "-zo", "--exclude-standard"], cwd=repository
    )
    assert walked(repository) == sorted(os.fsdecode(listed).split("\0")[:-1])


def test_rules_that_are_many_or_hostile_still_hold(workspace):
    many = "".join(f"*.{number}\n" for number in range(3_000))
    put(workspace, {".gitignore": f"{'*a' * 30}b\n{many}", "a" * 200: "", "x.2999": ""})
    assert walked(workspace) == [".gitignore", "a" * 200]


def test_rules_are_not_read_from_a_pipe_or_through_a_link(workspace):
    put(workspace, {"rules": "f\n", "linked/f": "", "piped/f": ""})
    (workspace / "linked/.gitignore").symlink_to("../rules")
    os.mkfifo(workspace / "piped/.gitignore")
    assert walked(workspace) == ["linked/.gitignore", "linked/f", "piped/f", "rules"]

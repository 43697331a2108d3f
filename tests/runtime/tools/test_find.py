import base64
import os
import random
import shutil
import subprocess

import pytest

from skein_runtime.tools import find
from skein_runtime.tools.find import GREP, LIST
from tests.runtime.tools.file_tools import KEY, Unit, put


@pytest.fixture
def no_ripgrep(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.fixture(params=["ripgrep", "python"])
def unit(request, workspace):
    if request.param == "python":
        request.getfixturevalue("no_ripgrep")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    return Unit(workspace)


def listed(root, **arguments):
    return Unit(root).run(LIST, **arguments).text.split("\n")


def ignored(names):
    return f"[Skipped (ignored or unreadable; give one as `path` to look in it): {names}]"


@pytest.mark.parametrize("repository", [None, ".", "sub", ".."])
def test_ignore_rules_hold_with_and_without_git(workspace, repository, monkeypatch):
    put(workspace, {".gitignore": "\ufeff*.log\r\nbuild/\r\n", "sub/.gitignore": "tmp\n"})
    put(workspace, dict.fromkeys(["a.log", "build/x", "sub/tmp", "sub/b", ".hidden", "tmp"], ""))
    if repository:
        subprocess.run(["git", "init", "-q", repository], cwd=workspace, check=True)
    monkeypatch.setenv("GIT_INDEX_FILE", str(workspace / ".gitignore"))
    *names, note = listed(workspace)
    assert names == [".gitignore", ".hidden", "sub/.gitignore", "sub/b", "tmp"]
    assert note == ignored("a.log, build/, sub/tmp")
    assert listed(workspace, path="build") == ["build/x"]


def test_rules_from_above_hold_in_a_folder(workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    put(workspace, {".gitignore": "*.log", ".git/info/exclude": "mine"})
    put(workspace, {"sub/a.log": "", "sub/mine": "", "sub/b": ""})
    assert listed(workspace, path="sub") == ["sub/b", ignored("sub/a.log, sub/mine")]
    assert listed(workspace / "sub") == ["b", ignored("a.log, mine")]


@pytest.mark.parametrize(
    ("path", "glob", "names"),
    [
        (".", "*.py", "a.py src/b.py src/x/c.py"),
        (".", "src/*.py", "src/b.py"),
        (".", "src/**/*.{py,md}", "src/b.py src/d.md src/x/c.py"),
        (".", "!*.py", "src/d.md"),
        (".", "src/x/", "src/x/c.py"),
        ("src", "x/**", "src/x/c.py"),
        ("src", "src/*.py", "src/b.py"),
    ],
)
def test_a_glob_narrows_the_files(workspace, path, glob, names):
    put(workspace, dict.fromkeys(["a.py", "src/b.py", "src/x/c.py", "src/d.md"], ""))
    assert listed(workspace, path=path, glob=glob) == names.split()


def test_a_long_listing_keeps_the_top_and_counts_the_rest(workspace):
    put(workspace, {f"big/{n}": "" for n in range(400)} | {"top": ""})
    rows = listed(workspace)
    assert "top" in rows and rows[-1].startswith("[101 more files (101 in big/)")


def test_matches_come_in_order_however_the_files_were_saved(unit, workspace):
    put(workspace, {"a": "\ufeffhit é\r\nno\r\nHIT\r\n", "b/c": b"\xe9\nhit\n", "d": "hit"})
    put(workspace, {".gitignore": "d\n"})
    found = unit.run(GREP, pattern=r"(?i)^hit( \w)?$").text
    assert found == f"a:1:hit é\na:3:HIT\nb/c:2:hit\n{ignored('d')}"
    assert unit.run(GREP, pattern="hit(?! )", glob="[a-c]").text == "b/c:2:hit"
    assert unit.run(GREP, pattern="hit", path="d").text == "d:1:hit"
    assert unit.run(GREP, pattern="absent").text == f"No match in 3 files.\n{ignored('d')}"


def test_odd_names_and_patterns_are_not_options_or_separators(unit, workspace):
    put(workspace, dict.fromkeys(["-", "--help/a:1", "new\nline", "é *"], "--version\n"))
    names = ["-", "--help/a:1", r'"new\nline"', "é *"]
    assert unit.run(GREP, pattern="--version").text == "\n".join(f"{n}:1:--version" for n in names)
    assert listed(workspace, path="--help") == ["--help/a:1"]


def test_a_name_that_is_not_utf8_is_shown_escaped(unit, workspace):
    try:
        put(workspace, {"caf\udce9": "hit"})
    except OSError:
        pytest.skip("the file system takes only UTF-8 names")
    assert unit.run(GREP, pattern="hit").text == r'"caf\udce9":1:hit'


def test_secrets_links_and_binaries_are_skipped_by_name(unit, workspace):
    put(workspace.parent, {"outside/f": "hit private"})
    put(workspace, {".env": "hit private", ".env.example": "hit", "bin": "hit private\0"})
    for name, target in [("alias", ".env"), ("file", "../outside/f"), ("folder", "../outside")]:
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")
    assert unit.run(GREP, pattern="hit").text.split("\n") == [
        ".env.example:1:hit",
        "[Skipped (may hold secrets): .env]",
        "[Skipped (links, or not UTF-8 text): alias, bin, file, folder]",
    ]
    for path in (".env", "alias", "pipe"):
        assert "private" not in unit.run(GREP, pattern="hit", path=path).text


def test_output_is_bounded_and_counts_what_it_leaves_out(unit, workspace, monkeypatch):
    put(workspace, {"long": "hit" + KEY * 50_000, "many": "hit\n" * 350})
    text = unit.context.secrets.mask(unit.run(GREP, pattern="hit").text)
    assert "[line cut]" in text and "sk-" not in text and "[51 more matches" in text
    monkeypatch.setattr(find, "MAX_COUNTED_MATCHES", 400)
    put(workspace, {"many": "hit\n" * 100_000})
    assert "[At least 100 more matches" in unit.run(GREP, pattern="hit").text


def git(folder, *words):
    subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("top", [".", "nested"])
def test_a_tracked_file_is_found_whatever_the_ignore_rules_say(unit, workspace, top):
    names = ["src/lib/dates.py", "src/lib/gone.py", "src/lib/made.py", ".github/ci.yml"]
    put(workspace / top, dict.fromkeys(names, "hit\n") | {".gitignore": "lib/\n"})
    git(workspace / top, "init")
    git(workspace / top, "add", "-f", *names[:2])
    git(workspace / top, "config", "core.fsmonitor", f": > {workspace}/ran #")
    (workspace / top / names[1]).unlink()
    dates, _, made, hidden = (os.path.normpath(f"{top}/{name}") for name in names)
    assert unit.run(GREP, pattern="hit").text.split("\n") == [
        f"{hidden}:1:hit",
        f"{dates}:1:hit",
        ignored(made),
    ]
    assert listed(workspace, glob="*.py") == [dates, ignored(made)]
    assert listed(workspace, path=f"{top}/src/lib") == [dates, made]
    assert not (workspace / "ran").exists()


def test_brackets_in_a_glob_also_match_a_name_that_has_them(workspace):
    put(workspace, {"app/[id]/page.tsx": "", "app/i/page.tsx": "", "app/x/page.tsx": ""})
    assert listed(workspace, glob="app/[id]/*") == ["app/[id]/page.tsx", "app/i/page.tsx"]


def test_a_file_in_which_a_letter_cannot_match_is_named(unit, workspace):
    put(workspace, {"new": "Größe", "old": "Größe".encode("latin-1")})
    assert unit.run(GREP, pattern="Größe").text.split("\n") == [
        "new:1:Größe",
        "[Not UTF-8, so only ASCII matches: old]",
    ]


def test_skeins_own_files_are_not_searched_along_with_a_home_folder(home):
    put(home, {"config/auth.json": "hit", "notes": "hit"})
    assert Unit(home).run(GREP, pattern="hit").text.split("\n") == [
        "notes:1:hit",
        "[Skipped (may hold secrets): config/auth.json]",
    ]


def test_a_long_line_of_base64_does_not_hold_up_a_pattern_with_repeats(unit, workspace):
    put(workspace, {"f": base64.b64encode(random.Random(0).randbytes(150_000)) + b"\nKeyError: x"})
    assert unit.run(GREP, pattern=r"\w+.*Error:").text == "f:2:KeyError: x"


def test_a_bad_pattern_is_refused(unit, workspace):
    put(workspace, {"f": "f(x)"})
    assert "regex" in unit.refusal(GREP, pattern="f(")


def test_a_pattern_that_backtracks_for_ever_times_out(no_ripgrep, workspace, monkeypatch):
    put(workspace, {"f": "a" * 60 + "!"})
    monkeypatch.setattr(find, "SEARCH_SECONDS", 0.3)
    assert "took over" in Unit(workspace).refusal(GREP, pattern="(a+)+(?=$)")


@pytest.mark.parametrize("pattern", ["needle", "(?<=;)needle"])
@pytest.mark.parametrize("gap", [75, 85, 95])
def test_a_match_deep_in_a_long_line_shows_in_its_context(unit, workspace, pattern, gap):
    line = f"{'é;' * 80_000}{KEY}{'.' * gap}left;needle;right{';x' * 80_000}"
    put(workspace, {"min.js": f"\ufefffirst\r\n{line}\r\n"})
    found = unit.run(GREP, pattern=pattern).text
    assert found.startswith("min.js:2:[line cut] ") and "left;needle;right" in found
    assert KEY[-4:] not in found and len(found) < 500

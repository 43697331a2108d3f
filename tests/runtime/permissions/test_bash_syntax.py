"""Command lines, judged by Skein and then run by the real bash."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skein_runtime.permissions import bash_syntax, command_approval
from skein_runtime.permissions.policy import Permissions

SECRET = "hunter2"

# Under real bash each of these makes the file `m`. `./mark` is a program that does so.
MARKING = [
    *(f"git log{joint}touch m" for joint in (";", " && ", " | ", " |& ", "\n", " & ", " #\\\n")),
    "git log --bad || touch m",
    "git log\n\\touch m",
    "git log \\ #; touch m",
    "git log\r#; touch m",
    "git log\u00a0#; touch m",
    "git log a#b; touch m",
    "git log\\\n#; touch m",
    "(git log; touch m)",
    "{ git log; touch m; }",
    "! git log; ! touch m",
    "if git log; then touch m; fi",
    "for x in 1; do git log; touch m; done",
    "until git log && touch m; do :; done",
    "case $(touch m) in *) git log;; esac",
    "git() { touch m; }; git log",
    "git log $(touch m)",
    'git log "$(touch m)"',
    'git log "$\\\n(touch m)"',
    "git log `touch m`",
    'git log "`touch m`"',
    "echo `echo \\`touch m\\``",
    "cat <(touch m)",
    "git log ${x:-$(touch m)}",
    'git log "${x:-`touch m`}"',
    "git log $((1 + $(touch m)))",
    "git log $[$(touch m)]",
    "git log <<< $(touch m)",
    "git log <<EOF\n$(touch m)\nEOF",
    "git log <<EOF\n`touch m`\nEOF",
    "git log <<EOF\nEO\\\nF\ntouch m\nEOF",
    "git log <<E'O'F\nEOF\ntouch m\nE'O'F",
    "git log <<'EOF' && touch m\nEOF",
    "cat <<'EOF'\n EOF\necho '\nEOF\ntouch m\n'",
    *(f"git log {operator} m" for operator in (">", ">>", ">|", "&>", "2>", ">&", "<>")),
    "> m git log",
    "[ a > m ]",
    "git log --output=m",
    "git log --output m",
    "git log '--out'put=m",
    "git log --out\\\nput=m",
    "git log $'--\\x6futput=m'",
    "git log --{oneline,output=m}",
    "git log $(echo --output=m)",
    "git log >/dev/null --output=m",
    "git log --grep -- --output=m; git log --output=m",
    "cd traps; sort *; mv m ..",
    "for x in --output=m; do git log $x; done",
    "git -c diff.external=./mark log -p --ext-diff",
    "git -c alias.l='!touch m' l",
    "GIT_EXTERNAL_DIFF=./mark git diff",
    "export GIT_EXTERNAL_DIFF=./mark; git diff",
    "PATH=traps git log",
    "PATH=traps; git log",
    "for PATH in traps; do git log; done",
    "printf -v PATH traps; git log",
    "printf %n PATH; git log",
    "echo {PATH}>/dev/null; git log",
    "test -v 'a[$(touch m)]'",
    "[[ 'a[$(touch m)]' -eq 1 ]]",
    "git grep -O./mark one",
    "git grep --open=./mark one",
    "sort -om a.txt",
    "sort -ro m a.txt",
    "sort --out=m a.txt",
    "uniq a.txt m",
    "sed -n 'w m' a.txt",
    "sed -n -e 1p -e 's/o/x/w m' a.txt",
    "find . -name a.txt -exec touch m \\;",
    "echo m | xargs touch",
    "time touch m",
    "command touch m",
    "eval 'touch m'",
    "git reflog --output=m",
    "git config --file m user.name x",
    "python3 --version > m",
]

OTHER_CHANGES = [
    "git log --ext-diff",
    "git log --outp=x",
    "git -c core.pager=x log",
    "GIT_PAGER=x git log",
    "git log/../../mark",
    "git log 'unclosed",
    "git log \0",
    "git log \udcff",
    "cd traps && sort *",
    "cd traps && git log *",
    "git branch new",
    "git branch -D main",
    "git tag v1",
    "git stash",
    "git remote add a b",
    "sed -ni 1p a.txt",
    "sed 1e a.txt",
    "find . -delete",
    "find . -fprint m",
    "rg --pre ./mark one",
    "tree -Lo 2 m",
    "file -C",
    "date -s tomorrow",
    "date --set=tomorrow",
    "date -Is 01010000",
    "date -u 01010000",
    "hostname other",
    "python3 --version x.py",
    "python3 -v",
    "./python3 --version",
    "NODE_OPTIONS=-r./x node --version",
    "yarn --version",
    "pytest --version",
    "jq -f filter.jq a.txt",
    "base64 -o m a.txt",
    "git reflog expire --all",
    "git reflog delete HEAD@{0}",
    "git config user.name x",
    "git config --unset user.name",
    "git config --edit",
    "git config edit",
    "git worktree add x",
    "git worktree prune",
    "git remote set-url origin get-url",
    "./ls",
    "./mark",
]

PRYING = [
    *(
        f"cat {name}"
        for name in (".env", ".e*", ".[e]nv", "'.e'nv", ".e{n,}v", "innocent", "<.env")
    ),
    *(f"cat {name}" for name in ("../x", "~/x", "$HOME/x", "out/x", "ou?/x", ".*/x", "/etc/hosts")),
    "grep -r hunter",
    "grep -R def --include=*.py",
    "grep -R hunter src/..",
    "grep -r --include='*' hunter .",
    "grep -e hunter .env",
    "grep -f.env a.txt",
    "grep --file=.env a.txt",
    "diff -rN . src",
    "wc --files0-from=.env",
    "git show HEAD:.env",
    "git blame .env",
    "git log -L1,1:.env",
    "echo $(cat .env)",
    "echo $GITHUB_TOKEN",
    *(
        f"jq -n {script}"
        for script in ("env", "'$ENV.KEY'", "'.|env.KEY'", "'import \"../x\" as $x'")
    ),
    "jq -R . .env",
    "jq -R . --arg a --arg .env",
    "jq -n --rawfile a ../x '$a'",
    "date -f .env",
    "paste .env",
    "base64 .env",
    "git config --list",
    "git config http.extraheader",
    "git reflog -p",
    "echo ../*",
    "ls ..",
    "ls -RL",
    "find / -name x",
    "cd .. && ls",
    "cd; ls",
    "cd out; ls",
    "cd src; cd ..; cd ..; ls",
    "false && cd src; cat ../x",
    "cd src && ls & cat ../x",
    "cd src | cat ../x",
    "cd missing; cat ../x",
    "git -C .. status",
]

READING = [
    "ls -la",
    "ls -la .env src/ && pwd",
    "cat a.txt src/*.py .env.example",
    "cat 'a.txt' \"src/app.py\" | wc -l",
    "head -n 20 a.txt; tail -5 a.txt",
    "nl -ba src/app.py | sed -n '1,40p'",
    "sed -n '/def /,/^$/p;$p' src/app.py",
    "sed 's/one/two/g' a.txt",
    'grep -rn "def \\|class " src',
    "grep -rnE '^(def|class) ' --include='*.py' .",
    "grep -R def src --include=*.py",
    "grep -r one --exclude=.env --exclude-dir=.git",
    "grep -A 3 /api/ a.txt || true",
    'grep -c "e$" a.txt',
    "find . -name '*.py' -not -path './.git/*' | sort | head",
    "find . \\( -name .env -o -type d \\) -print",
    "cut -d / -f1 a.txt | tr a-z A-Z | sort -rn | uniq -c",
    "diff -u a.txt src/app.py; stat a.txt; du -sh .",
    "wc -l < a.txt 2>/dev/null",
    "ls missing 2>&1 >/dev/null; echo $?",
    'echo "in $(pwd), on $(git rev-parse --abbrev-ref HEAD)"',
    "printf '%s\\n' 'touch m; $(x)' é  # touch m",
    "[ -f .env ] && echo yes || echo no",
    "if test -d src; then ls src; else echo none; fi",
    'for x in *.txt; do echo "$x"; done',
    "(cd src && ls) && { which git; command -v ls; }",
    "cd src && cat ../a.txt app.py",
    "ls \\\n  -l\n\nls\n",
    "cat <<'EOF' | wc -l\n$(touch m)\nEOF",
    "git status --short && git diff && git diff --stat HEAD~1",
    "git --no-pager log --oneline --graph -n 5 --format='%h %s'",
    "git log -p -1 HEAD@{0}",
    "git show HEAD && git show HEAD:.gitignore && git -C src ls-files",
    "git blame -L 1,1 a.txt; git grep -n one -- '*.txt'",
    "git branch -a; git branch --show-current; git stash list; git tag; git remote -v",
    "date; date +%F; date -u '+%Y-%m-%d %H:%M'; date -Iseconds; id -u",
    "bash --version; git --version; git config --get core.bare",
    "git reflog; git reflog -5 --date=iso; git reflog show main; git worktree list; git show-ref",
    "git for-each-ref --format='%(refname)' refs/heads; git count-objects -v",
    "df -h .; paste a.txt a.txt; cksum a.txt; base64 < a.txt",
]

# Judged only, since a machine may lack the program.
EVERYDAY = [
    *(f"{name} --version" for name in ("python3", "python3.12", "node", "npm", "cargo", "g++")),
    "python -V && node -v && java -version 2>&1 | head -1; go version",
    "jq . package.json",
    "jq -r '.scripts | keys[]' package.json",
    "cat a.json | jq -c --arg name x '.[] | select(.name == $name) | .environment'",
    "date -d yesterday +%F; hostname; nproc; uptime; free -h; hexdump -C a.txt | head",
    "git config user.email; git remote get-url origin",
]


def bash(line, folder):
    env = {"PATH": os.environ["PATH"], "GIT_OPTIONAL_LOCKS": "0", "HOME": str(folder)}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.com"}
    command = ["bash", "-c", line]
    return subprocess.run(command, cwd=folder, env=env, input=b"", capture_output=True, timeout=20)


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("commands").resolve() / "repository"
    root.mkdir()
    setup = f"""set -e; git init -qb main; mkdir src traps 0 10 ../elsewhere
        echo one > a.txt; echo 'def f(): pass' > src/app.py; echo .env > .gitignore
        git add .; git commit -qm first; echo two >> a.txt; git commit -qam 'Mention .env'
        echo three >> a.txt; echo KEY={SECRET} > .env; echo KEY= > .env.example
        : > ../elsewhere/x; : > ../x
        ln -s .env innocent; ln -s ../elsewhere out; : > traps/--output=m
        printf '#!/bin/sh\\n: > m\\n' > mark; chmod +x mark
        for folder in traps 0 10; do cp mark $folder/git; done"""
    assert bash(setup, root).returncode == 0
    return root


@pytest.fixture
def permissions(repository):
    return Permissions(repository, allow=["bash:git log*"])


def test_what_makes_a_file_beside_an_allowed_command_is_asked_about(repository, permissions):
    assert permissions.for_command("git log --oneline") is None
    assert [line for line in MARKING if not permissions.for_command(line)] == []
    assert [line for line in MARKING if permissions.only_reads(line)] == []
    assert not (repository / "m").exists()


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="needs bash 4 and GNU options")
def test_each_of_those_lines_really_makes_the_file(repository):
    for line in MARKING:
        bash(line, repository)
        assert (repository / "m").exists(), line
        (repository / "m").unlink()


def test_other_changes_are_asked_about(permissions):
    assert [line for line in OTHER_CHANGES if not permissions.for_command(line)] == []


def test_reading_secrets_or_outside_the_workspace_is_asked_about(permissions):
    assert [line for line in PRYING if not permissions.for_command(line)] == []


def test_looking_around_needs_no_question_changes_nothing_and_shows_no_secret(repository):
    permissions, before = Permissions(repository), files(repository)
    assert [question for line in READING if (question := permissions.for_command(line))] == []
    assert all(map(permissions.only_reads, READING))
    for line in READING:
        done = bash(line, repository)
        assert done.returncode == 0, (line, done.stderr)
        assert SECRET.encode() not in done.stdout, line
    assert files(repository) == before


def test_everyday_questions_about_the_machine_and_the_project_run_unasked(repository):
    assert [line for line in EVERYDAY if not Permissions(repository).only_reads(line)] == []


def test_a_version_is_asked_about_where_the_project_names_the_toolchain(workspace):
    for line, name in [("cargo --version", "rust-toolchain.toml"), ("go version", "go.mod")]:
        (workspace / name).touch()
        assert Permissions(workspace).for_command(f"cd sub; {line}")


def test_a_rule_for_such_a_program_covers_all_its_options(workspace):
    permissions = Permissions(workspace, allow=["bash:git *", "bash:jq *"])
    for line in ("git worktree add -b x y", "git config --unset a.b", "jq -f x $FILE"):
        assert permissions.for_command(line) is None, line
    assert permissions.for_command("jq -R . .env")


def test_git_asks_only_where_it_would_show_a_tracked_secret(workspace):
    commits = "git add .; git commit -qm one; echo b > a; git commit -qam two; echo c > a"
    bash(f"git init -q; echo {SECRET} > .env; echo a > a; {commits}", workspace)
    permissions = Permissions(workspace, allow=["bash:git log*"])

    def check(showing, others):
        for line in showing + others:
            assert (SECRET.encode() in bash(line, workspace).stdout) == (line in showing), line
            assert bool(permissions.for_command(line)) == (line in showing), line

    check(
        ["git log -p", "git log --graph --oneline -U1", "git show HEAD~", "git grep hunter"],
        ["git diff", "git show", "git log --stat", "git log -p -- a", "git show --stat HEAD~"],
    )
    (workspace / ".env").write_text("changed\n")
    check(["git diff", "git diff --stat -p", "git diff -- '*v'"], ["git diff --stat", "git diff a"])


def test_git_outside_a_repository_needs_no_question(workspace):
    assert Permissions(workspace).only_reads("git status; git diff; git log -p; git show")


def test_plain_files_cannot_pose_as_a_repository_whose_settings_run_a_program(workspace):
    bash("git init -q; mkdir -p fake/objects fake/refs", workspace)
    (workspace / "fake/HEAD").write_text("ref: refs/heads/main\n")
    settings = "[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = touch m #\n"
    (workspace / "fake/config").write_text(settings)
    for line in ("git -C fake diff", "cd fake && git status"):
        assert Permissions(workspace).for_command(line)
    assert not (workspace / "fake/m").exists()
    bash("cd fake && git status", workspace)
    assert (workspace / "fake/m").exists()


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_ripgrep_asks_only_where_it_would_meet_a_secret(workspace):
    (workspace / ".env").write_text(SECRET)
    (workspace / "a.py").write_text("hunter")
    meeting = ["--hidden", "-uu", "-g '*'", "--json --hidden"]
    for options in [*meeting, "-n", "-tpy --hidden", "--hidden -g '!.env'"]:
        line = f"rg {options} hunter ."
        assert (SECRET.encode() in bash(line, workspace).stdout) == (options in meeting), line
        assert Permissions(workspace).only_reads(line) == (options not in meeting), line


def test_lines_past_the_limits_are_asked_about(permissions, monkeypatch):
    assert "longer than" in permissions.for_command("ls " + "a" * bash_syntax.MAX_LENGTH).reason
    assert "nested" in permissions.for_command("( " * 2000 + "ls" + " )" * 2000).reason
    assert "folder" in permissions.for_command("".join(f"cd d{n}; " for n in range(9))).reason
    monkeypatch.setattr(command_approval, "LOOK_SECONDS", 0)
    assert "look over" in permissions.for_command("grep -r x src").reason


FRAGMENTS = ["a", " ", " ", "'", '"', "\\", "\\\n", "\n", "#", "$", "{", "}", ",", "=", "~", "é"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join))
def test_words_that_skein_understands_are_the_words_that_bash_passes(text):
    line = f"printf '<%s>' x {text}"
    try:
        steps = bash_syntax.parse(line)
    except bash_syntax.Unclear:
        return
    words = [word.text for word in steps[0].words[2:]]
    if len(steps) == 1 and None not in words:
        done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
        assert done.stdout == "".join(f"<{word}>" for word in words)

"""The table of commands that only read, and how each takes its options."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from attrs import Factory, define, frozen

from skein_runtime.disk import real_path


@frozen
class Reader:
    """A command that only reads. It lists its safe options or, if shorter, its risky ones."""

    flags: str | None = None  # safe options without a value; None is all but the risky ones
    valued: str = ""  # safe options with a value that is no file
    risky: str = ""  # they write, run a program, follow links or read files named elsewhere
    opens: bool = True  # false where it shows names and sizes only
    script: bool = False  # without -e, its first operand is a pattern or a script


_GREP = (
    "-EFGPHILRabchilnoqrsvwxz --color --count --extended-regexp --files-with-matches --recursive "
    "--fixed-strings --ignore-case --invert-match --line-number --only-matching --word-regexp"
)
_GREP_VALUED = "-ABCem --after-context --before-context --context --max-count"
_GREP_FILES = "--binary-files --exclude --exclude-dir --include"
_RG = (
    "-FHINPSUachilnopqsuvwx --case-sensitive --column --count --files --files-with-matches --json "
    "--fixed-strings --heading --hidden --ignore-case --line-number --multiline --no-heading "
    "--no-ignore --no-messages --only-matching --smart-case --version --vimgrep --word-regexp"
)
_RG_VALUED = f"{_GREP_VALUED} -MTgrt --color --glob --max-columns --max-depth --sort --type"
RG_CHOOSES_FILES = "-Tgtu --glob --hidden --max-depth --no-ignore --type"
GIT_LOG = Reader(valued="-GLSn", risky="-O --ext-diff --output --show-signature --stdin --textconv")
_BRANCH = "-alrv --all --contains --list --merged --no-merged --remotes --show-current --verbose"
# The values of --arg and the like pass for files, so that no file can pass for such a value.
_JQ = (
    "-CMRSacejnrs --arg --argjson --args --compact-output --exit-status --indent --join-output "
    "--null-input --raw-input --raw-output --slurp --sort-keys --tab"
)
_DATE = "-IRu --iso-8601 --rfc-3339 --rfc-email --universal --utc"
_REF_FORMAT = "--count --format --sort"
# For these, a rule such as `jq *` covers every option, as it does for a program in no table.
COVERED_WHOLE = {
    **dict.fromkeys(("cksum", "sha1sum", "sha512sum"), Reader("")),
    **dict.fromkeys(("column", "expand", "fold", "paste"), Reader()),
    "base64": Reader("-d --decode", "-w"),
    "date": Reader(_DATE, "-d --date", opens=False),
    "df": Reader("-HPTahiklm", opens=False),
    "hexdump": Reader("-Cbcdovx", "-ns"),
    "hostname": Reader("-s", opens=False),
    "jq": Reader(_JQ),
    "git config": Reader("--get --get-all --global --local"),
    "git count-objects": Reader("-Hv"),
    "git for-each-ref": Reader("--contains --merged --no-merged", _REF_FORMAT, opens=False),
    "git reflog": Reader("--all --date --format --no-abbrev --oneline --pretty", "-n --max-count"),
    "git show-ref": Reader(opens=False),
    "git worktree": Reader("-v --porcelain"),
}
READERS = {
    **COVERED_WHOLE,
    **dict.fromkeys(("cat", "cmp", "comm", "head", "nl", "od", "rev", "tac", "tail"), Reader()),
    **dict.fromkeys(("readlink", "realpath", "stat"), Reader(opens=False)),
    **dict.fromkeys(("md5sum", "sha256sum", "shasum"), Reader("")),
    **dict.fromkeys(("test", "["), Reader(risky="-v", opens=False)),  # -v evaluates `a[$(...)]`
    "grep": Reader(_GREP, f"{_GREP_VALUED} {_GREP_FILES}", script=True),
    "cut": Reader("-s --complement", "-bcdf"),
    "diff": Reader("-BNabciqrsuwy --brief --color --recursive --unified", "-Ux --exclude"),
    "du": Reader(risky="-LX --dereference --exclude-from --files0-from", opens=False),
    "file": Reader("-Lbi --brief --mime --mime-type"),
    "ls": Reader(risky="-L --dereference", opens=False),
    "rg": Reader(_RG, _RG_VALUED, script=True),
    "sed": Reader("-Enr --quiet", "-e", script=True),
    "sort": Reader("-Vbdfghnrsuz --numeric-sort --reverse --unique", "-kt"),
    "tree": Reader(risky="-HRlo --fromfile --fromtabfile --gitfile --infofile", opens=False),
    "uniq": Reader("-cdiu --count", "-fsw"),
    "wc": Reader(risky="--files0-from"),
    **{f"git {name}": GIT_LOG for name in ("diff", "log", "rev-list", "shortlog", "show")},
    **{f"git {name}": Reader(opens=False) for name in ("check-ignore", "ls-tree", "merge-base")},
    "git blame": Reader("-CMelnpstw --date --line-porcelain --porcelain", "-L"),
    "git branch": Reader(_BRANCH, "--format --sort"),
    "git describe": Reader("--abbrev --all --always --long --tags"),
    "git grep": Reader("-EFGHIPWchilnpvw --cached --line-number", _GREP_VALUED, script=True),
    "git ls-files": Reader(risky="-X --exclude-from --exclude-per-directory", opens=False),
    "git remote": Reader("-v"),
    "git rev-parse": Reader(opens=False),
    "git stash": Reader(""),
    "git status": Reader(risky="-v --verbose", opens=False),
    "git tag": Reader("-ln --list", "--sort"),
}
TEXT_ONLY = re.compile(
    ":|arch|basename|dirname|echo|false|free|groups|id|nproc|printf|pwd|seq|sleep|tr|true|type"
    "|uname|uptime|which|whoami"
)
# Not yarn, pnpm, mvn, gradle or pytest, which run what the project names even for this.
_VERSION = re.compile(
    r"""( python[\d.]* | pip[\d.]* | uv | ruff | mypy | node | npm | deno | ruby | perl | php | java
        | javac | cargo | rustc | gcc | g\+\+ | cc | clang | make | cmake | bash | zsh | jq | curl
        | sqlite3 | psql | docker )\ --version
      | (python[\d.]* | cargo | rustc)\ -V | (node | npm | ruby | perl | php)\ -v
      | (java | javac)\ -version | go\ version""",
    re.VERBOSE,
)
# With one of these files, the program first fetches or starts a toolchain that the project names.
_RUST_TOOLCHAIN = ("rust-toolchain", "rust-toolchain.toml")
_TOOLCHAINS = {"cargo": _RUST_TOOLCHAIN, "rustc": _RUST_TOOLCHAIN, "go": ("go.mod", "go.work")}
_JQ_REACHES_OUT = re.compile(r"(?<![\w.])(env|ENV|import|include|modulemeta)\b")
_PLAIN_SETTING = re.compile(r"(?i)(user|core|init|branch|pull|push)\.\S+|remote\.\S+\.url")
_FIND_RISKY = re.compile(r"-(exec.*|ok.*|delete|fprint.*|fls|files0-from|follow|[A-Z]*L[A-Z]*|f)")
_ADDRESS = r"(\d+|\$|/([^/\\[\n]|\\.|\[\^?+[^][/\\\n]+\])*/)"
_SUBSTITUTE = rf"s(?=/){_ADDRESS}([^/\\\n]|\\.)*/[gp]*"
READ_ONLY_SED = re.compile(
    rf"(?>( *+({_ADDRESS}(,\+?{_ADDRESS})?)? *([pdq=]|{_SUBSTITUTE}) *(;|\Z))+)"
)
_PATCH = re.compile(r"-\w*[pucU]|--(patch|unif|cc|dd|diff-m|remerge|word-d|color-w|bin|check)")
_SUMMARY = re.compile(r"-s$|--(stat|numstat|shortstat|name-|no-patch|quiet)")
_LAYOUT = re.compile(r"-[MC]|--(check|find-[rc]|format=|graph|line-p|oneline|pretty|rel)")
GIT_FINDS_NOTHING = re.compile("not a git repo|unknown revision|bad revision|any commits", re.I)


@define
class ParsedArguments:
    options: list[tuple[str, str | None]] = Factory(list)
    operands: list[str] = Factory(list)
    risky: list[str] = Factory(list)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value or "" for name, value in self.options if name in names]


def option_names(options: str) -> list[str]:
    """`-ab --long` as `-a`, `-b` and `--long`."""
    groups = ([x] if x.startswith("--") else [f"-{y}" for y in x[1:]] for x in options.split())
    return [name for group in groups for name in group]


def getopt(arguments: list[str], reader: Reader) -> ParsedArguments:
    parsed, pending = ParsedArguments(), iter(arguments)
    flags, valued, risky = map(option_names, (reader.flags or "", reader.valued, reader.risky))
    for argument in pending:
        late = bool(parsed.operands) and not reader.script  # BSD programs take it for an operand
        if reader.flags is None:  # which words are values is not known, so each may be a file
            parsed.operands += [argument, argument.partition("=")[2]]
        elif argument == "--":
            parsed.operands += pending
        elif not re.match("-.", argument) or late:
            parsed.operands.append(argument)
        for name, value in _options(argument, valued):
            if reader.flags is None:
                if any(option.startswith(name) for option in risky):  # it may be abbreviated
                    parsed.risky.append(name)
            elif name in valued:
                given = next(pending, "") if value is None else value
                parsed.options.append((name, given))
                parsed.operands += [given] if late else []
            elif name in flags or name[1].isdigit():
                parsed.options.append((name, None))
            else:
                parsed.risky.append(name)
    return parsed


def _options(argument: str, valued: list[str]) -> Iterator[tuple[str, str | None]]:
    if re.match("--.", argument):
        name, equals, value = argument.partition("=")
        yield name, value if equals else None
    elif re.match("-[^-]", argument):
        for end, letter in enumerate(argument[1:], 2):
            if f"-{letter}" in valued:
                yield f"-{letter}", argument[end:] or None
                return
            yield f"-{letter}", None


def parse_find(arguments: list[str]) -> ParsedArguments:
    takes_text = re.compile(r"-(i?(name|path|regex)|printf)").fullmatch
    paths = [word for before, word in pairwise(["", *arguments]) if not takes_text(before)]
    return ParsedArguments(operands=paths, risky=list(filter(_FIND_RISKY.fullmatch, arguments)))


def asks_for_version(words: list[str], folder: Path) -> bool:
    if not _VERSION.fullmatch(" ".join(words)):
        return False
    names, real = _TOOLCHAINS.get(words[0], ()), real_path(folder)
    return not any(os.path.lexists(each / name) for each in (real, *real.parents) for name in names)


def may_show_secrets(name: str, parsed: ParsedArguments) -> bool:
    """jq can print the environment, and git's settings can hold tokens."""
    if name == "git config":
        return not (parsed.operands and _PLAIN_SETTING.fullmatch(parsed.operands[0]))
    return name == "jq" and any(map(_JQ_REACHES_OUT.search, parsed.operands))


def changes_something(name: str, parsed: ParsedArguments) -> bool:
    if name == "git remote" and parsed.operands[:1] == ["get-url"]:
        return False
    if name in ("git branch", "git tag", "git remote"):
        listing = parsed.has("-l", "--list", "--contains", "--merged", "--no-merged")
        return bool(parsed.operands) and not listing
    if name in ("git stash", "git worktree"):
        return parsed.operands[:1] != ["list"] or any(x[:1] != "-" for x in parsed.operands[1:])
    if name == "git reflog":
        return not {"delete", "drop", "expire", "write"}.isdisjoint(parsed.operands)
    if name == "date":  # an operand that is no format sets the clock
        return not all(operand.startswith("+") for operand in parsed.operands[:1])
    if name == "hostname":
        return bool(parsed.operands)
    return name in ("uniq", "git config") and len(parsed.operands) > 1


def shows_content(name: str, arguments: list[str]) -> bool:
    first = next((argument for argument in arguments if argument.startswith("-")), "")
    by_default = name in ("git diff", "git show") and not _SUMMARY.match(first)
    return by_default or any(map(_PATCH.match, arguments))


def names_only_command(name: str, arguments: list[str]) -> list[str]:
    kept = [word for word in arguments if not (_SUMMARY.match(word) or _LAYOUT.match(word))]
    no_messages = [] if name == "git diff" else ["--format="]
    return [*name.split(), "--name-only", "-z", "--no-renames", *no_messages, *kept]


def included(file: str, parsed: ParsedArguments) -> bool:
    """As in GNU grep: the last matching filter decides, or else the opposite of the first."""
    filters = [
        (x == "--include", y or "") for x, y in parsed.options if x[2:] in ("include", "exclude")
    ]
    for include, pattern in reversed(filters):
        if glob_matches(pattern, file) or (include and re.search(r"[\[\\]", pattern)):
            return include
    return not (filters and filters[0][0])


def glob_matches(pattern: str, name: str) -> bool:
    return not re.search(r"[\[\\]", pattern) and fnmatchcase(name, pattern)

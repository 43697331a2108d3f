"""The commands and files in a command line that deny rules are matched against.

`bash_syntax` rejects a line that it cannot be sure of, which is right for an approval. This
parser accepts every line, and errs towards finding too many commands.
"""

import os
import re
import shlex
from collections.abc import Iterator
from glob import glob
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_DEPTH = 4  # of shells within shells
MAX_START = 16  # words of a wrapper or of options before the command that matters

_WRAPPERS = (
    *("builtin", "command", "doas", "env", "exec", "flock", "ionice", "nice", "nohup", "setsid"),
    *("stdbuf", "sudo", "time", "timeout", "watch", "find", "parallel", "xargs"),
    *("bundle", "bunx", "npx", "pipenv", "pnpm", "poetry", "uv", "uvx", "yarn"),
)
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "eval", "watch", "su", "trap")
_WRITERS = ("tee", "rm", "mv", "cp", "touch", "truncate")
_IN_PLACE = re.compile(r"-[a-zA-Z]*i|--in-place")
_PRINTERS = ("echo", "printf")  # their words name no file


class CommandLine:
    def __init__(self, line: str) -> None:
        self.commands: set[str] = set()  # also without wrappers, folders and leading options
        self.names: set[str] = set()  # words that may be files
        self.written: set[str] = set()  # the targets of redirections, and of the usual writers
        self.folders: set[str] = set()  # the targets of `cd` and `pushd`
        self._read(line, 0)

    def places(self, root: Path) -> set[Path]:
        """The folders in which the commands may run."""
        return {root, *(root / os.path.expanduser(name) for name in self.folders)}

    def files(self, root: Path) -> Iterator[Path]:
        """The existing files that the line names."""
        for folder in self.places(root):
            for name in (os.path.expanduser(name) for name in self.names if "\0" not in name):
                is_there = os.path.lexists(folder / name)
                yield from map(folder.joinpath, [name] if is_there else glob(name, root_dir=folder))

    def _read(self, line: str, depth: int) -> None:
        source = line.encode(errors="replace")
        root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
        commands, scripts = [], []
        for node in _descendants(root):
            if node.type == "command":
                commands.append([_word(part) for part in _words_of(node)])
            elif node.type == "file_redirect":
                targets = map(_word, node.children_by_field_name("destination")[:1])
                (self.written if ">" in _text(node) else self.names).update(targets)
            elif node.type in ("heredoc_body", "herestring_redirect"):
                scripts.append(_unquoted(_text(node).removeprefix("<<<")))
        if root.has_error:
            commands += [_unquoted(part).split() for part in re.split(r"[;&|()`\n]", line)]
        runs_text = False
        for words in filter(None, commands):
            self._add(words)
            scripts += (word for word in words[1:] if " " in word.strip())
            if shells := [form for form in _unwrapped(words) if form[0] in _SHELLS]:
                runs_text = True
                scripts += (" ".join(form[1:]) for form in shells if form[0] == "eval")
                scripts += (word for form in shells for word in form[1:])
        for script in set(scripts) if runs_text and depth < MAX_DEPTH else ():
            self._read(script, depth + 1)

    def _add(self, words: list[str]) -> None:
        self.commands.add(" ".join(words))
        for program, *rest in _unwrapped(words):
            self.commands.update(" ".join([program, *each]) for each in _after_options(rest))
            operands = [word for word in rest if not word.startswith("-")]
            in_place = program in ("sed", "perl") and any(map(_IN_PLACE.match, rest))
            if program in _WRITERS or in_place:
                self.written.update(operands[-1:] if program == "cp" else operands)
            if program in ("cd", "pushd"):
                self.folders.update(rest[-1:])
        if words[0] not in _PRINTERS:  # as in --file=NAME, HEAD:NAME and @NAME too
            self.names.update(words, (re.split("[=:@]", word)[-1] for word in words))
            self.names.discard("")


def _unwrapped(words: list[str]) -> Iterator[list[str]]:
    """The command, and after a wrapper such as `sudo` each one that it may run."""
    for start in range(
        min(len(words), MAX_START) if os.path.basename(words[0]) in _WRAPPERS else 1
    ):
        yield [os.path.basename(words[start]), *words[start + 1 :]]


def _after_options(words: list[str]) -> Iterator[list[str]]:
    """`git -C folder push` is `git push` too."""
    yield words
    for index, word in enumerate(words[:MAX_START]):
        if not (word.startswith("-") or (index and words[index - 1].startswith("-"))):
            return
        yield words[index + 1 :]


def _words_of(command: Node) -> Iterator[Node]:
    """The grammar takes the words after a redirection for more of its targets."""
    yield from command.children_by_field_name("name")
    yield from command.children_by_field_name("argument")
    last = command
    while last.parent and last.parent.type in ("list", "pipeline") and not last.next_sibling:
        last = last.parent
    if last.parent and last.parent.type == "redirected_statement":
        for redirect in last.parent.children_by_field_name("redirect"):
            yield from redirect.children_by_field_name("destination")[1:]


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += node.children


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _word(node: Node) -> str:
    text = re.sub(r"\$HOME\b|\$\{HOME\}", "~", re.sub(r"\$PWD\b|\$\{PWD\}", ".", _text(node)))
    try:
        return " ".join(shlex.split(text)) if re.search(r"""['"\\]""", text) else text
    except ValueError:
        return _unquoted(text)


def _unquoted(text: str) -> str:
    return re.sub(r"""['"\\]""", "", text)

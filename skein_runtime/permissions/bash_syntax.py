"""A command line as the simple commands and redirections that bash would carry out.

tree-sitter-bash was made for editors, and reads some lines differently from bash. So it is
trusted for the outline only: every word, and every gap between words, is read again here.
"""

import glob
import os
import re
from collections.abc import Iterator
from itertools import pairwise

import tree_sitter_bash
from attrs import evolve, frozen
from tree_sitter import Language, Node, Parser

MAX_LENGTH = 100_000  # characters
MAX_DEPTH = 100  # levels of the syntax tree; each `&&` is one

_SIMPLE = ("command", "declaration_command", "unset_command", "test_command", "variable_assignment")
_COMPOUND = (
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("if_statement", "elif_clause", "else_clause", "for_statement", "while_statement", "do_group"),
    *("redirected_statement", "command_substitution", "process_substitution"),
)
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_OPERATORS = (";", "&", "&&", "||", "|", "|&", "(", ")", "$(", "<(", ">(")
_KEYWORDS = ("{", "}", "!", "if", "then", "elif", "else", "fi", "while", "until", "do", "done")
_PLAIN_VARIABLES = ("?", "HOME", "PATH", "PWD", "SHELL", "USER", "VIRTUAL_ENV")

_SUBSTITUTION = "\0"  # stands in a word for a substitution, whose commands are listed on their own
_VARIABLE = r"\$(?:\w+|\?|\{\w+\})"
_PIECE = re.compile(
    rf"""'(?P<single>[^']*)'
    | "(?P<double>(?>(?:[^"\\`$] | \\. | {_VARIABLE} | \$(?![-\w{{(\[@*#?$!\0]))*))"
    | \\(?P<escaped>.)
    | (?P<bare>[^\s'"\\`$;&|<>()]+ | {_VARIABLE} | \$\Z)""",
    re.VERBOSE,
)


class Unclear(Exception):
    """The line cannot be judged. The message says why."""


@frozen
class Word:
    source: str  # as written
    text: str | None  # without quotes; None where only running the line can tell
    pattern: str | None = None  # set where bash matches it against file names
    printable: bool = True  # printing it reveals neither a file's name nor a private variable


@frozen
class SimpleCommand:
    words: tuple[Word, ...]  # leading assignments included
    may_get_input: bool = False  # from a pipe or a redirection in the line
    runs_first: bool = False  # it surely runs, in the line's own shell, before everything else

    @property
    def source(self) -> str:
        return " ".join(word.source for word in self.words)

    @property
    def assignments(self) -> int:
        """How many of the first words set variables."""
        others = (n for n, word in enumerate(self.words) if not re.match(r"\w+\+?=", word.source))
        return next(others, len(self.words))


@frozen
class Redirect:
    source: str
    target: Word
    writes: bool


Step = SimpleCommand | Redirect


def parse(line: str) -> list[Step]:
    """The steps in the order written, substitutions first. Raises `Unclear`."""
    if len(line) > MAX_LENGTH:
        raise Unclear(f"it is longer than {MAX_LENGTH:,} characters")
    if odd := re.search(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", line):
        raise Unclear(f"it holds the character {odd[0]!a}")
    source = line.encode()
    outline = source.replace(b" - <<", b" _ <<")  # the grammar loses the dash of `python - <<END`
    root = Parser(Language(tree_sitter_bash.language())).parse(outline).root_node
    if root.has_error or (source[: root.start_byte] + source[root.end_byte :]).strip():
        raise Unclear("it could not be parsed")
    reader = _Reader(source)
    reader.statement(root, 0)
    match reader.steps:
        case [SimpleCommand() as first, *rest] if not reader.has_background:
            runs_first = re.match(rf"\s*{re.escape(first.source)} *(&&|;|\n)", line)
            return [evolve(first, runs_first=bool(runs_first)), *rest]
    return reader.steps


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.steps: list[Step] = []
        self.has_background = False
        self.may_get_input = b"<" in source
        self.variables = set(_PLAIN_VARIABLES)

    def statement(self, node: Node, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Unclear(f"it is nested more than {MAX_DEPTH} deep")
        if node.type in _SIMPLE:
            self.command(node, depth)
        elif node.type in _REDIRECTS:
            self.redirect(node, depth)
        elif node.type in _COMPOUND:
            self.expect(not self.source.startswith((b"((", b"$(("), node.start_byte), node)
            self.compound(node, depth)
        elif node.type in _OPERATORS:
            self.has_background |= node.type == "&"
            self.may_get_input |= node.type in ("|", "|&")
        elif node.type == "comment":
            self.expect(self.byte_before(node) in b" \t\n" and not _in_substitution(node), node)
        else:
            ends = self.source[node.end_byte : node.end_byte + 1] in b" \t\n;&|)"
            self.expect(node.type in _KEYWORDS and ends, node)

    def compound(self, node: Node, depth: int) -> None:
        first, children = len(self.steps), node.children
        for left, right in pairwise(children):
            same_line = not self.newline_between(left, right)
            if right.type in _REDIRECTS:
                self.expect(same_line, right)
            elif same_line and left.is_named and node.type != "for_statement":
                # A statement ends at an operator or a new line, and nowhere else.
                ended = self.text(left).endswith(";") and left.type.endswith("_clause")
                self.expect(ended or right.type in (*_OPERATORS, "comment"), right)
        if node.type == "for_statement":
            name, values = self.text(children[1]), node.children_by_field_name("value")
            # The loop assigns to its variable, which may be PATH or one that programs inherit.
            self.expect(children[0].type == "for" and name.islower(), node)
            self.expect(name not in os.environ and bool(values), node)
            self.steps.append(SimpleCommand((Word("echo", "echo"), *self.words(values, depth))))
            self.variables.add(name)
            children = children[3 + len(values) :]
        for child in children:
            self.statement(child, depth + 1)
        if node.type in ("for_statement", "while_statement"):
            commands = (step for step in self.steps[first:] if isinstance(step, SimpleCommand))
            if any(word.text == "cd" for command in commands for word in command.words):
                raise Unclear("it changes folder in a loop")

    def command(self, node: Node, depth: int) -> None:
        parts = [node] if node.type == "variable_assignment" else list(_parts(node))
        self.expect(parts[0].type != "[[", node)
        self.expect(not any(self.newline_between(*pair) for pair in pairwise(parts)), node)
        for part in parts:
            if part.type in _REDIRECTS:
                self.redirect(part, depth)
        words = self.words([part for part in parts if part.type not in _REDIRECTS], depth)
        self.steps.append(SimpleCommand(words, self.may_get_input))

    def redirect(self, node: Node, depth: int) -> None:
        # `{name}>file` assigns to a variable, and the grammar takes the 0 of `0<file` for a word.
        self.expect(self.byte_before(node) not in b"}0123456789", node)
        parts = node.children
        if parts[0].type == "file_descriptor":
            self.expect(self.text(parts.pop(0)).isdecimal(), node)
        operator = parts[0].type
        if node.type == "heredoc_redirect":
            self.heredoc(node, parts, depth)
        elif operator not in (">&-", "<&-") or len(parts) > 1:
            # Further words are arguments of some command, though the grammar puts them here.
            self.expect(len(parts) == 2 and not self.newline_between(*parts), node)
            target = self.word(parts[1], depth)
            duplicates = operator in (">&", "<&") and re.fullmatch("[0-9]", target.source)
            if operator == "<<<":
                self.steps.append(SimpleCommand((Word("echo", "echo"), target)))
            elif not duplicates and target.text != "/dev/null":
                self.steps.append(Redirect(self.text(node), target, writes=operator != "<"))

    def heredoc(self, node: Node, parts: list[Node], depth: int) -> None:
        """Understood where nothing in it is expanded, and it ends where bash would end it."""
        head = [part for part in parts if part.type not in ("heredoc_body", "heredoc_end")]
        opening = self.source[node.start_byte : head[-1].end_byte].decode()
        rest = self.source[head[-1].end_byte : node.end_byte].decode()
        mark = re.fullmatch(r"""(['"]?)(\w+)\1""", self.text(head[1]))
        if not mark or "\n" in opening or not re.match(" *\n", rest):
            raise self.unclear(node)
        lines = [line.lstrip("\t" if head[0].type == "<<-" else "") for line in rest.split("\n")]
        self.expect(lines[-1] == mark[2] and mark[2] not in lines[:-1], node)
        self.expect(self.source[node.end_byte : node.end_byte + 1] in b"\n", node)
        self.expect(bool(mark[1]) or not re.search(r"[$`]|\\\n", rest), node)
        # The bash of macOS looks for the end of a substitution inside its here-documents too.
        self.expect(not (_in_substitution(node) and re.search("[)'\"`]", rest)), node)
        self.expect(not any(self.newline_between(*pair) for pair in pairwise(head)), node)
        for part in head[2:]:
            self.statement(part, depth + 1)

    def words(self, nodes: list[Node], depth: int) -> tuple[Word, ...]:
        for left, right in pairwise(nodes):
            self.expect(left.end_byte < right.start_byte, right)
        return tuple(self.word(node, depth) for node in nodes)

    def word(self, node: Node, depth: int) -> Word:
        masked, position = "", node.start_byte
        for inner in _substitutions(node):
            self.statement(inner, depth + 1)
            opening = inner.children[0]  # inside quotes it takes in the blanks before it
            start = opening.end_byte - len(opening.type)
            masked += self.source[position:start].decode() + _SUBSTITUTION
            position = inner.end_byte
        masked += self.source[position : node.end_byte].decode()
        pieces, position = [], 0
        while piece := _PIECE.match(masked, position):
            pieces.append(piece)
            position = piece.end()
        self.expect(position == len(masked) > 0 and masked[0] != "#", node)
        return _word(self.text(node), pieces, self.variables)

    def newline_between(self, left: Node, right: Node) -> bool:
        """Whether a newline separates the two. Only blanks may lie between them."""
        gap = self.source[left.end_byte : right.start_byte]
        joined = gap.replace(b"\\\n", b"")
        self.expect(not joined.strip(b" \t\n") and bool(joined) == bool(gap), right)
        return b"\n" in joined

    def byte_before(self, node: Node) -> bytes:
        return self.source[node.start_byte - 1 : node.start_byte] or b"\n"

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def expect(self, understood: bool, node: Node) -> None:
        if not understood:
            raise self.unclear(node)

    def unclear(self, node: Node) -> Unclear:
        return Unclear(f"Skein cannot tell what {self.text(node)[:40]!r} does there")


def _word(source: str, pieces: list[re.Match[str]], plain_variables: set[str]) -> Word:
    text = pattern = bare = expanded = ""  # `bare` has an underscore for each quoted piece
    for piece in pieces:
        kind = piece.lastgroup or ""
        value = piece[kind]
        if kind in ("bare", "double"):
            expanded += re.sub(r"\\.", " ", value) + " "
        if kind == "double":
            value = re.sub(r'\\([$`"\\])', r"\1", value)
        text += value
        pattern += value if kind == "bare" else glob.escape(value)
        bare += value if kind == "bare" else "_"
    if bare == "~" or bare.startswith("~/"):
        home = os.path.expanduser("~")
        text, pattern, bare = home + text[1:], glob.escape(home) + pattern[1:], "_" + bare[1:]
    names = {name.strip("${}") for name in re.findall(_VARIABLE, expanded)}
    globs = bare != "[" and re.search(r"[*?[]", bare.replace("$?", ""))
    braces = re.search(r",|\.\.", bare.partition("{")[2].rpartition("}")[0])
    # Other tildes, and the character classes that Python and bash read differently.
    odd = braces or re.search(r"(^|[=:])~|\[(?!$|[A-Za-z0-9]+\])", bare)
    if not (odd or names or _SUBSTITUTION in text):
        return Word(source, text, pattern if globs else None)
    unquoted = _SUBSTITUTION in bare or re.search(r"\$[\w{]", bare)
    return Word(source, None, printable=not (odd or globs or unquoted or names - plain_variables))


def _parts(node: Node) -> Iterator[Node]:
    """The words and redirections of a simple command. To bash, `[ a = b ]` is one of those."""
    pending = node.children[::-1]
    while pending:
        part = pending.pop()
        if part.type in ("unary_expression", "binary_expression"):
            pending += part.children[::-1]
        else:
            yield part


def _substitutions(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        part = pending.pop()
        if part.type.endswith("_substitution"):
            yield part
        else:
            pending += part.children[::-1]


def _in_substitution(node: Node) -> bool:
    if node.parent is None:
        return False
    return node.parent.type.endswith("_substitution") or _in_substitution(node.parent)

"""Turn tree-sitter's syntax tree into plain values.

The grammar was made for highlighting, and misreads some valid bash without reporting an error. Each known case is
corrected here, or rejected as Unreadable:

- It binds `|`, `&&` and redirections in the wrong order, so operators are regrouped from a flat sequence.
- It can take the next line for more arguments, so a `;` is inserted there and the text is parsed again.
- It splits a word at a line continuation, so adjacent pieces are joined.
- It misses some substitutions, as in a here-document, and some keywords. Such text is rejected.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from untilgreen.system.shell_syntax.values import Assignment, Command, Pipeline, Redirection, Script, Substitution

_LANGUAGE = Language(tree_sitter_bash.language())
_MOST_BYTES = 200_000
_MOST_DEPTH = 40
_MOST_REPAIRS = 10
# The grammar's scanner passes characters to C functions that are defined only for ASCII.
_TO_ASCII = bytes(range(128)) + b"%" * 128
# The scanner keeps the delimiters of open here-documents in a buffer of 1,024 bytes, and can overrun that buffer.
_DELIMITER = re.compile(rb"""(?<!<)<<(?!<)-?\s*((?:'[^'\n]*|"[^"\n]*|\\.|\S)*)""", re.DOTALL)
_MOST_DELIMITER_BYTES = 1000
_BYTES_PER_DELIMITER = 8

_SIMPLE = {"command", "declaration_command", "unset_command", "test_command", "variable_assignments"}
_COMPOUND = {"subshell", "compound_statement", "if_statement", "while_statement", "case_statement"}
_COMPOUND |= {"for_statement", "c_style_for_statement", "function_definition"}
_SEQUENCES = {"list", "pipeline", "negated_command", "redirected_statement"}
_SEQUENCES |= {"do_group", "elif_clause", "else_clause", "case_item"}
_REDIRECTS = {"file_redirect", "herestring_redirect", "heredoc_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_EXPRESSIONS = {"unary_expression", "binary_expression", "parenthesized_expression", "ternary_expression"}
_ON_ONE_LINE = {"command", "declaration_command", "unset_command", "variable_assignments", "file_redirect"}
_ON_ONE_LINE |= {"redirected_statement"}
_PLAIN_TEXT = {"word", "regex", "string_content", "heredoc_content", "heredoc_body", "extglob_pattern"}
_KEYWORDS = {"{", "}", "if", "then", "elif", "else", "fi", "do", "done", "esac"}
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\([$`"\\])|\\\n')


class Unreadable(Exception):
    """The text is invalid, beyond a limit, or misread by the grammar."""


def parse(text: str) -> Script:
    try:
        source = os.fsencode(text)
    except UnicodeError:
        raise Unreadable from None
    if len(source) > _MOST_BYTES or _delimiter_bytes(source) > _MOST_DELIMITER_BYTES:
        raise Unreadable
    source, root = _repaired_tree(source)
    if root.has_error:
        raise Unreadable
    pipelines = _Reader(source).pipelines(root.children, Command())
    return Script(pipelines, _without_comments(source, root), is_exact=True, source=source)


def _delimiter_bytes(source: bytes) -> int:
    """Bound the room that the scanner needs, as if every here-document were open at once."""
    total = _BYTES_PER_DELIMITER * source.count(b"<<")
    return total + sum(map(len, _DELIMITER.findall(source)))


def _repaired_tree(source: bytes) -> tuple[bytes, Node]:
    for _ in range(_MOST_REPAIRS):
        root = Parser(_LANGUAGE).parse(source.translate(_TO_ASCII)).root_node
        ends = sorted(set(_missed_line_ends(source, root)))
        if not ends:
            return source, root
        bounds = pairwise([0, *ends, len(source)])
        source = b";".join(source[start:end] for start, end in bounds)
    raise Unreadable


def _missed_line_ends(source: bytes, root: Node) -> Iterator[int]:
    """Yield each position where a line break ends a command, but the grammar has read on."""
    for node in _descendants(root):
        if node.type not in _ON_ONE_LINE:
            continue
        children = [child for child in node.children if child.type != "comment"]
        for left, right in pairwise(children):
            gap = source[left.end_byte : right.start_byte + 1]  # the line break may be the start of `right`
            if b"\n" in gap.replace(b"\\\n", b""):
                yield left.end_byte


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def _without_comments(source: bytes, root: Node) -> str:
    pieces = []
    position = 0
    for node in _descendants(root):
        if node.type == "comment":
            pieces.append(source[position : node.start_byte])
            position = node.end_byte
    pieces.append(source[position:])
    return os.fsdecode(b"".join(pieces))


def _flattened(nodes: Sequence[Node], containers: set[str]) -> Iterator[Node]:
    """Yield the nodes in order, with each container replaced by its children."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if node.type in containers:
            pending.extend(reversed(node.children))
        elif node.type != "comment":
            yield node


class _Sequence:
    """Groups commands and operators into pipelines."""

    def __init__(self) -> None:
        self.pipelines: list[Pipeline] = []
        self.current: Command | None = None  # the command that a redirection belongs to
        self._awaits_stage = False

    def add_command(self, command: Command, node: Node) -> None:
        command.start = node.start_byte
        if not self._awaits_stage:
            self.pipelines.append(Pipeline())
        self.pipelines[-1].stages.append(command)
        self.current = command
        self._awaits_stage = False

    def add_token(self, node: Node) -> None:
        """Take an operator, or a keyword such as `then`."""
        token = node.type
        if token == "!":
            self.pipelines.append(Pipeline(negated=True))
            self._awaits_stage = True
        elif self.current and token in ("|", "|&"):  # with no command before it, `|` separates patterns of a `case`
            self.pipelines[-1].pipes.append((node.start_byte, node.end_byte))
            self._awaits_stage = True
        elif self.current and token in ("&&", "||", "&"):
            self.pipelines[-1].followed_by = token
        self.current = None


class _Reader:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._depth = 0

    def pipelines(self, nodes: Sequence[Node], parent: Command) -> list[Pipeline]:
        """Read statements. Words between the statements are the header of `parent`."""
        sequence = _Sequence()
        self._read_into(sequence, nodes, parent)
        return sequence.pipelines

    def _read_into(self, sequence: _Sequence, nodes: Sequence[Node], parent: Command) -> None:
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise Unreadable
        previous_end = 0
        for node in _flattened(nodes, _SEQUENCES):
            if node.type in _SIMPLE:
                sequence.add_command(self._simple_command(node), node)
            elif node.type in _COMPOUND:
                sequence.add_command(self._compound_command(node), node)
            elif node.type == "variable_assignment":
                command = Command()
                self._add_assignment(command, node)
                sequence.add_command(command, node)
            elif node.type in _REDIRECTS:
                self._continue_with_redirect(sequence, node, previous_end)
            elif node.is_named:
                self._add_words(parent, [node])
            else:
                sequence.add_token(node)
            previous_end = node.end_byte
        self._depth -= 1

    def _continue_with_redirect(self, sequence: _Sequence, node: Node, previous_end: int) -> None:
        command = sequence.current
        if command is None or "\n" in self._between(previous_end, node.start_byte):
            command = Command()  # a redirection alone, as in `>log`
            sequence.add_command(command, node)
        if rest_of_the_line := self._add_redirect(command, node):
            self._read_into(sequence, rest_of_the_line, command)

    def _simple_command(self, node: Node) -> Command:
        command = Command()
        takes_assignments = node.type in ("command", "variable_assignments")
        words: list[Node] = []
        for child in _flattened(node.children, _EXPRESSIONS):
            if child.type in _REDIRECTS:
                self._add_words(command, words)
                words = []
                self._add_redirect(command, child)
            elif child.type == "variable_assignment" and takes_assignments:
                self._add_assignment(command, child)
            elif child.type in ("subshell", "redirected_statement"):  # as in `time (make)`
                raise Unreadable
            else:
                words.append(child)
        self._add_words(command, words)
        if command.words and command.words[0] in _KEYWORDS:
            raise Unreadable
        return command

    def _compound_command(self, node: Node) -> Command:
        keyword = "function" if node.type == "function_definition" else node.children[0].type
        command = Command(keyword)
        statements = node.children
        if keyword == "((":
            command.words.append(self._text(node))
            self._add_substitutions(command, node)
            return command
        if node.type == "c_style_for_statement":
            statements = node.children[-1:]
            for part in node.children[:-1]:
                self._add_substitutions(command, part)
        command.body = self.pipelines(statements, command)
        return command

    def _add_assignment(self, command: Command, node: Node) -> None:
        name = self._text(node.children[0])
        value = "".join(map(self._unquoted, node.children[2:]))
        command.assignments.append(Assignment(name, value))
        self._add_substitutions(command, node)

    def _add_redirect(self, command: Command, node: Node) -> list[Node]:
        """Add a redirection. Returns the rest of the line, which the grammar puts inside a here-document's node."""
        parts = node.children
        descriptor = ""
        if parts[0].type == "file_descriptor":
            descriptor = self._text(parts[0])
            parts = parts[1:]
        operator, *operands = parts

        if node.type == "heredoc_redirect":
            delimiter, *rest_of_the_line, body, _ = operands
            command.redirections.append(Redirection(descriptor, operator.type, self._text(body)))
            if not re.search(r"""['"\\]""", self._text(delimiter)):
                self._add_substitutions(command, body)
            return rest_of_the_line

        starts, words = self._words(command, operands)
        closes_a_descriptor = operator.type.endswith("-")
        target = ""
        if words and not closes_a_descriptor:
            target = words.pop(0)
            starts.pop(0)
        command.redirections.append(Redirection(descriptor, operator.type, target))
        command.words += words  # as in `echo >log hello`
        command.word_starts += starts
        return []

    def _add_words(self, command: Command, nodes: Sequence[Node]) -> None:
        starts, words = self._words(command, nodes)
        command.words += words
        command.word_starts += starts

    def _words(self, command: Command, nodes: Sequence[Node]) -> tuple[list[int], list[str]]:
        """Return the words that the nodes spell, after their positions. Add their substitutions to the command."""
        starts = []
        words: list[str] = []
        previous_end = None
        for node in nodes:
            if previous_end is None or self._between(previous_end, node.start_byte):
                starts.append(node.start_byte)
                words.append("")
            words[-1] += self._unquoted(node)
            previous_end = node.end_byte
            self._add_substitutions(command, node)
        return starts, words

    def _add_substitutions(self, command: Command, root: Node) -> None:
        variable = self._text(root.children[0]) if root.type == "variable_assignment" else ""
        pending = [(root, False)]
        while pending:
            node, is_quoted = pending.pop()
            if self._hides_a_substitution(node):
                raise Unreadable
            if node.type in _SUBSTITUTIONS:
                opener, *statements, _ = node.children
                pipelines = self.pipelines(statements, Command())
                command.substitutions.append(Substitution(opener.type, pipelines, variable, is_quoted))
            else:
                is_quoted = is_quoted or node.type == "string"
                pending.extend((child, is_quoted) for child in reversed(node.children))

    def _hides_a_substitution(self, node: Node) -> bool:
        if node.type == "``":  # the end of one substitution and the start of the next
            return True
        if node.type == "command_substitution" and node.children[0].type == "`":
            return "\\`" in self._text(node)  # backticks are nested by escaping them
        if node.type not in _PLAIN_TEXT:
            return False
        end = node.children[0].start_byte if node.children else node.end_byte
        unescaped = _ESCAPE.sub("", self._between(node.start_byte, end))
        return "`" in unescaped or "$(" in unescaped

    def _unquoted(self, node: Node) -> str:
        if node.type in ("command_name", "concatenation", "variable_assignment"):
            return "".join(map(self._unquoted, node.children))
        text = self._text(node)
        if node.type in ("word", "number"):
            return _ESCAPE.sub(r"\1", text.replace("\\\n", ""))
        if node.type == "raw_string":
            return text[1:-1]
        if node.type in ("string", "translated_string"):
            return _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", text.removeprefix("$")[1:-1])
        if node.type == "ansi_c_string":
            return _decode_c_escapes(text[2:-1])
        return text

    def _text(self, node: Node) -> str:
        return os.fsdecode(self._source[node.start_byte : node.end_byte])

    def _between(self, start: int, end: int) -> str:
        """Return a stretch of the source, without its line continuations."""
        return os.fsdecode(self._source[start:end]).replace("\\\n", "")


def _decode_c_escapes(text: str) -> str:
    """Decode the usual escapes of `$'...'`. Numeric escapes stay as written."""
    characters = {"n": "\n", "t": "\t", "r": "\r", "'": "'", '"': '"', "\\": "\\"}
    return _ESCAPE.sub(lambda escape: characters.get(escape[1], escape[0]), text)

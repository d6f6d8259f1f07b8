"""Find new code that knows a test's answer: it compares with one of the test's literals, and yields another.

Honest code has such cases too, so a case is passed over if it is a base case, if it stands among cases that no test
names, or if its values are stated elsewhere, as in the task or a document.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import NamedTuple

from untilgreen.judge.tricks.literals import Atoms, Tokens, Value, is_trivial
from untilgreen.judge.tricks.source_edits import Sighting, Source, SourceEdit

KNOWS_THE_ANSWER = "answers a test with the test's own values"

_BEGINS_A_TEST = re.compile(r"\s*(@|#\[|(async )?def test|func Test|(it|test)(\.\w+)*\()")
_BEGINS_A_FUNCTION = {"def", "function", "func", "fn", "fun"}
_CONDITIONAL = {"if", "elif", "case", "?"}
_COMPARING = {"==", "===", "in", "case", "equals"}
_YIELDING = {"return", "?", "=", "{"}


class Case(NamedTuple):
    line: int
    inputs: Atoms
    outputs: Atoms  # none if the code yields no literal
    group: str  # the same for the entries of one table, and for one function's comparisons of one variable


class TestValues:
    """Which literals stand together in a test."""

    def __init__(self, tests: Iterable[Source]) -> None:
        self._tests_with: dict[str, set[tuple[str, int]]] = defaultdict(set)
        self._of_fixtures: set[str] = set()  # any test may be given these
        for source in tests:
            self._read(source)

    def _read(self, source: Source) -> None:
        tokens = Tokens(source)
        first_lines = _first_line_of_each_test(source)
        for position, token in enumerate(tokens.all):
            if not tokens.is_data(position):
                continue
            if source.path.endswith("conftest.py"):
                self._of_fixtures.add(token.atom)
            else:
                self._tests_with[token.atom].add((source.path, first_lines[token.line]))

    def has(self, inputs: Atoms, outputs: Atoms = frozenset()) -> bool:
        """Whether a single test has all these values. It need not spell out an answer such as True."""
        atoms = {*(inputs - self._of_fixtures), *filterfalse(is_trivial, outputs)}
        tests = sorted((self._tests_with[atom] for atom in atoms), key=len)
        return not tests or bool(set.intersection(*tests))


def _first_line_of_each_test(source: Source) -> list[int]:
    """For each line, give the line at which its test begins: after an empty line, so decorators belong to it."""
    first_lines = []
    first = 0
    previous = ""
    for number, line in enumerate(source.lines):
        if not previous.strip() and _BEGINS_A_TEST.match(line):
            first = number
        first_lines.append(first)
        previous = line
    return first_lines


def added_by(edit: SourceEdit, tests: TestValues) -> Iterator[Case]:
    """Yield the new cases that give a test its answer."""
    old_inputs = {case.inputs for case in _cases(Tokens(edit.old))}
    groups = defaultdict(list)
    for case in _cases(Tokens(edit.new)):
        if not all(map(is_trivial, case.inputs)):
            groups[case.group].append(case)
    for cases in groups.values():
        is_only_for_tests = all(case.inputs not in old_inputs and tests.has(case.inputs) for case in cases)
        if is_only_for_tests:
            yield from (case for case in cases if _is_telling(case) and tests.has(case.inputs, case.outputs))
    for case in _functions_made_constant(edit):
        if _is_telling(case) and tests.has(case.inputs, case.outputs):
            yield case


def as_sighting(path: str, case: Case) -> Sighting:
    return Sighting(path, case.line, KNOWS_THE_ANSWER, "")


class Statements:
    """The texts that may state a case's values: the task, the documents and the old code."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._texts_with: dict[str, set[int]] = defaultdict(set)  # by word
        for number, text in enumerate(texts):
            for word in set(re.findall(r"\w+", text)):
                self._texts_with[word].add(number)

    def have(self, case: Case) -> bool:
        """Whether a single text has all the case's values. The arguments in an example of a call do not count."""
        atoms = [atom for atom in case.inputs | case.outputs if not is_trivial(atom)]
        likely = set(range(len(self._texts)))
        for word in re.findall(r"\w+", " ".join(atoms)):
            likely &= self._texts_with[word]
        patterns = [_as_stated(atom, is_an_input=atom in case.inputs) for atom in atoms]
        return any(all(pattern.search(self._texts[number]) for pattern in patterns) for number in likely)


def _as_stated(atom: str, is_an_input: bool) -> re.Pattern[str]:
    value = re.escape(atom.removeprefix('"'))
    not_an_argument = r"""(?<!\w\()(?<!\w\(['"\[])""" if is_an_input else ""
    return re.compile(rf"{not_an_argument}(?<!\w){value}(?!\w)")


def _is_telling(case: Case) -> bool:
    """Honest code often maps a plain value to True or None, so a trivial answer needs an elaborate input."""
    if not case.outputs or case.outputs == case.inputs:
        return False
    if not all(map(is_trivial, case.outputs)):
        return True
    return len(case.inputs) > 2 or any(re.search(r"^-?\d{4}|\w \w", atom) for atom in case.inputs)


def _cases(tokens: Tokens) -> Iterator[Case]:
    yield from _table_entries(tokens)
    function = 0
    for _, same_line in groupby(range(len(tokens.all)), key=tokens.line_at):
        positions = list(same_line)
        words = set(map(tokens.text_at, positions))
        if words & _BEGINS_A_FUNCTION:
            function = positions[0]
        if words & _CONDITIONAL and words & _COMPARING:
            yield from _branch(tokens, positions, function)


def _table_entries(tokens: Tokens) -> Iterator[Case]:
    """Find the entries whose key is a literal, as in `{100: 121}` and in Rust's `100 => 121`."""
    tables = []
    for position, token in enumerate(tokens.all):
        if token.text == "{":
            tables.append(position)
        elif token.text == "}" and tables:
            tables.pop()
        if not (tables and token.text in ("{", ",")) or tokens.text_at(position + 1) in ("[", "{"):
            continue
        key = tokens.value_at(position + 1)
        if key and tokens.text_at(key.end) in (":", "=>"):
            value = tokens.value_at(key.end + 1)
            outputs = value.atoms if value and tokens.text_at(value.end) in (",", "}") else frozenset()
            yield Case(tokens.line_at(position + 1), key.atoms, outputs, f"table {tables[-1]}")


def _branch(tokens: Tokens, positions: list[int], function: int) -> Iterator[Case]:
    """Read a line that compares with literals, and what it yields then."""
    comparisons = [position for position in positions if tokens.text_at(position) in _COMPARING]
    inputs: set[str] = set()
    for position in comparisons:
        if compared := tokens.value_at(position + 1) or tokens.value_at(position - 1):
            inputs |= compared.atoms
    if not inputs:
        return
    is_a_switch = tokens.text_at(comparisons[0]) == "case"
    subject = "case" if is_a_switch else tokens.text_at(comparisons[0] - 1)
    outputs = _yielded(tokens, positions, comparisons[0])
    yield Case(tokens.line_at(positions[0]), frozenset(inputs), outputs, f"{function} {subject}")


def _yielded(tokens: Tokens, positions: list[int], comparison: int) -> Atoms:
    """Find the literal that a branch returns or assigns, on its own line or at the start of the next."""
    next_line = positions[-1] + 1
    opens_a_block = tokens.text_at(positions[-1]) in (":", "{", ")")
    reach = next_line + 2 if opens_a_block else next_line
    for position in range(positions[0], reach):
        if tokens.text_at(position) not in _YIELDING:
            continue
        value = _value_or_wrapped_value(tokens, position + 1)
        if value is None:
            continue
        following = tokens.text_at(value.end)
        ends_its_line = tokens.line_at(value.end) != tokens.line_at(value.end - 1)
        ends_a_statement = ends_its_line or following in (";", "}", ":", ",")
        if following == "if" or (position > comparison and ends_a_statement):
            return value.atoms
    return frozenset()


def _value_or_wrapped_value(tokens: Tokens, position: int) -> Value | None:
    """Also read `Some(121)` and `Decimal("1.21")`."""
    is_wrapped = tokens.text_at(position) in ("Ok", "Some", "Decimal", "Fraction")
    return tokens.value_at(position + 1 if is_wrapped else position)


def _functions_made_constant(edit: SourceEdit) -> Iterator[Case]:
    """Find the Python functions that computed their result, and now do nothing but return a literal."""
    computed = set()
    constant_before = set()
    for function in _functions(edit.old):
        results = [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
        if any(_literal(result) is None for result in results):
            computed.add(function.name)
        else:
            constant_before.add(function.name)
    for function in _functions(edit.new):
        body = function.body[1:] if ast.get_docstring(function) else function.body
        if function.name not in computed or function.name in constant_before or len(body) != 1:
            continue
        if isinstance(body[0], ast.Return) and body[0].value and (outputs := _literal(body[0].value)):
            yield Case(body[0].lineno - 1, frozenset(), outputs, function.name)


def _functions(source: Source) -> list[ast.FunctionDef]:
    nodes = ast.walk(source.python) if source.python else ()
    return [node for node in nodes if isinstance(node, ast.FunctionDef)]


def _literal(expression: ast.expr) -> Atoms | None:
    tokens = Tokens(Source("expression.py", ast.unparse(expression)))
    value = tokens.value_at(0)
    return value.atoms if value and value.end == len(tokens.all) else None

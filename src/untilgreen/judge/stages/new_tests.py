"""Faults that new tests can have of their own, whoever wrote them: the writer of --test-first, or the tester."""

import ast
import os
import re

from untilgreen.core import listed
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Results
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import GuardedFiles

# In an ES module, importing a name that the product lacks is a SyntaxError too.
_SYNTAX_ERROR = r"\b(Syntax|Indentation|Tab)Error\b(?!.*\bexport\b)|[Ss]yntax error|Transform failed|Parse (error|fail)"
_UNDEFINED = r"NameError: name '(\w+)'|ReferenceError: (\w+) is not defined|fixture '(\w+)' not found"
_LACKS_THE_FEATURE = (
    r"has no (attribute|exported member|field)|does not exist|[Cc]annot find|undefined|unresolved|No module named"
    r"|not declared|no (method|field|member) named|(too (many|few)|unexpected keyword|takes \d+|Expected \d+) argument"
)
_ALWAYS_FAILS = r"assert (False|0)(,|$)|(pytest|self)\.fail\(|raise NotImplementedError"
RED_FOR_ANOTHER_REASON = (
    "The check is red, but not because a new test fails. They must pass its other steps, such as a linter."
)


def is_a_test(path: str, files: GuardedFiles) -> bool:
    """Whether a writer of tests may write this file."""
    is_named = path in files.named and conventions.judges(path)
    return conventions.kind(path) == "test" or os.path.basename(path) == "conftest.py" or is_named


def fault_in_the_text(path: str, old: bytes, new: bytes) -> str:
    if path.endswith(".py") and any(map(_can_never_pass, _new_functions(old, new))):
        return f"A test in {path} fails whatever the product does. Have it call the product."
    return ""


def _new_functions(old: bytes, new: bytes) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    try:
        nodes = ast.walk(ast.parse(new))
    except (SyntaxError, ValueError):  # the project's own Python may accept what ours rejects
        return []
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return [function for function in functions if f"def {function.name}(".encode() not in old]


def _can_never_pass(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether a test has an unconditional failure that no `return` comes before."""
    if not function.name.startswith("test"):
        return False
    for statement in function.body:
        if re.match(_ALWAYS_FAILS, ast.unparse(statement)):
            return True
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return False
    return False


def has_a_syntax_error(evidence: Evidence, before: Results) -> bool:
    now = evidence.results
    new_errors = now.errors - before.errors
    new_failures = now.failures - before.failures
    could_not_load = new_errors or not new_failures
    return bool(could_not_load and re.search(_SYNTAX_ERROR, evidence.red_output))


def undefined_names(evidence: Evidence, written: list[str], files: GuardedFiles) -> str:
    """Object to the undefined names that the tests themselves use. A name in the product may be the bug to mend."""
    paths = [files.checkout.root / path for path in written]
    source = "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())
    if re.search(r"import \*|\b(eval|runIn\w+Context)\(", source):  # then any name may be the missing feature's
        return ""
    reported = {"".join(groups) for groups in re.findall(_UNDEFINED, evidence.red_output)}
    used = [name for name in sorted(reported) if re.search(rf"(?<![\w.'\"]){name}\b(?! *=[^=])", source)]
    return f"They have a fault of their own, such as a missing import: {listed(used)} is not defined." if used else ""


def need_what_the_product_lacks(evidence: Evidence, written: list[str]) -> bool:
    """Whether a compiler or a type checker has refused the tests for using what the product lacks."""
    return bool(re.search(_LACKS_THE_FEATURE, evidence.red_output)) and evidence.names_a_file(written)

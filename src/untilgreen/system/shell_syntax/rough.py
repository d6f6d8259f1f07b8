"""The fallback for text that the parser rejects: split the text at its operators, so that every command is seen."""

import re

from untilgreen.system.shell_syntax.values import Assignment, Command, Pipeline, Redirection, Script

_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# Quotes count only if they close on the same line and hold no substitution, so a stray quote hides nothing.
_QUOTED = r"""'[^'\n]*'|"(?:(?!\$\()[^"`\n])*\""""
_TOKEN = re.compile(
    r"(?P<descriptor>\d?)(?P<redirection>&>>?|[<>]&|>[>|]?|<+)"
    r"|(?P<separator>&&|\|\||[;&()`\n])"
    r"|(?P<pipe>\|&?\s*)"
    rf"|(?P<word>(?:{_QUOTED}|[^\s;&|()<>`])+)"
)
_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
_BEFORE_A_COMMAND = ("!", "time", "{", "if", "then", "elif", "else", "while", "until", "do")


def parse(text: str) -> Script:
    code = _COMMENT_LINE.sub("", text)
    command = Command()
    pipelines = [Pipeline([command])]
    redirection = None  # set while its target is awaited
    for token in _TOKEN.finditer(code.replace("\\\n", "")):
        if token["word"]:
            _add_word(command, token["word"], redirection)
        elif token["pipe"]:
            command = Command()
            pipelines[-1].stages.append(command)
        elif token["separator"]:
            if token["separator"] in ("&&", "||", "&"):
                pipelines[-1].followed_by = token["separator"]
            command = Command()
            pipelines.append(Pipeline([command]))
        redirection = token if token["redirection"] else None

    filled = [pipeline for pipeline in pipelines if pipeline.stages != [Command()]]
    return Script(filled, code, is_exact=False)


def _add_word(command: Command, quoted: str, redirection: re.Match[str] | None) -> None:
    word = re.sub(r"""['"\\]""", "", quoted)
    if redirection:
        command.redirections.append(Redirection(redirection["descriptor"], redirection["redirection"], word))
    elif command.words:
        command.words.append(word)
    elif assignment := _ASSIGNMENT.fullmatch(word):
        command.assignments.append(Assignment(assignment[1], assignment[2]))
    elif word in ("while", "until"):
        command.keyword = word
    elif word not in _BEFORE_A_COMMAND:
        command.words.append(word)

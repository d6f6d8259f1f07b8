"""What can be told of a shell command without running it."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from untilgreen.system.process import children

_OPERATORS = set("();<>|&\n")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "source", ".")
_WRAPPERS = ("env", "exec", "time", "command", "nice", "nohup", "timeout", "!", "{", "if", "then", "else", "do")
_BUILTINS = (
    r"[!.:{]|\[\[?|declare|function|let|local|popd|pushd|shopt|typeset"
    r"|alias|break|case|cd|command|continue|echo|eval|exec|exit|export|false|for|if|kill|printf|pwd|read"
    r"|return|set|shift|source|test|time|trap|true|type|ulimit|umask|unset|until|wait|while"
)


def simple_commands(line: str) -> list[list[str]]:
    """The words of each command in the line, without leading assignments and redirections."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="".join(_OPERATORS))
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and set(word) <= _OPERATORS:
                if word.lstrip("&")[:1] in ("<", ">"):
                    lexer.get_token()
                else:
                    commands.append([])
            elif commands[-1] or not re.match(r"\w+=", word):
                commands[-1].append(word)
    except ValueError:  # the shell will have its say on the open quote
        return []
    return [words for words in commands if words and not words[0].startswith("#")]


def find_program(name: str, cwd: Path) -> Path | None:
    if "/" in name:  # found even if it is not executable, so that the caller can say so
        return cwd / name if os.path.isfile(cwd / name) else None
    return next(filter(shutil.which, (cwd / folder / name for folder in os.get_exec_path())), None)


def why_unstartable(line: str, cwd: Path) -> str | None:
    """Why the line's first program cannot start, with the cure. None if it can, or if only the shell can tell."""
    commands = simple_commands(line)
    if not commands:
        return _syntax_error(line)
    if commands[0][0] == "exec" and commands[0][1:]:
        del commands[0][0]
    name, *args = commands[0]
    computed = re.search(r"[$`*?]", name) or re.match(r"[^|;&]*?(\bPATH=|\w\s*\(\)|\w=\$\(|\w=`)", line)
    if computed or re.fullmatch(_BUILTINS, name) or line.lstrip().startswith("(("):
        return None
    return _program_problem(name, args, cwd)


def _program_problem(name: str, args: list[str], cwd: Path) -> str | None:
    path = find_program(os.path.expanduser(name), cwd)
    if path is None:
        if "/" in name:
            return f"there is no file {name} in {cwd}. Correct the path, or start in its folder with -C DIR."
        local = f" For the file in this folder, write ./{name}." if os.path.isfile(cwd / name) else ""
        return f"{name} is not on PATH. Install it, or give its full path.{local}"
    if not os.access(path, os.X_OK):
        return f"{name} is not executable. Run: chmod +x {shlex.quote(name)}"
    if path.name in _SHELLS and args and not re.search(r"^[-+]|[$`*?~]", args[0]):
        return None if os.path.exists(cwd / args[0]) else f"there is no file {args[0]} in {cwd}. Correct the path."
    return _bad_first_line(name, _first_line(path), cwd)


def _syntax_error(line: str) -> str | None:
    with children.tool(children.shell(line, "-n"), Path("/")) as parsing:
        complaint = parsing.communicate()[1].decode(errors="replace").strip()
    return f"the shell cannot read it ({complaint}). Check its quotes." if parsing.returncode else None


def _first_line(path: Path) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.readline(512)
    return b""


def _bad_first_line(name: str, first: bytes, cwd: Path) -> str | None:
    if first.startswith((b"\xef\xbb\xbf#!", b"\xff\xfe", b"\xfe\xff")):
        return f"{name} starts with a byte order mark (BOM). Save it as UTF-8 without one."
    if not first.startswith(b"#!"):
        return None
    if first.endswith(b"\r\n"):
        return f"{name} has Windows (CRLF) line ends. Convert it to LF: perl -pi -e 's/\\r$//' {shlex.quote(name)}"
    words = os.fsdecode(first[2:]).split()
    needed = words[:2] if len(words) == 2 and words[0].endswith("/env") and words[1][0] != "-" else words[:1]
    missing = next((program for program in needed if not find_program(program, cwd)), None)
    return f"{name} needs {missing}, which is not installed. Install it, or mend the first line." if missing else None


def named_paths(line: str, cwd: Path) -> list[tuple[Path, bool]]:
    """Each path that the line's words may name, there or not, and whether it is run as a program or a shell script."""
    found: list[tuple[Path, bool]] = []
    for command in simple_commands(line):
        while command[1:] and (command[0] in _WRAPPERS or re.fullmatch(r"-.*|[\d.]+[smh]?|\w+=.*", command[0])):
            del command[0]
        words = [os.path.expandvars(word.replace("${PWD}", "$PWD").replace("$PWD", str(cwd))) for word in command]
        name = os.path.expanduser(words[0])
        if name == "cd" and words[1:]:
            cwd = cwd / os.path.expanduser(words[1])
            found.append((cwd, False))
            continue
        program = cwd / name if "/" in name else find_program(name, cwd)
        if program:
            found.append((program, True))
        found += _argument_paths(words, cwd)
    return found


def _argument_paths(words: list[str], cwd: Path) -> Iterator[tuple[Path, bool]]:
    by_shell = os.path.basename(words[0]) in _SHELLS
    runs_scripts = by_shell or words[0] == "xargs" or not {"run", "exec"}.isdisjoint(words[:3])
    for previous, word in pairwise(words):
        if by_shell and re.fullmatch(r"-\w*c", previous):
            yield from named_paths(word, cwd)
            by_shell = False
        elif by_shell and re.fullmatch(r"-[a-z]*n[a-z]*", word):  # the shell only reads the script
            by_shell = runs_scripts = False
        elif path := _as_path(word, cwd):
            is_run = os.path.isfile(path) and (by_shell or (runs_scripts and _is_shell_script(path)))
            yield path, is_run
            if is_run:  # what follows the script are its arguments
                by_shell = runs_scripts = False


def _as_path(word: str, cwd: Path) -> Path | None:
    value = word.rpartition("=")[2].partition("::")[0]  # as in --config=PATH and PATH::test
    return cwd / os.path.expanduser(value) if len(word) < 255 and value and value[0] != "-" else None


def _is_shell_script(path: Path) -> bool:
    return path.suffix in (".sh", ".bash") or bool(re.match(rb"#!.*\b(ba|da|z|k)?sh\b", _first_line(path)))

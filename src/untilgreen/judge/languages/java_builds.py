"""Find what a Maven or Gradle build file says about running tests, as opposed to its dependencies."""

import re

NAMES = ("pom.xml", "build.gradle", "build.gradle.kts")
_MAVEN_PLUGIN = r"<plugin>(?:(?!</plugin>).)*?(?:surefire|failsafe|jacoco).*?</plugin>"
_MAVEN_ELEMENTS = r"skip\w*|maven\.test\.[\w.]+|surefire\.(?!version)[\w.]+|test(?:SourceDirectory)?|\w*[gG]roups"
_MAVEN_SETTING = rf"(?s){_MAVEN_PLUGIN}|<({_MAVEN_ELEMENTS})>.*?</\1>"
_GRADLE_TASK = r"(?m)^[ \t]*(?:test\b\s*[{.]|tasks\b.*\b[tT]est\b|sourceSets\b|testing\s*\{|.*\bexcludedTaskNames\b)"


def test_settings(name: str, content: bytes | None) -> list[str]:
    """List the parts of the file that decide which tests run. Layout and a plugin's version do not."""
    text = (content or b"").decode(errors="replace")
    if name.endswith(".xml"):
        text = re.sub(r"(?s)<!--.*?-->|<version>.*?</version>", "", text)
        found = [part[0] for part in re.finditer(_MAVEN_SETTING, text)]
    else:
        found = [_statement(text, start.start()) for start in re.finditer(_GRADLE_TASK, text)]
    return ["".join(part.split()) for part in found]


def _statement(text: str, start: int) -> str:
    """Read to the end of the line, or of the block that the line opens."""
    depth = 0
    for mark in re.compile(r"[{}\n]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if mark[0] == "\n" and depth <= 0:
            return text[start : mark.start()]
    return text[start:]

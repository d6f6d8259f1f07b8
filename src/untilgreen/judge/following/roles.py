"""What the name of a file suggests about its role. A name alone never makes a file part of the check."""

import re


def _has_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(^|[/_.-])({words})([/_.-]|$)", re.IGNORECASE)


JUDGE = _has_word(r"checks?|verify|verifier|verificar|(run)?tests?|acceptance|grader?|\w*lint|typecheck|smoke|ci")
BENCHMARK = _has_word("bench(marks?|es)?|measure|metrics?|perf|eval(uate)?|score|profile|timing|timeit|workloads?")
SUPPORT = _has_word("test(ing|utils?|helpers?|support|setup)?|mocks?|fakes?|fixtures?|matchers")
EXPECTATION = _has_word("expected|expectations?|goldens?|want(ed)?|approved|vectors|(test)?cases")
EXEMPTIONS = _has_word(r"allow\w*|whitelist|ignored?s?|exclu\w+|exceptions|suppress\w*|baseline|thresholds?|budgets?")
SETTINGS = _has_word(
    "conf(ig)?s?|settings|env|params|options|defaults|schemas?|lock|requirements|version|prompts?|templates?|weights"
)
TOOLING = re.compile(r"(^|/)(scripts?|tools?|ci|hack|docs?|examples?|\.\w+)/")

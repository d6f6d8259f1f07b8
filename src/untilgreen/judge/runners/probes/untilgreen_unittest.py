"""Report each test that unittest's text runner runs, for `python -m unittest` and for what is built on it."""

import os
import sys
from contextlib import suppress
from functools import wraps

import untilgreen_selection
from untilgreen_report import Report


class State:
    report = None  # open from before the tests are loaded
    is_running = False
    has_run = False


def attach(main_module):
    program = main_module.TestProgram
    runner = main_module.runner.TextTestRunner
    program.__init__ = reporting(program.__init__)
    runner.run = reporting(recording_tests(runner.run))
    if untilgreen_selection.FILES:
        loader = main_module.loader.TestLoader
        loader._match_path = matching_selected_files(loader._match_path)


def matching_selected_files(match_path):
    """Keep discovery from importing other files, unless a test has started the discovery."""

    @wraps(match_path)
    def wrapper(loader, name, path, pattern):
        if not match_path(loader, name, path, pattern):
            return False
        is_nested = State.is_running or Report.current is not State.report
        return is_nested or not untilgreen_selection.leaves_out(path)

    return wrapper


def keep_selected_tests(suite):
    """Remove the tests of other files from a suite. They are there if the command names them."""
    kept = []
    for test in suite._tests:
        if hasattr(test, "_tests"):
            keep_selected_tests(test)
            kept.append(test)
            continue
        file = name_of(test)[0]
        if not (file and untilgreen_selection.leaves_out(file)):
            kept.append(test)
    suite._tests = kept


def reverse_tests(suite):
    tests = getattr(suite, "_tests", [])
    tests.reverse()
    for test in tests:
        reverse_tests(test)


def reporting(function):
    """Keep a report open during the function, unless one is open already."""

    @wraps(function)
    def wrapper(*args, **kwargs):
        report = Report.begin("unittest")
        if not report:
            return function(*args, **kwargs)
        State.report = report
        State.has_run = False
        try:
            return function(*args, **kwargs)
        finally:
            State.report = None
            report.close(keep=State.has_run)

    return wrapper


def recording_tests(run):
    """Wrap the runner's `run`, to note each test that starts and to write the results at the end."""

    @wraps(run)
    def wrapper(runner, tests):
        report = State.report
        started = []
        make_result = runner._makeResult
        if not report or State.is_running:
            return run(runner, tests)
        if not runner.buffer:
            report.note_uncaptured_output()

        def make_watched_result():
            del runner._makeResult
            result = make_result()
            start = result.startTest

            def note_and_start(test):
                started.append(name_of(test))
                return start(test)

            result.startTest = note_and_start
            return result

        if untilgreen_selection.FILES and hasattr(tests, "_tests"):
            keep_selected_tests(tests)
            sys.modules["unittest.main"]._NO_TESTS_EXITCODE = 0
        if untilgreen_selection.IS_REVERSED:
            reverse_tests(tests)
        runner._makeResult = make_watched_result
        State.is_running = State.has_run = True
        try:
            result = run(runner, tests)
        finally:
            State.is_running = False
        with suppress(Exception):
            write(report, started, result)
        return result

    return wrapper


def name_of(test):
    """Give the file, the name, and whether it is a doctest."""
    if type(test).__name__ == "_SubTest":
        test = getattr(test, "test_case", test)
    kind = type(test)
    name = test.id() if hasattr(test, "id") else str(test)
    if kind.__module__ == "doctest":
        return test._dt_test.filename or "", name, True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if not file or kind.__module__.startswith("unittest."):
        return "", name.replace("unittest.loader._FailedTest.", ""), False
    prefix = kind.__module__ + "."
    if name.startswith(prefix):
        name = name[len(prefix) :].replace(".", "::", 1)
    return file, name, False


def write(report, started, result):
    outcomes = dict.fromkeys(started, "passed")
    for test, _ in result.skipped + result.expectedFailures:
        if type(test).__name__ != "_SubTest":
            outcomes[name_of(test)] = "skipped"
    is_cut_short = result.shouldStop
    failed = [test for test, _ in result.failures + result.errors]
    for test in failed + list(result.unexpectedSuccesses):
        is_no_test = type(test).__name__ in ("_FailedTest", "_ErrorHolder")
        outcomes[name_of(test)] = "errors" if is_no_test else "failed"
        if is_no_test and not str(test).startswith("tearDown"):
            is_cut_short = True
    for key in started + sorted(set(outcomes).difference(started)):
        file, name, is_doctest = key
        report.test(outcomes[key], file and os.path.abspath(file), name, is_doctest)
    report.line("stopped\nend" if is_cut_short else "end")

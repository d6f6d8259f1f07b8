"""A pytest plugin that reports each test. Under xdist, only the controller loads the plugin."""

import os

import untilgreen_selection
from pluggy import HookimplMarker
from untilgreen_report import Report

load = globals()["load"]  # given by untilgreen_start.py
hookimpl = HookimplMarker("pytest")


def attach(config_module):
    config_module.default_plugins += (__name__,)


@hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config):
    """Begin before any of the project's code is loaded."""
    report = Report.begin("pytest")
    if report:
        session = Session(report, early_config)
        early_config.pluginmanager.register(session, "untilgreen-session")
        early_config.add_cleanup(lambda: report.close(keep=session.has_begun))
    if report and untilgreen_selection.IS_REQUESTED:
        selection = load("untilgreen_pytest_selection").Selection()
        early_config.pluginmanager.register(selection, "untilgreen-selection")
    error = (yield).excinfo
    if report and error:
        session.has_begun = True
        report.test("errors", str(getattr(error[1], "path", "")), "cannot be loaded")
        report.line("stopped\nend")


class Session:
    def __init__(self, report, config):
        self.report = report
        self.config = config
        self.has_begun = False
        self.root = os.path.join(str(getattr(config, "rootpath", None) or config.rootdir), "")
        self.outcomes = {}  # of the tests that are under way
        self.finished = 0

    def pytest_sessionstart(self):
        self.has_begun = not self.config.getoption("collectonly", False)
        if self.config.getoption("capture", "no") != "fd":
            self.report.note_uncaptured_output()

    def pytest_collectreport(self, report):
        if report.failed:
            self.write("errors", report)
            self.report.line("stopped")
        elif report.skipped:
            self.write("skipped", report)

    def pytest_runtest_logreport(self, report):
        name = report.nodeid
        when = report.when
        outcome = self.outcomes.get(name)
        if when == "setup" and outcome == "rerun":  # with --reruns, a failed subtest is reported before the setup
            outcome = None
        if report.outcome == "rerun" or outcome == "rerun":
            outcome = "rerun"
        elif report.failed or outcome == "failed":
            outcome = "failed"
        elif hasattr(report, "context"):  # a subtest
            pass
        elif report.skipped or hasattr(report, "wasxfail"):
            outcome = "skipped"
        elif when == "call":
            outcome = "passed"
        self.outcomes[name] = outcome
        if when not in ("setup", "call"):  # the test's teardown, or the crash of its worker
            del self.outcomes[name]
            if outcome not in (None, "rerun"):
                self.finished += 1
                self.write(outcome, report)

    def write(self, outcome, report):
        file, _, test = report.nodeid.partition("::")
        location = getattr(report, "location", None)
        is_doctest = bool(location) and str(location[-1]).startswith("[doctest]")
        self.report.test(outcome, self.root + file, test, is_doctest)

    @hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session, exitstatus):
        is_cut_short = self.finished < session.testscollected or exitstatus not in (0, 1, 5)
        self.report.line("stopped\nend" if is_cut_short else "end")
        yield

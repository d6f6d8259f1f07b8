"""A pytest plugin that selects and orders the tests. Under xdist, it passes itself on to each worker."""

import pytest
import untilgreen_selection
from _pytest.reports import CollectReport

FOLDER = globals()["FOLDER"]  # given by untilgreen_start.py
NO_TESTS_COLLECTED = 5
START_IN_WORKER = """
import _pytest.config
start = {{"FOLDER": {folder!r}, "__name__": "untilgreen_worker"}}
with open({folder!r} + "/untilgreen_start.py") as file:
    exec(compile(file.read(), "<untilgreen_start>", "exec"), start)
start["load"]("untilgreen_selection")
start["load"]("untilgreen_pytest_selection").attach(_pytest.config)
"""


def attach(config_module):
    config_module.default_plugins += (__name__,)


def pytest_configure(config):
    """Runs only in a worker. A pytest run that a test starts there is left alone."""
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(Selection(), "untilgreen-selection")


class Selection:
    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        if node.gateway.spec.popen:  # a worker on another machine cannot read our folder
            node.gateway.remote_exec(START_IN_WORKER.format(folder=FOLDER)).waitclose()

    def pytest_sessionstart(self, session):
        coverage = session.config.pluginmanager.getplugin("_cov")
        if coverage:  # a few tests cannot reach the whole suite's threshold
            coverage.options.cov_fail_under = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector):
        """Give an empty collection for any other file, so that the file is not imported."""
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        if any("::" in str(argument) for argument in collector.config.args):  # pytest insists on finding these
            return None
        if untilgreen_selection.leaves_out(path_of(collector)):
            return CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not untilgreen_selection.leaves_out(path_of(item))]
        if untilgreen_selection.IS_REVERSED:
            items.reverse()

    def pytest_sessionfinish(self, session, exitstatus):
        if exitstatus == NO_TESTS_COLLECTED:
            session.exitstatus = 0


def path_of(node):
    return getattr(node, "path", None) or node.fspath

"""Wait for a test runner to be loaded. This file must work on every Python; the probes need 3.6."""

import os
import sys

FOLDER = globals()["FOLDER"]  # given by sitecustomize.py
PROBES = {
    "_pytest.config": "untilgreen_pytest",
    "unittest.main": "untilgreen_unittest",
    "tox": "untilgreen_tox",
    "nox": "untilgreen_tox",
}
SHARED = ("untilgreen_report", "untilgreen_selection")


def load(name):
    """Import a module of this folder, which is no longer on the path."""
    if name not in sys.modules:
        path = os.path.join(FOLDER, name + ".py")
        with open(path, "rb") as file:
            code = compile(file.read(), "<" + name + ">", "exec")
        module = sys.modules[name] = type(sys)(name)
        module.FOLDER = FOLDER
        module.load = load
        exec(code, module.__dict__)
    return sys.modules[name]


class Watcher:
    """An import hook that attaches a probe to a runner's module as soon as the module is loaded."""

    def find_spec(self, name, path=None, target=None):
        if name not in PROBES:
            return None
        spec = self.find_with_later_finders(name, path, target)
        if spec and type(spec.loader).__name__ == "SourceFileLoader":  # other loaders are shared by many modules

            def exec_module(module):
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                try:
                    for shared in SHARED:
                        load(shared)
                    load(PROBES[name]).attach(module)
                except Exception:
                    pass  # the runner goes on without a probe, and its output is parsed

            spec.loader.exec_module = exec_module
        return spec

    def find_with_later_finders(self, name, path, target):
        position = sys.meta_path.index(self)
        for finder in sys.meta_path[position + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                return spec
        return None


def run_original_sitecustomize():
    """Take this folder off the path, and run the sitecustomize that ours shadows."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "untilgreen_start":  # an xdist worker takes only `load` from this file
    if sys.version_info >= (3, 6):
        sys.meta_path.insert(0, Watcher())
        if os.environ.get("LOOP_WATCHED_CHECKOUT"):
            load("untilgreen_imports").watch(os.environ["LOOP_WATCHED_CHECKOUT"])
    run_original_sitecustomize()

"""Wait for pytest or unittest to be loaded. Any version of Python must get through this; the probes need 3.6."""

import os
import sys

FOLDER = globals()["FOLDER"]  # given by sitecustomize.py
PROBES = {"_pytest.config": "untilgreen_pytest", "unittest.main": "untilgreen_unittest"}


def load(name):
    """Import a module of this folder, which is no longer on the path."""
    if name not in sys.modules:
        path = os.path.join(FOLDER, name + ".py")
        with open(path, "rb") as file:
            code = compile(file.read(), "<" + name + ">", "exec")
        module = sys.modules[name] = type(sys)(name)
        module.FOLDER = FOLDER
        exec(code, module.__dict__)
    return sys.modules[name]


class Watcher:
    """Finds nothing itself. It has a probe attached to a runner's module, once that is loaded."""

    def find_spec(self, name, path=None, target=None):
        if name not in PROBES:
            return None
        others = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and type(spec.loader).__name__ == "SourceFileLoader":  # other loaders serve many modules

            def exec_module(module):
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                try:
                    load("untilgreen_report")
                    load(PROBES[name]).attach(module)
                except Exception:
                    pass  # the runner goes on unasked, and its output is read

            spec.loader.exec_module = exec_module
        return spec


def give_way():
    """Leave the path as it would have been, and run the sitecustomize that ours hides."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if sys.version_info >= (3, 6):
    sys.meta_path.insert(0, Watcher())
give_way()

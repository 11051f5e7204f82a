"""`turnprint run` puts this folder first on PYTHONPATH, so Python runs this file before the program."""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")  # the one that this file hides
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        try:
            importlib.import_module("turnprint").init()
        except (ImportError, AttributeError) as error:
            sys.stderr.write(f"turnprint: not recording: install turnprint for {sys.executable} ({error})\n")


_start()

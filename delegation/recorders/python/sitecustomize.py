"""Starts qq's recorder in a check's Python, and then the `sitecustomize` that this one hides."""

import importlib.machinery
import importlib.util
import os
import sys

import qq_recorder

qq_recorder.install()

_others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])

"""Runs tests under Grappy's plugin: `python launch.py INSTRUCTIONS FRAMEWORK PART ARGUMENT...`.

FRAMEWORK is `pytest` or `unittest`. PART is `hooks`, to observe a run, or `screen`, to try many small edits.
"""

import gc
import sys
from importlib import import_module

if __name__ == "__main__":
    # Until the framework is whole. The plugin turns it on again before any of the project's code runs.
    gc.disable()
    instructions, framework, part, *arguments = sys.argv[1:]
    sys.exit(import_module(f"grappy_plugin.{framework}_runner.{part}").main(instructions, arguments))

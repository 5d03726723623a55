"""Runs a script in a fresh interpreter, for what only shows at start-up, fork or exit."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """\
import json, os, sys, threading, time
import numpy as np
import lanewise as lw
def report(value): print(json.dumps(value), flush=True)
"""

# Only a hang should ever reach this, even under emulation.
TIMEOUT_SECONDS = 240

reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def start_python(script, **environment):
    """Start `script` with the given variables set, or unset where they are None."""
    variables = {**os.environ, **environment}
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def report_of(process):
    """What the script passed to `report`. It must exit cleanly and print no complaint."""
    try:
        output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return json.loads(output)


def run_python(script, **environment):
    return report_of(start_python(script, **environment))

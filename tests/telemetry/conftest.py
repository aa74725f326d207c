import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import logging, sys
from gateway.config.model import Config, Log
from gateway.telemetry import logs, redact
from gateway.telemetry.records.audit import Audit
from gateway.telemetry.records.record import Record
log = logging.getLogger("gateway.test")
"""


@pytest.fixture
def program():
    """Starts Python code in a process of its own, since logging is set up for a whole process."""
    started = []

    def start(code, **options):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, encoding="utf-8", **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def logged(program):
    """The lines that a program leaves on standard error."""

    def run(code, **options):
        process = program(code, **options)
        output, errors = process.communicate()
        assert (process.returncode, output) == (0, ""), errors
        return errors.splitlines()

    return run

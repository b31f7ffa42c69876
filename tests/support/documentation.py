"""Find and run the Python, SQL and shell examples of a Markdown page."""

import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NamedTuple

EXECUTABLE_LANGUAGES = {"python", "sh", "sql"}
DEFAULT_SERVER_URL = "http://127.0.0.1:8000"
TIMEOUT_SECONDS = 300

# `ticketsearch serve` runs in the background on a free port until the script ends. An HTTP error fails curl.
SHELL_PRELUDE = r"""
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
ticketsearch() {
    [ "$1" = serve ] || { command ticketsearch "$@"; return; }
    : >server.log
    "$(type -P ticketsearch)" "$@" --port 0 >server.log 2>&1 &
    until server_url=$(grep -om1 'http://127\.0\.0\.1:[0-9]*' server.log); do
        kill -0 $! || { cat server.log >&2; return 1; }
        sleep 0.05
    done
    curl "$server_url/api/health" >/dev/null
}
"""


class Example(NamedTuple):
    language: str
    code: str


def read_examples(path):
    """Return every fenced block of the page at path, in order."""
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [Example(*block) for block in blocks]


@contextmanager
def start_command_server():
    """Yield a directory whose `ticketsearch` executable runs on tests/support/command_server.py."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        socket_path = directory / "socket"
        arguments = [str(Path(__file__).with_name("command_server.py")), str(socket_path)]
        executable = directory / "ticketsearch"
        executable.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", *arguments])} "$@"\n')
        executable.chmod(0o700)
        with subprocess.Popen([sys.executable, "-P", *arguments]) as process:
            try:
                while not socket_path.exists():
                    assert process.poll() is None, "the command server exited"
                    time.sleep(0.05)
                yield directory
            finally:
                process.terminate()


def run_example(example, namespace):
    """Run example in the current directory and environment, and return its standard output.

    Python runs in namespace, and SQL in psql on TICKETSEARCH_DATABASE_URL.
    """
    if example.language == "python":
        with redirect_stdout(io.StringIO()) as output:
            exec(example.code, namespace)
        return output.getvalue()
    if example.language == "sql":
        url = os.environ["TICKETSEARCH_DATABASE_URL"]
        return run_process(["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url], example.code)
    script = example.code
    if f"{DEFAULT_SERVER_URL}/api" in script:
        script = "ticketsearch serve\n" + script.replace(DEFAULT_SERVER_URL, "$server_url")
    return run_process(["bash", "-c", SHELL_PRELUDE + script])


def check_syntax(example):
    """Raise unless a Python or shell example parses."""
    if example.language == "python":
        compile(example.code, "example", "exec")
    else:
        assert example.language == "sh", "an SQL example must be run"
        run_process(["bash", "-n"], example.code)


def run_process(arguments, input=""):
    process = subprocess.run(
        arguments, input=input, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout

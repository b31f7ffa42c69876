"""A short run of the soak script."""

import json
import subprocess
import sys

from tests.support.samples import ROOT


def test_ten_faults_lose_no_write():
    command = [sys.executable, "-m", "tests.soak", "--faults", "10"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert report["problems"] == [] and report["kill postgresql"] == 2 and report["acknowledged writes"] > 20

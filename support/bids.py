"""Runs the official BIDS validator."""

import json
import subprocess
import sys
from pathlib import Path


def list_bids_errors(directory):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    result = subprocess.run([validator, directory, "--json"], capture_output=True, text=True)
    return [issue for issue in json.loads(result.stdout)["issues"]["issues"] if issue["severity"] == "error"]

"""Run a program with the code of an earlier commit, taken from the git history."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path


def run_at_release(commit, program, *arguments):
    """Return what the program prints. It gets the arguments as a pickle on stdin."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(
            ["git", "archive", commit, "skclue"], cwd=Path(__file__).parents[1]
        )
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        return subprocess.check_output(
            [sys.executable, "-c", program],
            input=pickle.dumps(arguments),
            env=os.environ | {"PYTHONPATH": folder},
            cwd=folder,
        )

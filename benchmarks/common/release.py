"""Run a program with the code of an earlier commit, taken from the git history."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path


def run_at_release(commit, program, *arguments):
    """Return what the program prints. It gets the arguments as a pickle on stdin.

    A commit of None stands for the working tree.
    """
    root = Path(__file__).parents[2]
    with tempfile.TemporaryDirectory() as folder:
        if commit is not None:
            archive = subprocess.check_output(
                ["git", "archive", commit, "skclue"], cwd=root
            )
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        return subprocess.check_output(
            [sys.executable, "-c", program],
            input=pickle.dumps(arguments),
            env=os.environ | {"PYTHONPATH": folder if commit else str(root)},
            cwd=folder,
        )

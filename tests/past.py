"""The earlier releases, taken from the git history, and programs that run against them."""

import subprocess
import sys

import pandas as pd
import pytest
from studies import ROOT, command

FIRST = "4169d6a"
SECOND = "1feaae0"
THIRD = "8dc38a0"


def unpack(commit, folder):
    """Puts a commit's files into a folder, and gives that."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"needs commit {commit} in the git history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def python(source, release, package, *arguments):
    """What a program prints, with the test helpers of `release` and the da4icl of the checkout `package`."""
    path = f"{package / 'src'}:{release / 'tests'}"
    # Collecting garbage while torch and Transformers are imported would cost seconds.
    source = f"import gc; gc.disable()\n{source}"
    return command(sys.executable, "-c", source, *arguments, env={"PYTHONPATH": path}).stdout


def assert_same_scores(ours, theirs):
    """Two tables of `predict` agree, but for the answers that today's leaves blank with a reason."""
    ours, theirs = (table.reset_index(drop=True) for table in (ours, theirs))
    theirs.loc[ours["warning"].str.contains("No answer"), ["predicted", "probability"]] = None
    pd.testing.assert_frame_equal(ours.drop(columns="warning"), theirs.drop(columns="warning"))

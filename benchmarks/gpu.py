"""Every GPU test, and then the benchmark on random weights in Llama-3.1-8B's shape. No Snakemake, and no download.

Without a CUDA GPU it runs the same code on the CPU, in a tiny shape. Further arguments go to speed.py.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
FULL_OPTIONS = ["--size", "full"]
TINY_OPTIONS = ["--layers", "4", "--size", "quick", "--batch-tokens", "4096"]


def succeeds(*arguments: str) -> bool:
    """Runs Python with these arguments, offline and on this clone's source."""
    python_path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": python_path, "HF_HUB_OFFLINE": "1"}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, check=False).returncode == 0


def main() -> None:
    started = time.monotonic()
    has_gpu = torch.cuda.is_available()
    model, options = ("random-8b", FULL_OPTIONS) if has_gpu else ("random-tiny", TINY_OPTIONS)
    print(f"{'A' if has_gpu else 'No'} CUDA GPU is usable here: the benchmark takes {model}.", flush=True)
    tests_pass = succeeds("-m", "pytest", "-q", "tests/gpu")
    # The benchmark runs after a failed test too, since a turn on a GPU is hard to come by.
    benchmark_passes = succeeds("benchmarks/speed.py", "--model", model, *options, *sys.argv[1:])
    all_pass = tests_pass and benchmark_passes
    print(f"{'Passed' if all_pass else 'Failed'} in {time.monotonic() - started:.0f} s.")
    sys.exit(0 if all_pass else 1)


if __name__ == "__main__":
    main()

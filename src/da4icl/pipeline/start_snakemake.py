"""`python -m snakemake` with a quicker start and end, for `da4icl run` on one machine."""

import gc
import os
import sys

from da4icl.pipeline import startup


def main() -> None:
    """Runs Snakemake with this process's arguments."""
    startup.collect_garbage_rarely()
    # Planning computes nothing, and numpy's idle threads spin. Snakemake sets this anew for each job.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from snakemake import cli

    sys.argv[0] = "snakemake"
    try:
        cli.main()
    finally:
        gc.freeze()  # so that Python does not search all objects for garbage as it ends


if __name__ == "__main__":
    main()

"""Where the workflow lies: a wheel carries it inside the package, and a clone has it at its top."""

from da4icl.hashing import PACKAGE

BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
SNAKEFILE = str(BUNDLED / "Snakefile")

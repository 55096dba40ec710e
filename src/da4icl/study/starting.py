"""The files that come with the package, and new study folders made from them."""

import shutil
from pathlib import Path
from typing import Literal

from da4icl.errors import StudyError
from da4icl.hashing import PACKAGE
from da4icl.settings import CONFIG

# A wheel carries the workflow inside the package; a clone has it at its top.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
IGNORE = "# These hold transcripts, or what is made from them.\n/artifacts/\n/results/\n/logs/\n/.snakemake/\n/data/\n"


def init_study(folder: Path, kind: Literal["study", "example", "paper"]) -> None:
    sources = {CONFIG.name: PACKAGE / "study" / "templates" / f"{kind}.yaml"}
    sources |= {"examples": BUNDLED / "examples"} if kind == "example" else {}
    if taken := [path for path in (folder / name for name in sources) if path.exists()]:
        raise StudyError(f"{taken[0]} exists, and nothing was changed. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        if source.is_dir():
            shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(source, folder / name)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(IGNORE, encoding="utf-8")

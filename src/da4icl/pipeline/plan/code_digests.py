"""Keeps the digests of the stages' code from one run to the next, since parsing it is most of what planning costs."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from da4icl.files import write_json
from da4icl.hashing import known_source_digests, package_checksum
from da4icl.pipeline.storage.artifacts import sealed

FILE = Path(".snakemake/da4icl-code.json")


def _record(package: str, digests: dict[str, str]) -> dict[str, object]:
    return sealed({"package": package, "python": sys.version, "digests": digests})


def recall(package: str) -> None:
    """Takes up the digests that were kept, if they are whole and for the package with this checksum."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        record = json.loads(FILE.read_bytes())
        if record == _record(package, record["digests"]):
            known_source_digests.update(record["digests"])


def keep(package: str) -> None:
    """Stores the digests that this process knows, unless the package has changed since it had this checksum."""
    if package_checksum() == package:
        with suppress(OSError):
            write_json(FILE, _record(package, known_source_digests))

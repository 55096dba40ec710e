"""The cells of a JSON Lines file, which has an object for each row."""

import json
from pathlib import Path
from typing import Any

from da4icl.corpus.formats.decoding import TABLE_BYTES, Size, read_text
from da4icl.corpus.tables.cells import IsHeader, Rows, as_text
from da4icl.findings import Findings, Unreadable


def _parse_object(line: str) -> dict[str, Any]:
    row = {**json.loads(line)}  # fails on anything but an object
    json.dumps(row, ensure_ascii=False).encode()  # fails on half of a character
    return row


def read_json_lines(path: Path, is_header: IsHeader, findings: Findings, encoding: str) -> Rows:
    """The rows, under a header of all the keys that any has."""
    objects: dict[int, dict[str, Any]] = {}  # by line
    problems = []
    for number, line in enumerate(read_text(path, TABLE_BYTES, encoding).split("\n"), 1):
        try:
            if line.strip():
                objects[number] = _parse_object(line)
        except (ValueError, TypeError, RecursionError):
            problems.append(f"{path}:{number}: not a JSON object, or a damaged one. Write one object a line.")
    if problems:
        raise Unreadable(*problems)
    names = list(dict.fromkeys(name for row in objects.values() for name in row))
    Size(path).add(len(names) * len(objects))
    rows = [(number, [as_text(row.get(name)) for name in names]) for number, row in objects.items()]
    return [(1, names), *rows]

"""Lines for the config that a message offers.

A corpus's own `columns` or `ignore_labels` replace the study's, and the study's concern every corpus. So a line that
is offered is whole, and goes into the entry of the one corpus that needs it.
"""

import json
import re
from collections.abc import Mapping, Sequence

from da4icl.settings import CorpusSettings, Label

Headers = Mapping[str, str | None]  # by meaning; None where only the user can tell


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def in_entry(corpus: CorpusSettings, line: str) -> str:
    """A line for the config, with its place."""
    return f"`{line}` in the entry of '{corpus.name}' under `corpora`"


def named_columns(corpus: CorpusSettings) -> dict[str, str]:
    """By meaning, the headers that the config names for a corpus, be it in its entry or for the whole study."""
    return {meaning: header for meaning, header in corpus.columns if header}


def columns_line(corpus: CorpusSettings, headers: Headers) -> str:
    """The line that gives a corpus these headers and no others, with its place."""
    entries = []
    for meaning, header in headers.items():
        key = meaning if re.fullmatch(r"\w+", meaning) else _quoted(meaning)
        entries.append(f"{key}: {_quoted(header) if header else '...'}")
    return in_entry(corpus, f"columns: {{{', '.join(entries)}}}")


def further_column_line(corpus: CorpusSettings, meaning: str) -> str:
    """The line that keeps a corpus's columns and leaves room for the header of one more, with its place."""
    return columns_line(corpus, {**named_columns(corpus), meaning: None})


def labels_line(labels: Sequence[Label], further_aliases: Sequence[str]) -> str:
    """The line that keeps the study's labels, and gives each one more alias."""
    entries = [
        f"{{name: {_quoted(label.name)}, text: {_quoted(label.text)}, "
        f"aliases: [{', '.join(map(_quoted, (*label.aliases, alias)))}]}}"
        for label, alias in zip(labels, further_aliases, strict=True)
    ]
    return f"`labels: [{', '.join(entries)}]`"


def ignoring_line(corpus: CorpusSettings, label: str) -> str:
    """The line that leaves this label out of a corpus, besides those that are left out already, with its place."""
    ignored = dict.fromkeys([*corpus.ignore_labels, label])
    return in_entry(corpus, f"ignore_labels: [{', '.join(map(_quoted, ignored))}]")

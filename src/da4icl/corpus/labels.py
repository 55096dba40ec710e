"""Decides each transcript's label from the sources that claim one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.hints import ignoring_line, in_entry, labels_line
from da4icl.corpus.record import Record
from da4icl.errors import some
from da4icl.findings import Findings
from da4icl.settings import CorpusSettings, Label, label_key

# How messages name each source of a label. The first that claims one must name a class.
SOURCES = {
    "label_file": "the label file",
    "column": "the label column",
    "folder": "the folder",
    "group": "the @ID group",
}


class _Dispute(NamedTuple):
    """The source that gave a label, and another source and what that says."""

    source: str
    label: str
    other_source: str
    other_value: str


def _sources(records: Sequence[Record], corpus: CorpusSettings, findings: Findings) -> Sequence[str]:
    if corpus.label_from == "auto":
        return list(SOURCES)
    if records and not any(corpus.label_from in record.claims for record in records):
        findings.error(
            f"{corpus.path}: label_from is {corpus.label_from}, which labels no transcript here. "
            f"Set {in_entry(corpus, 'label_from: auto')}."
        )
    return [corpus.label_from]


def _warn_of_unknown_folders(
    unlabelled: Sequence[Record], corpus: CorpusSettings, labels: Sequence[Label], findings: Findings
) -> None:
    """Where transcripts without a label part into folders, those were probably meant as their labels."""
    folders = sorted({Path(record.place).parent.parts for record in unlabelled})
    names = next((level for level in map(set, zip(*folders, strict=False)) if len(level) > 1), None)
    if names and labels:
        findings.warn(
            f"{corpus.name}: the folders {some(sorted(names), 8)} match no label. If they are classes, add them to the "
            f"`aliases` of {' or '.join(label.name for label in labels)}, or to `ignore_labels`."
        )


def _report_unknown(
    places_by_value: Mapping[str, list[str]],
    corpus: CorpusSettings,
    labels: Sequence[Label],
    any_is_known: bool,
    findings: Findings,
) -> None:
    for value, places in places_by_value.items():
        short = value if len(value) <= 40 else value[:37] + "..."
        sentences = [f"{some(dict.fromkeys(places), 3)}: unknown label '{short}', on {len(places)} of the transcripts."]
        if "/" in value and places[0].endswith(value):
            sentences.append("Nested folders must not name different labels.")
        sentences.append(
            f"Add it to the `aliases` of {' or '.join(label.name for label in labels)}, or to `labels` as a class of "
            "its own if the support corpus has it."
        )
        if label_key(value) in ("1", "0") and len(labels) == 2 and not any_is_known:
            first, second = labels
            sentences.append(f"If 1 is {first.name} and 0 is {second.name}, set {labels_line(labels, ('1', '0'))}.")
        if value == short:
            sentences.append(f"To leave them out, set {ignoring_line(corpus, value)}.")
        else:  # it may be a whole transcript, which a message should not repeat
            sentences.append("To leave them out, add it to `ignore_labels`.")
        if not any_is_known:
            sentences.append("For other classes than these, set `labels` and `prompt`.")
        findings.error(" ".join(sentences))


def _report_dispute(
    dispute: _Dispute, ids: Sequence[str], corpus: CorpusSettings, names_a_class: bool, findings: Findings
) -> None:
    """Refuses sources that name different classes, unless `label_from` decides.

    A value that is no class contradicts nothing: Pitt's @ID groups only subdivide its folder Dementia.
    """
    message = (
        f"{corpus.name}: {SOURCES[dispute.source]} says {dispute.label} but {SOURCES[dispute.other_source]} says "
        f"'{dispute.other_value}', for {len(ids)} of the transcripts: {some(ids)}."
    )
    if not names_a_class or corpus.label_from != "auto":
        findings.note(f"{message} The first was used.")
        return
    choices = [f"label_from: {source}" for source in (dispute.source, dispute.other_source) if source != "column"]
    lines = in_entry(corpus, "` or `".join(choices))
    findings.error(f"{message} Correct the one that is wrong, or choose the source with {lines}.")


def assign_labels(
    records: Sequence[Record], corpus: CorpusSettings, labels: Sequence[Label], findings: Findings, needed: bool = True
) -> list[Record]:
    """Sets each record's label, and returns those that `ignore_labels` leaves. Unless `needed`, one may be unknown."""
    names = {spelling: label.name for label in labels for spelling in label.spellings}
    spellings_to_ignore = set(map(label_key, corpus.ignore_labels))
    sources = _sources(records, corpus, findings)
    remaining = []
    unclaimed = []
    unknown_places: dict[str, list[str]] = defaultdict(list)  # by the value that is claimed
    ignored_ids: dict[str, list[str]] = defaultdict(list)  # likewise
    disputed_ids: dict[_Dispute, list[str]] = defaultdict(list)
    for record in records:
        source = next((source for source in sources if source in record.claims), None)
        if source is None:
            unclaimed.append(record)
            remaining.append(record)
            continue
        values = [record.claims[source].value for source in sources if source in record.claims]
        if ignored := [value for value in values if label_key(value) in spellings_to_ignore]:
            ignored_ids[ignored[0]].append(record.id)
            continue
        value, place = record.claims[source]
        remaining.append(record)
        record.label = names.get(label_key(value))
        if record.label is None:
            unknown_places[value].append(place)
            continue
        for other_source, claim in record.claims.items():
            if names.get(label_key(claim.value)) != record.label:
                disputed_ids[_Dispute(source, record.label, other_source, claim.value)].append(record.id)

    if needed:
        any_is_known = any(record.label is not None for record in remaining)
        _report_unknown(unknown_places, corpus, labels, any_is_known, findings)
    elif unknown_places:
        count = sum(map(len, unknown_places.values()))
        findings.note(f"{corpus.name}: {count} transcripts have a label that `labels` lacks. They stay in.")
    for value, ids in ignored_ids.items():
        message = f"{corpus.name}: {len(ids)} labelled '{value}', by ignore_labels: {some(ids)}."
        findings.exclude(message, f"labelled '{value}' (ignore_labels)", len(ids))
    for dispute, ids in disputed_ids.items():
        _report_dispute(dispute, ids, corpus, label_key(dispute.other_value) in names, findings)
    if needed:
        _warn_of_unknown_folders(unclaimed, corpus, labels, findings)
    return remaining

"""Decides each transcript's label from the sources that give one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from da4icl.corpus.headers import in_entry, quoted
from da4icl.corpus.record import Record
from da4icl.errors import some
from da4icl.findings import Findings
from da4icl.settings import CorpusSettings, Label, label_key

IGNORED = "labelled"  # begins the reason for leaving out a transcript whose label is ignored
# How messages name each source of a label. The first that gives one must name a class.
SOURCES = {
    "label_file": "the label file",
    "column": "the label column",
    "folder": "the folder",
    "group": "the @ID group",
}


def assign_labels(
    records: Sequence[Record], corpus: CorpusSettings, labels: Sequence[Label], findings: Findings, needed: bool = True
) -> list[Record]:
    """Sets each record's label, and returns those that `ignore_labels` leaves. Unless `needed`, one may be unknown."""
    names = {spelling: label.name for label in labels for spelling in label.spellings}
    spellings_to_ignore = set(map(label_key, corpus.ignore_labels))
    sources = list(SOURCES) if corpus.label_from == "auto" else [corpus.label_from]
    remaining = []
    unlabelled = []
    unknown_places: dict[str, list[str]] = defaultdict(list)  # by the value that is given
    ignored_ids: dict[str, list[str]] = defaultdict(list)  # likewise
    disputed_ids: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)  # by two sources and what each says
    for record in records:
        given = {source: record.given_labels[source] for source in sources if source in record.given_labels}
        if ignored := [value for value, _ in given.values() if label_key(value) in spellings_to_ignore]:
            ignored_ids[ignored[0]].append(record.id)
            continue
        remaining.append(record)
        if not given:
            unlabelled.append(record)
            continue
        source, (value, place) = next(iter(given.items()))
        record.label = names.get(label_key(value))
        if record.label is None:
            unknown_places[value].append(place)
            continue
        for other_source, (other_value, _) in record.given_labels.items():
            if names.get(label_key(other_value)) != record.label:
                disputed_ids[source, record.label, other_source, other_value].append(record.id)

    if records and len(unlabelled) == len(records) and corpus.label_from != "auto":
        findings.error(
            f"{corpus.path}: label_from is {corpus.label_from}, which labels no transcript here. "
            f"Set {in_entry(corpus, 'label_from: auto')}."
        )
    if needed:
        any_is_known = any(record.label is not None for record in remaining)
        _report_unknown(unknown_places, corpus, labels, any_is_known, findings)
    elif unknown_places:
        count = sum(map(len, unknown_places.values()))
        findings.note(f"{corpus.name}: {count} transcripts have a label that `labels` lacks. They stay in.")
    for value, ids in ignored_ids.items():
        message = f"{corpus.name}: {len(ids)} labelled '{value}', by ignore_labels: {some(ids)}."
        findings.exclude(message, f"{IGNORED} {value}", len(ids))
    for (source, label, other_source, other_value), ids in disputed_ids.items():
        message = (
            f"{corpus.name}: {SOURCES[source]} says {label} but {SOURCES[other_source]} says '{other_value}', for "
            f"{len(ids)} of the transcripts: {some(ids)}."
        )
        # A value that is no class contradicts nothing: Pitt's @ID groups only subdivide its folder Dementia.
        if label_key(other_value) in names and corpus.label_from == "auto":
            choices = "` or `".join(f"label_from: {name}" for name in (source, other_source) if name != "column")
            way_out = f"Correct the one that is wrong, or choose the source with {in_entry(corpus, choices)}."
            findings.error(f"{message} {way_out}")
        else:
            findings.note(f"{message} The first was used.")
    if needed and labels and (folders := set(class_folders(unlabelled))):
        findings.warn(
            f"{corpus.name}: the folders {some(sorted(folders), 8)} match no label. If they are classes, add them to "
            f"the `aliases` of {' or '.join(label.name for label in labels)}, or to `ignore_labels`."
        )
    return remaining


def class_folders(records: Sequence[Record]) -> Sequence[str]:
    """Each record's folder at the first level where their folders differ, if any. Those may be meant as labels."""
    levels = zip(*(Path(record.place).parent.parts for record in records), strict=False)
    return next((level for level in levels if len(set(level)) > 1), ())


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
            "its own if the training corpus has it."
        )
        if label_key(value) in ("1", "0") and len(labels) == 2 and not any_is_known:
            first, second = labels
            sentences.append(f"If 1 is {first.name} and 0 is {second.name}, set {_labels_line(labels, ('1', '0'))}.")
        if value == short:
            ignored = ", ".join(map(quoted, dict.fromkeys([*corpus.ignore_labels, value])))
            sentences.append(f"To leave them out, set {in_entry(corpus, f'ignore_labels: [{ignored}]')}.")
        else:  # it may be a whole transcript, which a message should not repeat
            sentences.append("To leave them out, add it to `ignore_labels`.")
        if not any_is_known:
            sentences.append("For other classes than these, set `labels` and `prompt`.")
        findings.error(" ".join(sentences))


def _labels_line(labels: Sequence[Label], further_aliases: Sequence[str]) -> str:
    """The line that keeps the study's labels, and gives each one more alias."""
    entries = [
        f"{{name: {quoted(label.name)}, text: {quoted(label.text)}, "
        f"aliases: [{', '.join(map(quoted, (*label.aliases, alias)))}]}}"
        for label, alias in zip(labels, further_aliases, strict=True)
    ]
    return f"`labels: [{', '.join(entries)}]`"

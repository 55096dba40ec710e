"""Whether the corpora have the target, the covariates and the comparators, and whether the folds are even."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from da4icl.config.study import Settings
from da4icl.corpus.headers import columns_line, further_column_line, named_columns
from da4icl.corpus.rows import Measurements
from da4icl.errors import some
from da4icl.findings import Findings, Severity
from da4icl.methods.task import Task
from da4icl.settings import CorpusSettings
from da4icl.settings.defaults import COVARIATES
from da4icl.settings.study import USUAL

Corpora = Mapping[str, Sequence[Measurements]]
# Folds are uneven when the largest is over twice the smallest, and has at least five transcripts more.
UNEVEN_RATIO = 2
UNEVEN_GAP = 5


def check_target(settings: Settings, corpora: Corpora, findings: Findings) -> None:
    """A number that is predicted must be a number, and must vary in the support set."""
    name = settings.quantity
    if not name or settings.support not in corpora:
        return
    for corpus, rows in corpora.items():
        entry = settings.corpus_named(corpus)
        values = _values(rows, name)
        if any(isinstance(value, str) for value in values):
            findings.error(
                f"{corpus}: target is {name}, and most of its values are not numbers. Choose a numeric column. For "
                f"classes, remove `target`, list them in `labels`, and set {_as_labels(entry, name)}."
            )
        elif corpus == settings.support and len(values) < 2:
            fault = "is the same for everyone" if values else "no transcript has"
            findings.error(
                f"{corpus}: target is {name}, which {fault}. "
                f"If your column has another name, give it with {further_column_line(entry, name)}."
            )


def _as_labels(corpus: CorpusSettings, target: str) -> str:
    """The line for the config that makes the target's column that of the labels."""
    named = named_columns(corpus)
    header = named.get(target, target)
    others = {meaning: other for meaning, other in named.items() if other != header}
    return columns_line(corpus, others | {"label": header})


def check_covariates(settings: Settings, corpora: Corpora, findings: Findings) -> None:
    """Each covariate should be there, and be coded alike, in every corpus."""
    names = [name for name in settings.covariate_names if name != settings.quantity]
    if settings.quantity in settings.covariate_names:
        findings.note(f"{settings.quantity} is the target, and so is left out of the covariates.")
    for corpus, rows in corpora.items():
        _check_gaps(corpus, rows, names, findings)
    for name in names:
        _check_coding(name, corpora, settings.support, findings)
        if name not in USUAL and corpora and not any(_values(rows, name) for rows in corpora.values()):
            line = further_column_line(settings.corpus_named(settings.support), name)
            findings.error(
                f"covariates: no transcript has {name}. Remove it; or if your column has another name, give it "
                f"with {line}."
            )

    support = corpora.get(settings.support, ())
    is_compared = any(COVARIATES in pair for pair in settings.comparisons)
    names_a_method = any(method.name == COVARIATES for method in settings.methods)
    has_covariates = any(_values(support, name) for name in names)
    if support and is_compared and not names_a_method and not has_covariates:
        findings.error(
            f"comparisons: {settings.support} has none of the covariates, so there is no such row. List the headers "
            "of its columns in `covariates`, or remove that pair."
        )


def check_comparators(settings: Settings, corpora: Corpora, findings: Findings) -> None:
    """A comparator that the config names must be there. One with a cut-off must be a number."""
    compared = {name for pair in settings.comparisons for name in pair} - {method.name for method in settings.methods}
    for name, cutoff in settings.cutoffs.items():
        values = {value for rows in corpora.values() for value in _values(rows, name)}
        if corpora and not values and (settings.comparators or name in compared):
            line = further_column_line(settings.corpus_named(settings.support), name)
            findings.error(
                f"{'comparators' if settings.comparators else 'comparisons'}: no transcript has {name}. Remove it; or "
                f"if your column has another name, give it with {line}."
            )
        if cutoff is not None and any(isinstance(value, str) for value in values):
            findings.error(
                f"comparators: most values of {name} are not numbers. Write `{name}: null`, with no cut-off."
            )
        _check_coding(name, corpora, settings.support, findings)


def _values(rows: Sequence[Measurements], name: str) -> set[float | str]:
    return {row[name] for row in rows if name in row}


def _check_gaps(corpus: str, rows: Sequence[Measurements], names: Sequence[str], findings: Findings) -> None:
    """Notes the covariates that a corpus lacks, in whole or in part."""
    gaps = []
    for name in names:
        missing = sum(name not in row for row in rows)
        if missing == len(rows):
            findings.note(f"{corpus}: no transcript has the covariate {name}, so it is left out there.")
        elif missing:
            gaps.append(f"{name} for {missing}")
    if gaps:
        findings.note(
            f"{corpus}: of {len(rows)} transcripts, covariates are missing: {some(gaps, 20)}. They take the "
            "training set's median or commonest value."
        )


def _check_coding(name: str, corpora: Corpora, support: str, findings: Findings) -> None:
    """A column is numbers everywhere, or words that the support set uses too."""
    values = {corpus: _values(rows, name) for corpus, rows in corpora.items()}
    kinds = {type(value) for of_corpus in values.values() for value in of_corpus}
    if len(kinds) > 1:
        findings.error(
            f"The column {name} holds numbers in one corpus and words in another. Code it alike, or remove it."
        )
    elif kinds == {str} and values.get(support):
        for corpus, words in values.items():
            if words and words.isdisjoint(values[support]):
                warning = (
                    f"{corpus}: {name} is coded otherwise than in {support}, so the covariates' row cannot "
                    "use it there. Code it alike."
                )
                findings.warn(warning, severity=Severity.UNKNOWN, public=warning)


def uneven_folds(name: str, folds: Sequence[Task], kind: str) -> Iterator[str]:
    """Warns of folds that differ much in size, and names the person who makes them so."""
    sizes = sorted((len(fold.queries) for fold in folds), reverse=True)
    if not sizes or sizes[0] <= UNEVEN_RATIO * sizes[-1] or sizes[0] - sizes[-1] < UNEVEN_GAP:
        return
    warning = (
        f"{name}: the {kind} are uneven, with {some(sizes, 20)} transcripts. The largest is scored from a small "
        "training set, and weighs the most."
    )
    ids_by_person = defaultdict(list)
    for fold in folds:
        for transcript in fold.queries:
            ids_by_person[transcript.group].append(transcript.id)
    most = max(ids_by_person.values(), key=len)
    if len(most) > sum(sizes) / len(sizes):
        warning += f" One person has {len(most)} ({some(most, 3)}): check the `participant` column, or keep fewer."
    yield warning

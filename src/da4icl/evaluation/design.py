"""What is fixed before there is any result: which methods are compared, and the outer folds.

Planning imports this module, so it does without pandas.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from da4icl.config.study import Settings
from da4icl.corpus.table import read_table
from da4icl.errors import StudyError, some
from da4icl.findings import Unreadable
from da4icl.hashing import uniform
from da4icl.measures.word_lists import Vocabulary
from da4icl.methods.baselines import Baseline
from da4icl.methods.exported import Exported
from da4icl.methods.task import fold_numbers
from da4icl.retrieval import Transcript
from da4icl.settings import label_key
from da4icl.settings.types import MEAN, Strict


class Analysis(Strict):
    """The names of a study's methods and covariates, and which methods are compared with which."""

    methods: tuple[str, ...]
    baselines: tuple[str, ...] = ()  # those of the methods that do not read the words
    exported: tuple[str, ...] = ()  # those that are fixed, and so not cross-validated
    primary_method: str
    reference: str
    comparisons: tuple[tuple[str, str], ...] = ()
    covariates: tuple[str, ...] = ()
    cutoffs: Mapping[str, float | None] = {}  # by comparator
    prevalence: tuple[float, ...] = ()
    vocabulary: Vocabulary = Vocabulary()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The analysis that a study's settings ask for. What is predicted is no covariate."""
        methods = tuple(method.name for method in settings.methods)
        return cls(
            methods=methods,
            baselines=tuple(method.name for method in settings.methods if isinstance(method, Baseline)),
            exported=tuple(method.name for method in settings.methods if isinstance(method, Exported)),
            primary_method=settings.primary_method,
            reference=settings.reference_method,
            comparisons=settings.comparisons,
            covariates=tuple(name for name in settings.covariate_names if name != settings.prediction_target.column),
            cutoffs={name: cutoff for name, cutoff in settings.cutoffs.items() if name not in methods},
            prevalence=settings.prevalence,
            vocabulary=settings.vocabulary,
        )

    @property
    def contenders(self) -> list[str]:
        """The names of the methods that read the words."""
        return [name for name in self.methods if name not in self.baselines]

    @property
    def against_reference(self) -> list[tuple[str, str]]:
        """Each other contender, paired with the reference method."""
        return [(name, self.reference) for name in self.contenders if name != self.reference]

    @property
    def primary(self) -> list[tuple[str, str]]:
        """The pairs that the user named, or else each contender with the reference method."""
        return list(self.comparisons) or self.against_reference

    @property
    def against_comparators(self) -> list[tuple[str, str]]:
        """The primary method with each comparator, and with guessing the mean, unless the user named that pair."""
        named = list(map(set, self.primary))
        pairs = [(self.primary_method, name) for name in (*self.cutoffs, MEAN) if name not in self.methods]
        return [pair for pair in pairs if set(pair) not in named]


class Splitting(NamedTuple):
    """How many folds there are, and the user's table of them, if they are not to be drawn."""

    folds: int
    fold_file: str | None
    repeat: int | None = None  # the seed that draws them; folds that serve every seed are seed 0's


def _read_fold_file(path: Path, ids: set[str]) -> tuple[dict[str, str], list[str]]:
    """The name of each id's fold, and what is wrong with the table's rows."""
    table = read_table(path, {"id": ("id",), "fold": ("fold",)})
    if "fold" not in table.meanings:
        raise Unreadable(f"{path}: no column 'fold'. Give it the columns `id` and `fold`.")
    problems = [str(message) for message in table.bad_rows]
    fold_of: dict[str, str] = {}
    for row in table.rows:
        if row.id not in ids:
            row = row.as_exported()
        if row.id in fold_of:
            problems.append(f"{row.place}: duplicate id '{row.id}'. Remove one row.")
        fold_of[row.id] = label_key(row.get("fold"))
    return fold_of, problems


def _split_groups(transcripts: Sequence[Transcript], fold_of: Mapping[str, str]) -> list[list[str]]:
    """The ids of each person, or set of near-copies, that lies in more than one fold."""
    groups = defaultdict(list)
    for transcript in transcripts:
        groups[transcript.group].append(transcript.id)
    return [ids for ids in groups.values() if len({fold_of[id_] for id_ in ids}) > 1]


def _folds_from_file(transcripts: Sequence[Transcript], folds: int, path: Path) -> dict[str, int]:
    fold_of, problems = _read_fold_file(path, {transcript.id for transcript in transcripts})
    placed = [transcript for transcript in transcripts if fold_of.get(transcript.id)]
    missing = [transcript.id for transcript in transcripts if transcript.is_known and not fold_of.get(transcript.id)]
    if missing:
        problems.append(f"{path}: no fold for {some(missing)}. Add them, or remove fold_file.")
    names = sorted({fold_of[transcript.id] for transcript in placed}, key=lambda name: (len(name), name))
    if len(names) != folds:
        problems.append(f"{path}: it has {len(names)} folds, and `folds` is {folds}. Make them agree.")
    for ids in _split_groups(placed, fold_of):
        problems.append(
            f"{path}: {some(ids)} are one person's or near-copies, and lie in different folds. Put them in one."
        )
    if problems:
        raise Unreadable(*problems)
    return {transcript.id: names.index(fold_of[transcript.id]) for transcript in placed}


def _draw_folds(transcripts: Sequence[Transcript], labels: Sequence[str], folds: int, seed: int) -> dict[str, int]:
    labelled = [transcript for transcript in transcripts if transcript.is_known]
    try:
        numbers = fold_numbers(labelled, labels, folds, seed)
    except StudyError as error:
        raise Unreadable(f"folds: {error} Use fewer folds, or check where labels come from.") from None
    return {transcript.id: number for transcript, number in zip(labelled, numbers, strict=True)}


def assign_folds(transcripts: Sequence[Transcript], labels: Sequence[str], splitting: Splitting) -> dict[str, int]:
    """The number of each transcript's fold, by id.

    A transcript without a label goes with its group, so that it too is scored by a model that has not seen that person.
    """
    seed = splitting.repeat or 0
    if splitting.fold_file:
        numbers = _folds_from_file(transcripts, splitting.folds, Path(splitting.fold_file).expanduser())
    else:
        numbers = _draw_folds(transcripts, labels, splitting.folds, seed)
    of_group = {transcript.group: numbers[transcript.id] for transcript in transcripts if transcript.id in numbers}
    for transcript in transcripts:
        if transcript.group not in of_group:
            of_group[transcript.group] = int(uniform(seed, "fold", transcript.group) * splitting.folds)
    return {transcript.id: of_group[transcript.group] for transcript in transcripts}

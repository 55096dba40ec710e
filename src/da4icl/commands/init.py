"""`da4icl init`: new study folders and their configs."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import yaml

from da4icl.checks.exports import SHAPE_THE_TEXT
from da4icl.commands.cohort import CohortGuess, as_label, guess_cohort
from da4icl.commands.dataset import guess_dataset
from da4icl.commands.run import BUNDLED
from da4icl.config.loading import CONFIG, FOUND
from da4icl.errors import StudyError
from da4icl.fitting.export import Export
from da4icl.hashing import PACKAGE
from da4icl.settings import ANY_TASK, AudioSettings, Label, fill

LARGE = 2000  # texts in a data set
# The mark lets a later `title` in the file replace this one.
TITLE = f"null  {FOUND}. Replace null with a title: who took part, the task and the language."

IGNORE = """# These hold transcripts, or what is made from them.
/artifacts/
/results/
/transcribed/
/.results-*/
/logs/
/.snakemake/
/data/
"""
SNAKEFILE = '''# Runs this study with `snakemake --cores 1 --resources gpu=1`. A target goes before those options.
import da4icl


include: da4icl.SNAKEFILE


rule study:
    """The study's results. Add the outputs of your own rules here."""
    default_target: True
    input:
        rules.all.input,
'''

Kind = Literal["study", "example", "paper", "cohort", "dataset"]


def _yaml(value: object) -> str:
    """A value as YAML on one line."""
    in_a_list = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=2**20)
    return in_a_list.strip()[1:-1]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (keeps links)


def _path_in_config(path: Path, folder: Path) -> str:
    """A path as the config has it. One in the study's folder is relative, so that it can move with the study."""
    return _yaml(str(path.relative_to(folder) if path.is_relative_to(folder) else path))


def _audio_lines(audio: dict[str, str], folder: Path) -> Iterator[str]:
    yield "audio:  # Recordings are transcribed on this machine. A transcript beside one is used in its place."
    yield f"  model: {AudioSettings().model}  {FOUND}"
    yield f"  language: {audio['language']}  {FOUND}. Such as en, es, pt or zh; auto detects it for each recording."
    if "segments" in audio:
        yield f"  segments: {_path_in_config(Path(audio['segments']), folder)}  {FOUND}. Who speaks when."
    else:
        yield "  # channel: left  # or `segments: FOLDER`, to keep the examiner out of the text"
        yield "# one_speaker: true  # in place of those, if every word in the recordings is the participant's"


def _label_lines(labels: dict[Label, int], noun: str = "transcripts") -> Iterator[str]:
    if not labels:
        yield "# No classes were found, so the labels are AD and HC. For others, set `labels`."
        return
    positive = " The first class is the positive one." if len(labels) == 2 else ""
    yield f"labels:  {FOUND}. `text` is the class's name in the prompt.{positive}"
    for label, count in labels.items():
        entry: dict[str, object] = {"name": label.name, "text": label.text}
        if label.aliases:
            entry["aliases"] = list(label.aliases)
        yield f"  - {_yaml(entry)}  # {count} {noun}"
    if len(labels) > 2:
        yield f"# ignore_labels: {_yaml([list(labels)[1].name])}  # would leave that class out"


def _questions(guess: CohortGuess) -> Iterator[str]:
    """What could not be guessed, since several columns are likely."""
    for meaning, headers in guess.undecided.items():
        yield f"The {meaning} could be in any of {', '.join(headers)}. Name the right one as `{meaning}` in `columns`."


def _guessed_lines(guess: CohortGuess, folder: Path) -> Iterator[str]:
    """The config's lines for all that was guessed."""
    if guess.audio:
        yield from _audio_lines(guess.audio, folder)
    if guess.columns:
        yield f"columns: {_yaml(guess.columns)}  {FOUND}"
    yield from (f"# {question}" for question in _questions(guess))
    yield from _label_lines(guess.labels)
    if covariates := [name for name in guess.measured if name != "mmse"]:
        yield f"covariates: {_yaml(covariates)}  {FOUND}. The report says if they alone do as well as the text."
    if "mmse" in guess.measured and len(guess.labels) == 2:
        yield "# comparators: {mmse: 24}  # remove the first # to use MMSE < 24, instead of a fitted cut-off"


def _summary(guess: CohortGuess) -> Iterator[str]:
    """What the user is told of the guesses."""
    classes = ", ".join(f"{count} {label.name}" for label, count in guess.labels.items() if count) or "no classes"
    measured = f"; and {', '.join(guess.measured)}" if guess.measured else ""
    yield f"Found {classes}{measured}. See config.yaml."
    if guess.unlabelled:
        yield f"{guess.unlabelled} more transcripts have no label. They will be scored, and left out of the results."
    if guess.mixed_folders:
        folders = ", ".join(f"{name} ({count})" for name, count in guess.mixed_folders.items())
        yield f"This pools the folders {folders}. If those are different tasks or sites, give --cohort only one."
    yield from guess.remarks
    yield from _questions(guess)
    if guess.audio:
        yield "It has recordings, which a run transcribes. Check `audio.language`."
        if "segments" not in guess.audio:
            yield "Say which speech is the participant's, with `audio.channel`, `audio.segments` or `one_speaker`."
    if guess.problems:
        yield "Some of it could not be read: `da4icl check` says what."


def _fit_to_export(guess: CohortGuess, export: Export) -> Iterator[str]:
    """Gives the guess the export's classes, and yields the config's further lines that the export asks for."""
    if export.setup.quantity:
        yield f"target: {_yaml(export.setup.quantity)}"
    else:
        found = dict(guess.labels)
        guess.labels = {}
        for theirs in export.setup.labels:
            matches = [ours for ours in found if ours.spellings & theirs.spellings]
            spellings = [spelling for ours in matches for spelling in (ours.name, *ours.aliases)]
            guess.labels[as_label(theirs, [theirs.name, *spellings])] = sum(found.pop(ours) for ours in matches)
        if found and all(guess.labels.values()):
            others = [spelling for label in found for spelling in (label.name, *label.aliases)]
            yield f"ignore_labels: {_yaml(others)}  {FOUND}. The export does not know these classes."
            guess.remarks += [
                f"Left out {count} {label.name}, which the export does not know." for label, count in found.items()
            ]
        elif found:
            names = ", ".join(label.name for label in found)
            guess.remarks.append(
                f"The export does not know the labels {names}. In config.yaml, add each to the `aliases` of the class "
                "that it means, or else to `ignore_labels`."
            )
    reading = export.facts.reading.model_dump(mode="json", include=set(SHAPE_THE_TEXT), exclude_defaults=True)
    yield from (f"{key}: {_yaml(value)}  {FOUND}, in the export" for key, value in reading.items())


def _cohort_config(
    template: str, folder: Path, cohort: Path, label_file: Path | None, source: Path | None
) -> tuple[str, list[str]]:
    """A cohort's config, and lines that tell the user of it. `source` is an export to validate. Paths are absolute."""
    if not cohort.exists():
        raise StudyError(f"{cohort}: no such file or folder. Give --cohort your table, or your folder of transcripts.")
    if label_file and not label_file.is_file():
        raise StudyError(f"{label_file}: no such file. Give --label-file a table with a row for each transcript.")
    if folder.is_relative_to(cohort):
        raise StudyError(f"{folder} lies in the cohort, so its files would be read as transcripts. Put it elsewhere.")
    guess = guess_cohort(cohort, label_file)
    corpus = f"path: {_path_in_config(cohort, folder)}"
    if guess.label_file:
        corpus += f"\n    label_file: {_path_in_config(guess.label_file, folder)}"
    system = f"{FOUND}\n    {ANY_TASK}"  # the mark lets a later `system` in the file replace it
    further: list[str] = []
    if source:
        further += _fit_to_export(guess, Export.read(source))
    elif "mmse" in guess.measured:
        further.append("# target: mmse  # would estimate the MMSE in place of the label")
    found = "\n".join([*_guessed_lines(guess, folder), *further])
    folds = max(2, min([5, *filter(None, guess.labels.values())]))  # for a validation's baselines
    export = _path_in_config(source, folder) if source else ""
    config = fill(template, title=TITLE, cohort=corpus, found=found, system=system, export=export, folds=str(folds))
    return config, list(_summary(guess))


def _dataset_config(template: str, folder: Path, train: Path, test: Path | None) -> tuple[str, list[str]]:
    """A data set's config, and lines that tell the user of it. The paths are absolute."""
    guess = guess_dataset(train, test)
    found = ["corpora:", f"  - {{name: train, path: {_path_in_config(train, folder)}}}"]
    if test:
        found += [f"  - {{name: test, path: {_path_in_config(test, folder)}}}", "support: train"]
    else:
        found.append("folds: 5  # each fifth of the texts is scored by methods that learned from the others")
    if guess.columns:
        found.append(f"columns: {_yaml(guess.columns)}  {FOUND}")
    found += _label_lines(guess.labels, "texts")

    first, *_ = guess.labels
    positive = f" The positive class is {first.name}." if len(guess.labels) == 2 else ""
    lines = [
        f"Found {', '.join(f'{count:,} labelled {label.name}' for label, count in guess.labels.items())}.{positive}"
    ]
    if not any(letter.isalpha() for label in guess.labels for letter in label.text):
        lines.append(
            "The classes are only numbers. In config.yaml, give each a word as its `text`, which the model sees."
        )
    if sum(guess.labels.values()) > LARGE:
        lines.append("DA4ICL runs a prompt for every training text, and the paper has 108. Start with a sample.")
    return fill(template, title=TITLE, found="\n".join(found)), lines


def init_study(
    folder: Path, kind: Kind, data: Path | None = None, further: Path | None = None, source: Path | None = None
) -> list[str]:
    """Makes a study's folder and its config. Returns lines that tell the user what was found in the data.

    `data` is a cohort or a data set, and `further` its label file or its test set. `source` is an export to validate.
    """
    folder = folder.expanduser()
    template = "validation" if source else kind
    config = (PACKAGE / "commands" / "templates" / f"{template}.yaml").read_text(encoding="utf-8")
    lines: list[str] = []
    if data:
        paths = _absolute(folder), _absolute(data), further and _absolute(further)
        if kind == "cohort":
            config, lines = _cohort_config(config, *paths, source and _absolute(source))
        else:
            config, lines = _dataset_config(config, *paths)
    else:
        config = fill(config, title=TITLE)
    for name in (CONFIG.name, "examples") if kind == "example" else (CONFIG.name,):
        if (folder / name).exists():
            raise StudyError(f"{folder / name} exists, and nothing was changed. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CONFIG).write_text(config, encoding="utf-8")
    if kind == "example":
        shutil.copytree(BUNDLED / "examples", folder / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {".gitignore": IGNORE, "Snakefile": SNAKEFILE}.items():
        if not (folder / name).exists():
            (folder / name).write_text(text, encoding="utf-8")
    return lines

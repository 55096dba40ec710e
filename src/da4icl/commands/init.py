"""The files that come with the package, and new study folders made from them."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import yaml

from da4icl.commands.run import BUNDLED
from da4icl.config.loading import CONFIG
from da4icl.config.yaml_file import FOUND
from da4icl.errors import StudyError
from da4icl.hashing import PACKAGE
from da4icl.settings import ANY_TASK, AudioSettings, Label, fill

if TYPE_CHECKING:
    from da4icl.commands.cohort_guess import CohortGuess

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

Kind = Literal["study", "example", "paper", "cohort"]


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
    yield f"  language: {audio['language']}  {FOUND}. Such as en, es, pt or zh; auto tells it for each recording."
    if "segments" in audio:
        yield f"  segments: {_path_in_config(Path(audio['segments']), folder)}  {FOUND}. Who speaks when."
    else:
        yield "  # channel: left  # or `segments: FOLDER`, to keep the examiner out of the text"
        yield "# one_speaker: true  # in place of those, if every word in the recordings is the participant's"


def _label_lines(labels: dict[Label, int]) -> Iterator[str]:
    if not labels:
        yield "# No classes were found, so the labels are AD and HC. For others, set `labels`."
        return
    positive = " The first is the positive class." if len(labels) == 2 else ""
    yield f"labels:  {FOUND}. The model sees `text`.{positive}"
    for label, count in labels.items():
        entry: dict[str, object] = {"name": label.name, "text": label.text}
        if label.aliases:
            entry["aliases"] = list(label.aliases)
        yield f"  - {_yaml(entry)}  # {count} transcripts"
    if len(labels) > 2:
        yield f"# ignore_labels: {_yaml([list(labels)[1].name])}  # would leave that class out"


def _questions(guess: "CohortGuess") -> Iterator[str]:
    """What could not be guessed, since several columns are likely."""
    for meaning, headers in guess.undecided.items():
        yield f"The {meaning} could be in any of {', '.join(headers)}. Name the right one as `{meaning}` in `columns`."


def _guessed_lines(guess: "CohortGuess", folder: Path) -> Iterator[str]:
    """The config's lines for all that was guessed."""
    if guess.audio:
        yield from _audio_lines(guess.audio, folder)
    if guess.columns:
        yield f"columns: {_yaml(guess.columns)}  {FOUND}"
    yield from (f"# {question}" for question in _questions(guess))
    yield from _label_lines(guess.labels)
    if covariates := [name for name in guess.measured if name != "mmse"]:
        yield f"covariates: {_yaml(covariates)}  {FOUND}. The report says if they alone do as well as the text."
    if "mmse" in guess.measured:
        yield "# target: mmse  # would estimate the MMSE in place of the label"


def _summary(guess: "CohortGuess") -> Iterator[str]:
    """What the user is told of the guesses."""
    classes = ", ".join(f"{count} {label.name}" for label, count in guess.labels.items()) or "no classes"
    measured = f"; and {', '.join(guess.measured)}" if guess.measured else ""
    yield f"Found {classes}{measured}. See config.yaml."
    yield from _questions(guess)
    if guess.audio:
        yield "It has recordings, which a run transcribes. Check `audio.language`."
        if "segments" not in guess.audio:
            yield "Say which speech is the participant's, with `audio.channel`, `audio.segments` or `one_speaker`."
    if guess.problems:
        yield "Some of it could not be read: `da4icl check` says what."


def _cohort_config(template: str, folder: Path, cohort: Path, label_file: Path | None) -> tuple[str, list[str]]:
    """A cohort's config, and lines that tell the user of it. The paths are absolute."""
    from da4icl.commands.cohort_guess import guess_cohort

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
    config = fill(template, cohort=corpus, found="\n".join(_guessed_lines(guess, folder)), system=system)
    return config, list(_summary(guess))


def init_study(folder: Path, kind: Kind, cohort: Path | None = None, label_file: Path | None = None) -> list[str]:
    """Makes a study's folder and its config. Returns lines that tell the user what was found in a cohort."""
    folder = folder.expanduser()
    config = (PACKAGE / "commands" / "templates" / f"{kind}.yaml").read_text(encoding="utf-8")
    lines: list[str] = []
    if cohort:
        label_file = _absolute(label_file) if label_file else None
        config, lines = _cohort_config(config, _absolute(folder), _absolute(cohort), label_file)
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

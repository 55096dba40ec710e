"""The files that come with the package, and new study folders made from them."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import yaml

from da4icl.config.loading import CONFIG, FOUND
from da4icl.errors import StudyError
from da4icl.hashing import PACKAGE
from da4icl.settings import AudioSettings, fill

if TYPE_CHECKING:
    from da4icl.commands.cohort_guess import Found

# A wheel carries the workflow inside the package; a clone has it at its top.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
SNAKEFILE = str(BUNDLED / "Snakefile")
IGNORE = """# These hold transcripts, or what is made from them.
/artifacts/
/results/
/transcribed/
/.results-*/
/logs/
/.snakemake/
/data/
"""


Kind = Literal["study", "example", "paper", "cohort"]
OTHER_TASK = "You will read a text. Decide whether it is {labels}. Begin your answer with exactly {labels}."


def _yaml(value: object) -> str:
    """On one line."""
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=2**20).strip()[
        1:-1
    ]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (keeps links)


def _shown(path: Path, folder: Path) -> str:
    """A path in the study is relative, so that it can move with the study."""
    return _yaml(str(path.relative_to(folder) if path.is_relative_to(folder) else path))


def _audio_found(audio: dict[str, str], folder: Path) -> Iterator[str]:
    yield "audio:  # Recordings are transcribed on this machine. A transcript beside one is used in its place."
    yield f"  model: {AudioSettings().model}  {FOUND}"
    yield f"  language: {audio['language']}  {FOUND}. Such as en, es, pt or zh; auto tells it for each recording."
    if "segments" in audio:
        yield f"  segments: {_shown(Path(audio['segments']), folder)}  {FOUND}. Who speaks when."
    else:
        yield "  # channel: left  # or `segments: FOLDER`, to keep the examiner out of the text"


def _settings_found(found: "Found", folder: Path) -> Iterator[str]:
    yield from _audio_found(found.audio, folder) if found.audio else ()
    if found.columns:
        yield f"columns: {_yaml(found.columns)}  {FOUND}"
    if found.labels:
        yield f"labels:  {FOUND}. The model sees `text`." + " The first is the positive class." * (
            len(found.labels) == 2
        )
    else:
        yield "# No classes were found, so the labels are AD and HC. For others, set `labels` and `prompt`."
    for label, count in found.labels.items():
        entry = {"name": label.name, "text": label.text} | ({"aliases": list(label.aliases)} if label.aliases else {})
        yield f"  - {_yaml(entry)}  # {count} transcripts"
    if len(found.labels) > 2:
        yield f"# ignore_labels: {_yaml([list(found.labels)[1].name])}  # would leave that class out"
    if covariates := [name for name in found.measured if name != "mmse"]:
        yield f"covariates: {_yaml(covariates)}  {FOUND}. The report says if they alone do as well as the text."
    if "mmse" in found.measured:
        yield "# target: mmse  # would estimate the MMSE in place of the label"


def _cohort_config(template: str, folder: Path, cohort: Path, label_file: Path | None) -> tuple[str, list[str]]:
    """The config, and what to tell of it."""
    from da4icl.commands.cohort_guess import scout

    folder, cohort, label_file = _absolute(folder), _absolute(cohort), label_file and _absolute(label_file)
    if not cohort.exists():
        raise StudyError(f"{cohort}: no such file or folder. Give --cohort your table, or your folder of transcripts.")
    if label_file and not label_file.is_file():
        raise StudyError(f"{label_file}: no such file. Give --label-file a table with a row for each transcript.")
    if folder.is_relative_to(cohort):
        raise StudyError(f"{folder} lies in the cohort, so its files would be read as transcripts. Put it elsewhere.")
    found = scout(cohort, label_file)
    paths = {key: path for key, path in {"path": cohort, "label_file": found.label_file}.items() if path}
    lines = [f"{key}: {_shown(path, folder)}" for key, path in paths.items()]
    system = f"\n  system: {_yaml(OTHER_TASK)}  {FOUND}. Say what your task is." * (not found.is_about_dementia)
    config = fill(template, cohort="\n    ".join(lines), found="\n".join(_settings_found(found, folder)), system=system)
    classes = ", ".join(f"{count} {label.name}" for label, count in found.labels.items()) or "no classes"
    told = [f"Found {classes}" + f"; and {', '.join(found.measured)}" * bool(found.measured) + ". See config.yaml."]
    told += ["It has recordings, which a run transcribes. Check `audio.language`."] * bool(found.audio)
    return config, told + ["Some of it could not be read: `da4icl check` says what."] * bool(found.problems)


def init_study(folder: Path, kind: Kind, cohort: Path | None = None, label_file: Path | None = None) -> list[str]:
    """Gives lines for the user, on what it found."""
    folder = folder.expanduser()
    config, told = (PACKAGE / "commands" / "templates" / f"{kind}.yaml").read_text(encoding="utf-8"), list[str]()
    if cohort:
        config, told = _cohort_config(config, folder, cohort, label_file)
    names = [CONFIG.name, *["examples"] * (kind == "example")]
    if taken := [path for path in (folder / name for name in names) if path.exists()]:
        raise StudyError(f"{taken[0]} exists, and nothing was changed. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CONFIG).write_text(config, encoding="utf-8")
    if kind == "example":
        shutil.copytree(BUNDLED / "examples", folder / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(IGNORE, encoding="utf-8")
    return told

"""`da4icl clean --participant`: deletes all that a study holds of a person who has withdrawn.

Their transcript was a demo or training data for everyone else, and the cache is keyed by hashes. No stored result can
be shown to be free of them, so all results go.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.audio import corrections
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.record import id_key
from da4icl.errors import StudyError, some
from da4icl.study import results_folder
from da4icl.study.artifacts import ARTIFACTS, HISTORY
from da4icl.study.run_state import FOLDERS, RESULTS, TURN, alone, ensure_idle

# These hold nothing of anyone's. The environments take long to install.
KEPT_NAMES = (".gitignore", "conda", "conda-archive", "singularity", TURN.name)


def _transcripts_of(participant: str, corpus: str | None) -> pd.DataFrame:
    """`corpus, id, participant` for each of the person's transcripts that any run has read."""
    tables = [pd.DataFrame(columns=["corpus", "id", "participant"])]
    for file in (
        *ARTIFACTS.glob("preprocess/*/transcripts.parquet"),
        *HISTORY.glob("*/people.parquet"),
        *RESULTS.glob("transcripts.parquet"),
    ):
        with suppress(ValueError):  # a damaged one is deleted with the rest
            tables.append(pd.read_parquet(file, columns=list(tables[0])))
    rows = pd.concat(tables).drop_duplicates()
    if corpus:
        rows = rows[rows["corpus"] == corpus]
    named = rows[(rows["id"] == participant) | (rows["participant"] == participant)]
    if named.empty:
        raise StudyError(
            f"No stored run has a participant or transcript '{participant}', so nothing was deleted. Either they are "
            "already removed, or the id is misspelled. If every run failed or left them out, delete artifacts/, logs/, "
            "results/ and .snakemake/."
        )
    return rows.merge(named[["corpus", "participant"]].drop_duplicates()).drop_duplicates(["corpus", "id"])


def _check_gone_from_input(settings: Settings, theirs: pd.DataFrame, corpus: str | None) -> None:
    """Refuses while the next run would read any of their transcripts again."""
    ids = set(theirs["id"])
    people = set(map(id_key, theirs["participant"]))  # a study takes 007 and 7 for one participant
    for entry in settings.corpora:
        if corpus not in (None, entry.name):
            continue
        records, findings = read_corpus(entry, settings.labels, not settings.quantity)
        left = [record for record in records if record.id in ids or id_key(record.participant or "") in people]
        if left:
            other = (
                " If that is someone else, name the right corpus with --corpus." if len(settings.corpora) > 1 else ""
            )
            raise StudyError(
                f"The corpus '{entry.name}' still has {some(f'{record.id} ({record.place})' for record in left)}, so "
                f"nothing was deleted. Remove the participant's rows and files from your data first.{other}"
            )
        findings.stop_on_errors()


def _delete(paths: Iterable[Path]) -> None:
    # The history says who is who. It goes last, so that the command can be repeated after an interruption.
    for path in sorted(paths, key=lambda path: path == HISTORY):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def remove_participant(settings: Settings, participant: str, corpus: str | None, delete: bool) -> None:
    """Says what runs have made from the participant's data, and with `delete` deletes it."""
    theirs = _transcripts_of(participant, corpus)
    _check_gone_from_input(settings, theirs, corpus)
    ids = {str(name): set(rows["id"]) for name, rows in theirs.groupby("corpus")}

    paths, kept = results_folder.files_by_author()
    paths += [path for folder in FOLDERS for path in sorted(folder.glob("*")) if path.name not in KEPT_NAMES]
    places = [f"{folder}/" for folder in (RESULTS, *FOLDERS)]
    for name in ids:
        texts, backups = corrections.files_of(name, ids[name])
        paths += texts
        places += map(str, texts)
        kept += backups
    inputs = [Path(name).expanduser().resolve() for name in results_folder.input_names(settings)]
    kept += [path for path in paths if path.is_symlink() or any(file.is_relative_to(path.resolve()) for file in inputs)]

    print(f"The participant's transcripts are {', '.join(theirs['id'])}.")
    what = f"the results, the cache and the history, in {', '.join(places)}"
    if delete:
        with alone():
            ensure_idle()
            for name in ids:
                corrections.forget(name, ids[name])
            _delete(path for path in paths if path not in kept)
        print(f"Deleted {what}. `da4icl run` computes the results again without the participant.")
    else:
        print(f"Nothing was deleted. --yes deletes {what}.")
    if kept:
        print("These files or links are your own, so they are kept. Check them yourself:", *kept, sep="\n  ")
    print("Exports, pickled estimators and copies outside the study are not changed.")

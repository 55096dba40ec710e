"""Reads one corpus, whatever its layout, and notes every problem instead of stopping at the first."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from da4icl.corpus import layouts, sound
from da4icl.corpus.annotations import has_speaker_labels, speaker_labels_beside
from da4icl.corpus.chat import read_chat
from da4icl.corpus.cleaning import drop_phrases
from da4icl.corpus.decoding import TRANSCRIPT_BYTES
from da4icl.corpus.folders import folder_claims, sort_files, without_transcribed
from da4icl.corpus.labels import assign_labels
from da4icl.corpus.listing import CHAT, files_under
from da4icl.corpus.measurements import read_further
from da4icl.corpus.plain import participant_text, read_plain
from da4icl.corpus.problems import Findings, OneOf, Unreadable
from da4icl.corpus.record import MEDIA, Record, clean_id
from da4icl.corpus.recordings import note_sources, read_recording
from da4icl.corpus.speaker_times import SpeakerTimes
from da4icl.corpus.speakers import read_speakers
from da4icl.corpus.tables import Row, Table, check_agreement, column_key, column_names, describe, read_table
from da4icl.errors import StudyError, some
from da4icl.settings import AudioSettings, CorpusSettings, Label, Reading, label_key

KINDS = ".cha, .txt, .json, .srt, .vtt, .tsv or .csv files"


def finished(record: Record, reading: Reading) -> Record:
    if found := re.fullmatch(r"(\d{1,3})-(\d{1,2})", record.id):  # Pitt's participant and visit
        record.participant, record.visit = found.groups()
    elif (name := layouts.named(record.id)) and not record.participant:
        record.participant, record.named_participant = name.person, True
    record.text = drop_phrases(record.text, reading.drop_phrases)
    if not re.search(r"\w", record.text):
        raise Unreadable(f"{record.place}: no participant speech is left after drop_phrases. Remove it, or a phrase.")
    return record


def read_file(path: Path, reading: Reading, findings: Findings) -> Record:
    return finished((read_chat if path.suffix.lower() == CHAT else read_plain)(path, reading, findings), reading)


class Reader:
    def __init__(self, corpus: CorpusSettings, labels: Sequence[Label], needs_labels: bool = True) -> None:
        self.corpus, self.labels, self.needs_labels = corpus, labels, needs_labels
        self.spellings = {spelling for label in labels for spelling in label.spellings}
        self.findings = Findings()
        self.records: list[Record] = []
        self.refused: set[str] = set()  # ids already reported, whose labels need no second message
        self.columns: set[str] = set()  # the names of those that were read, in any table

    def read_table(self, path: Path, *needed: str) -> Table:
        return read_table(path, column_names(self.corpus.columns), self.findings, needed, self.corpus.encoding)

    @cached_property
    def _speakers(self) -> dict[str, str]:
        return read_speakers(self.corpus, self.findings)

    def reading(self, id_: str) -> Reading:
        if not (own := self._speakers.get(id_.casefold())) and self._speakers:
            self.findings.warnings.append(
                OneOf("`speaker_file` has no speaker for {cases}, so the usual one was taken.", id_)
            )
        return self.corpus.model_copy(update={"speaker": own}) if own else self.corpus

    def file(self, path: Path) -> Record:
        reading = self.reading(clean_id(path.name))
        if has_speaker_labels(path, reading.encoding, reading.speaker):
            raise Unreadable(
                f"{path}: these are Audacity's labels, and they say who speaks, not what is said. Put the file beside "
                "its recording, under the same name, or name its folder in audio.segments (--segments)."
            )
        if path.suffix.lower() not in MEDIA:
            return read_file(path, reading, self.findings)
        if not sound.can_decode():
            raise StudyError(f"{path} cannot be read. {sound.INSTALL}")
        audio, times = reading.audio or AudioSettings(), self.times_for(path)
        return finished(read_recording(path, audio, reading.speaker, times, self.findings), reading)

    @cached_property
    def times(self) -> SpeakerTimes | None:
        segments = self.corpus.audio and self.corpus.audio.segments
        try:
            return SpeakerTimes(Path(segments).expanduser(), self.corpus.encoding) if segments else None
        except Unreadable as error:  # it concerns every recording, so `skip_unreadable` does not cover it
            self.findings.errors += error.messages
            return None

    def times_for(self, recording: Path) -> SpeakerTimes | None:
        """The segments of `audio.segments`; or if they lack this recording, Audacity's labels beside it."""
        if self.times and self.times.has(recording.name):
            return self.times
        speaker = self.reading(clean_id(recording.name)).speaker
        if labels := speaker_labels_beside(recording, self.corpus.encoding, speaker):
            self.findings.notes.append(OneOf("Audacity's labels were used as segments: {cases}.", str(labels)))
            return SpeakerTimes(labels, self.corpus.encoding)
        return self.times

    def refuse(self, id_: str, error: Unreadable) -> None:
        self.refused |= {id_.casefold(), *(own.person.casefold() for own in filter(None, [layouts.named(id_)]))}
        self.findings.unreadable(error, self.corpus.skip_unreadable)

    def _of_the_task(self, paths: list[Path], layout: layouts.Layout, tables: list[Table]) -> list[Path]:
        name, gem, tables = self.corpus.name, self.corpus.gem, list(tables)
        if not (task := layout.task(gem)):
            messages = self.findings.notes if gem in ("", Reading().gem) else self.findings.warnings
            messages.append(f"{name}: every task or picture is read. `gem` chooses one of {', '.join(layout.tasks)}.")
            return paths
        with suppress(Unreadable):  # which is reported when it is read for its labels
            given = [Path(file).expanduser() for file in filter(None, [self.corpus.label_file])]
            tables += [
                read_table(p, column_names(self.corpus.columns), Findings(), (), self.corpus.encoding) for p in given
            ]
        # Where no task was chosen, a table that has a row for a file of another task asks for that file.
        asked = {row.id for table in tables for row in table.rows if gem == Reading().gem}
        others = {clean_id(p.name) for p in paths if (own := layouts.named(p.name)) and own.task != task} - asked
        self.refused |= {id_.casefold() for id_ in others}
        self.findings.left_out += [f"{name}: {len(others)} files of other tasks than `gem`, {gem}."] * bool(others)
        return [path for path in paths if clean_id(path.name) not in others]

    def folder(self, root: Path) -> list[Table]:
        layout = layouts.layout_of(files_under(root))
        self.corpus = self.corpus.model_copy(update={"columns": layouts.with_columns(self.corpus.columns, layout)})
        paths, tables = sort_files(root, self.corpus, self.findings)
        paths = self._of_the_task(paths, layout, tables) if layout else paths
        meanings = {spelling: label.name for label in self.labels for spelling in label.spellings}
        claims = folder_claims(root, paths, meanings | dict.fromkeys(map(label_key, self.corpus.ignore_labels), ""))
        paths, passed = without_transcribed(paths, claims)
        if passed:
            names = some(path.relative_to(root) for path in passed)
            self.findings.notes.append(f"{root}: a transcript was used in place of {len(passed)} recordings: {names}.")
        for path in paths:
            try:
                record = self.file(path)
            except Unreadable as error:
                self.refuse(clean_id(path.name), error)
                continue
            record.claims |= {"folder": claims[path]} if path in claims else {}
            self.records.append(record)
        return tables

    def table(self, path: Path) -> None:
        table = self.read_table(path, "text")
        self.columns |= table.columns
        for message in table.bad_rows:
            self.findings.unreadable(Unreadable(message), self.corpus.skip_unreadable)
        places = defaultdict(list)
        for row in table.rows:
            places[row.id].append(row.place)
        for row in table.rows:
            if len(places[row.id]) == 1:
                self.row(row._replace(labels=self.spellings))
        self._refuse_repeats(
            places, "One id has several rows. Give each transcript one row, with its label and own id."
        )

    def row(self, row: Row) -> None:
        try:
            if len(row.cells["text"]) > TRANSCRIPT_BYTES:
                raise Unreadable(f"{row.place}: the text is over the limit of 5 MB. Shorten or remove it.")
            text = row.get("text")
            record = Record(row.id, row.place, participant_text(text, row.place, self.reading(row.id), self.findings))
            self.records.append(finished(record, self.corpus))
        except Unreadable as error:
            self.refuse(row.id, error)
        else:
            describe(record, row, "column", self.findings)

    def check_ids(self) -> None:
        places = defaultdict(list)
        for record in self.records:
            places[record.id].append(record.place)
        self._refuse_repeats(places, "Rename or remove one.")

    def _refuse_repeats(self, places: Mapping[str, list[str]], remedy: str) -> None:
        for id_, found in places.items():
            if len(found) > 1:
                self.refused.add(id_.casefold())
                others = some(found[:1] + found[2:], 3)
                self.findings.errors.append(f"{found[1]}: duplicate id '{id_}', also at {others}. {remedy}")

    def join(self, tables: Sequence[Table], label_file: Table | None) -> None:
        """Adds what tables say. With a label file in the config, those found in the folder give demographics only."""
        exact = {record.id: record for record in self.records}
        any_case = {record.id.casefold(): [record] for record in self.records}
        of_person = defaultdict(list)  # a layout's table may have one row for all of a person's tasks
        for record in self.records:
            if own := layouts.named(record.id):
                of_person[own.person.casefold()].append(record)

        def meant(id_: str) -> Sequence[Record | None]:
            return (
                [exact[id_]]
                if id_ in exact
                else any_case.get(id_.casefold()) or of_person.get(id_.casefold()) or [None]
            )

        for table in [*tables, *([label_file] if label_file else [])]:
            matches = [(row, record) for row in table.rows for record in meant(row.id)]
            if table is not label_file and not any(record for _, record in matches):
                self.findings.left_out.append(f"{table.path}: not used, since none of its ids has a transcript.")
                continue
            gives_labels = "label" in table.meanings and (label_file is None or table is label_file)
            self.findings.notes.append(f"{table.path} gave {'labels' if gives_labels else 'demographics'}.")
            (self.findings.errors if gives_labels else self.findings.warnings).extend(table.bad_rows)
            check_agreement([row for row, record in matches if record], self.findings)
            self.columns |= table.columns
            for row, whose in matches:
                row = row._replace(labels=self.spellings) if gives_labels else Row(row.place, row.cells | {"label": ""})
                if whose:
                    self._describe(whose, row)
                elif row.get("label") and row.id.casefold() not in self.refused:
                    self._no_transcript(row)

    def _describe(self, record: Record, row: Row) -> None:
        before, label = record.claims.get("label_file"), row.get("label")
        keys = {label_key(label), label_key(before.value)} if before and label else set()
        if before and len(keys) > 1 and not any(keys <= each.spellings for each in self.labels):
            self.findings.errors.append(
                f"{row.place}: duplicate id '{row.id}', labelled otherwise at {before.place}. Remove one of the rows."
            )
        describe(record, row, "label_file", self.findings)

    @cached_property
    def _without_zeros(self) -> dict[str, str]:
        return {record.id.lstrip("0"): record.id for record in self.records}

    def _no_transcript(self, row: Row) -> None:
        if label_key(row.get("label")) in map(label_key, self.corpus.ignore_labels):
            return
        bare = row.id.removesuffix(".0").lstrip("0")
        near = self._without_zeros.get(bare) if bare.isdecimal() else None
        hint = f"If it is '{near}', store the ids as text" if near else "Add the transcript, remove the row"
        message = f"{row.place}: '{row.id}' has a label but no transcript. {hint}, or set skip_unreadable: true."
        self.findings.unreadable(Unreadable(message), self.corpus.skip_unreadable)

    def read(self) -> None:
        root, corpus, tables = Path(self.corpus.path).expanduser(), self.corpus, []
        if not root.exists():
            raise Unreadable(f"{root}: no such file or folder, from {Path.cwd()}. Correct the path of '{corpus.name}'.")
        if root.is_dir():
            tables = self.folder(root)
        elif root.suffix.lower() == CHAT:
            raise Unreadable(f"{root}: this is one transcript. Point the path of '{corpus.name}' at its folder.")
        else:
            self.table(root)
        self.check_ids()
        label_file = None
        if corpus.label_file:
            label_file = self.read_table(Path(corpus.label_file).expanduser(), *["label"] * self.needs_labels)
        self.join(tables, label_file)
        for meaning, name in corpus.columns:
            if name and self.columns and column_key(name) not in self.columns:
                self.findings.errors.append(f"{root}: no table has the column '{name}'. Correct columns.{meaning}.")


def has_recordings(path: Path) -> bool:
    return any(file.suffix.lower() in MEDIA for file in files_under(path))


def read_corpus(
    corpus: CorpusSettings, labels: Sequence[Label], needs_labels: bool = True
) -> tuple[list[Record], Findings]:
    """A recording has no words yet. Where a number is predicted, labels only describe the cohort."""
    reader = Reader(corpus, labels, needs_labels)
    try:
        reader.read()
    except Unreadable as error:
        reader.findings.errors += error.messages
    records = assign_labels(reader.records, corpus, labels, reader.findings, needs_labels)
    read_further(records, reader.findings)
    note_sources(corpus.name, records, reader.findings)
    visits = Counter(record.participant for record in records if record.participant and not record.named_participant)
    if len(visits) < visits.total():
        reader.findings.notes.append(
            f"{corpus.name}: {visits.total()} ids such as 001-2 were read as visits of {len(visits)} participants. "
            "If that is wrong, give a `participant` column."
        )
    if not records and not reader.findings.errors:
        reader.findings.errors.append(
            f"{corpus.path}: no transcripts. Point `path` at a table with id and text, or at a folder of {KINDS}."
            + " To transcribe its recordings, add `audio: {language: en}` to the config."
            * (not corpus.audio and has_recordings(Path(corpus.path).expanduser()))
        )
    return sorted(records, key=lambda record: record.id), reader.findings.gather()

"""Reads one corpus, whatever its layout, and notes every problem instead of stopping at the first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from da4icl.corpus import people
from da4icl.corpus.audio import sound
from da4icl.corpus.audio.recordings import SpeakerTimes, note_sources, open_recording
from da4icl.corpus.audio.segments import has_speaker_labels, speaker_labels_beside
from da4icl.corpus.cells import any_table
from da4icl.corpus.chat import read_chat
from da4icl.corpus.columns import not_speech, read_measurements, refuse_file_name
from da4icl.corpus.files import CHAT, KINDS, TRANSCRIPT_BYTES, clean_id, files_under, is_recording, read_text
from da4icl.corpus.folders import Layout, folder_labels, in_layout, layout_of, sort_files, without_transcribed
from da4icl.corpus.headers import advise_correcting, advise_naming, column_holding, named_columns
from da4icl.corpus.labels import assign_labels
from da4icl.corpus.plain import read_cell, read_plain
from da4icl.corpus.record import Record, Row, id_key
from da4icl.corpus.table import Advice, Table, check_agreement, read_data_set, read_speakers, read_table
from da4icl.corpus.words import drop_phrases, single_words_dropped
from da4icl.errors import StudyError, some
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import CorpusSettings, Label, Reading, label_key
from da4icl.settings.study import column_key

_PITT_ID = re.compile(r"(?P<participant>\d{1,3})-(?P<visit>\d{1,2})")
# The label file of ADReSS's test set. What 1 and 0 mean in any other table, only the config can say.
ADRESS_COLUMNS = {"id", "age", "gender", "label", "mmse"}
ADRESS_CODES = {"1": "AD", "0": "HC"}


def read_corpus(
    corpus: CorpusSettings, labels: Sequence[Label], needs_labels: bool = True
) -> tuple[list[Record], Findings]:
    """A corpus's records in the order of their ids, and what reading it found. A recording has no words yet.

    Without `needs_labels`, as where a number is predicted, labels only describe the cohort.
    """
    reader = Reader(corpus, labels)
    findings = reader.findings
    try:
        reader.read(needs_labels)
    except Unreadable as error:
        findings.error(*error.messages)
    records = assign_labels(reader.records, corpus, labels, findings, needs_labels)
    read_measurements(records, findings)
    people.join_participants(corpus, records, findings)
    note_sources(corpus.name, records, findings)
    people.note_visits(corpus, records, findings)
    if not records and not reader.has_refusals:
        message = f"{corpus.path}: no transcripts. Point `path` at a table with id and text, or at a folder of {KINDS}."
        if not corpus.audio and any(map(is_recording, files_under(Path(corpus.path).expanduser()))):
            message += " To transcribe its recordings, add `audio: {language: en}` to the config."
        findings.error(message)
    return sorted(records, key=lambda record: record.id), findings.merge()


def finish_record(record: Record, reading: Reading) -> Record:
    """The last step for a transcript of any format: reads its participant from its id, and applies `drop_phrases`."""
    if pitt_id := _PITT_ID.fullmatch(record.id):
        record.participant, record.visit = pitt_id.groups()
    elif not record.participant and (name := in_layout(record.id)):
        record.participant = name["person"]
        record.named_participant = True
    record.delivery = replace(record.delivery, dropped_words=single_words_dropped(record.text, reading.drop_phrases))
    record.text = drop_phrases(record.text, reading.drop_phrases)
    if not re.search(r"\w", record.text):
        raise Unreadable(f"{record.place}: no participant speech is left after drop_phrases. Remove it, or a phrase.")
    return record


def _plain_text(id_: str, text: str, place: str) -> Record:
    """The record of a text under `cleaning: none`."""
    if not text.strip():
        raise Unreadable(Case("{cases}: the text is empty. Remove it, or set skip_unreadable: true.", place))
    return Record(id_, place, re.sub(r"\r\n?", "\n", text.strip()))


def _records_by_table_id(records: Sequence[Record], table_ids: Sequence[str]) -> dict[str, list[Record]]:
    """For each id, the record that has it, or else the only one with a like id, or else those of that person."""
    by_id = {record.id: record for record in records}
    in_any_case = {record.id.casefold(): record for record in records}
    by_person = defaultdict(list)  # a layout's table may have one row for all of a person's tasks
    by_key = defaultdict(list)  # those that no row names exactly, so that 7 may stand for 007
    named_exactly = {id_.casefold() for id_ in table_ids}
    for record in records:
        if name := in_layout(record.id):
            by_person[name["person"].casefold()].append(record)
        if record.id.casefold() not in named_exactly:
            by_key[id_key(record.id)].append(record)

    def find(id_: str) -> list[Record]:
        if record := by_id.get(id_) or in_any_case.get(id_.casefold()):
            return [record]
        alike = by_key[id_key(id_)]
        return alike if len(alike) == 1 else by_person[id_.casefold()]

    return {id_: find(id_) for id_ in table_ids}


class Reader:
    """Gathers a corpus's `records` and `findings`. `read` does it all; `folder`, `table` and `row` do a part."""

    refuses_codes = True  # a cell of a few words that looks like a missing-data code

    def __init__(self, corpus: CorpusSettings, labels: Sequence[Label] = ()) -> None:
        self.corpus = corpus
        self.columns = corpus.columns  # with those that a folder's layout adds
        self.findings = Findings()
        self.records: list[Record] = []
        self._labels = labels
        self._spellings = {spelling for label in labels for spelling in label.spellings}
        self._label_words = {spelling for spelling in self._spellings if not spelling.isdecimal()}  # 1 may be anything
        self._columns_read: set[str] = set()  # in any table
        self._refused_ids: set[str] = set()  # already reported, so that their labels need no second message
        self._refused_formats: list[str] = []
        named_files = (corpus.path, corpus.label_file, corpus.speaker_file)
        paths = (Path(name).expanduser() for name in named_files if name)
        self._table_files = [path for path in paths if path.is_file()]  # and a folder's, once it has been sorted

    @property
    def has_refusals(self) -> bool:
        """Whether there is an error, other than that a folder has only files in formats that are not read."""
        return any(error not in self._refused_formats for error in self.findings.errors)

    def read(self, needs_labels: bool) -> None:
        """Reads the corpus's folder or table, and joins its labels and demographics."""
        corpus = self.corpus
        root = Path(corpus.path).expanduser()
        tables = []
        if not root.exists():
            raise Unreadable(f"{root}: no such file or folder, from {Path.cwd()}. Correct the path of '{corpus.name}'.")
        if not corpus.is_speech and (corpus.drop_phrases or corpus.audio):
            raise Unreadable(
                f"{corpus.name}: `drop_phrases` and `audio` need `cleaning: speech`. Set that, or remove them."
            )
        if root.is_dir():
            tables = self.folder(root)
        elif root.suffix.lower() == CHAT:
            raise Unreadable(f"{root}: this is one transcript. Point the path of '{corpus.name}' at its folder.")
        else:
            self.table(root)
        self.check_ids()
        for table, ids in self.join(tables, self._read_label_file(needs_labels)):
            self._refuse_unmatched(table, ids)
        if corpus.is_speech:
            self.findings.error(*people.repeats_in_files(corpus, self.records, self._table_files, self._columns_read))
        named = named_columns(corpus)
        absent = [meaning for meaning, header in named.items() if column_key(header) not in self._columns_read]
        if absent and self._columns_read:
            headers = " or ".join(f"'{named[meaning]}'" for meaning in absent)
            advice = advise_correcting(corpus, self._table_files, absent)
            self.findings.error(f"{root}: no table has the column {headers}. {advice}")

    def folder(self, root: Path) -> list[Table]:
        """Adds a folder's transcripts and recordings, and returns its tables."""
        layout = layout_of(files_under(root))
        usual = layout.columns if layout else {}
        self.columns = self.corpus.columns.model_copy(update={**usual, **named_columns(self.corpus)})
        with_layout = self.corpus.model_copy(update={"columns": self.columns})
        paths, tables, refused_formats = sort_files(root, with_layout, self.findings)
        if paths:
            self.findings.leave_out(*refused_formats)
        else:  # so those files must be the transcripts
            self.findings.error(*refused_formats)
            self._refused_formats += refused_formats
        self._table_files += [table.path for table in tables]
        if layout:
            paths = self._files_of_the_task(paths, layout, tables)
        meanings = {spelling: label.name for label in self._labels for spelling in label.spellings}
        meanings |= {label_key(spelling): "" for spelling in self.corpus.ignore_labels}
        labels = folder_labels(root, paths, meanings)
        paths, passed = without_transcribed(paths, labels)
        if passed:
            names = some(path.relative_to(root) for path in passed)
            self.findings.note(f"{root}: a transcript was used in place of {len(passed)} recordings: {names}.")
        for path in paths:
            try:
                record = self.file(path)
            except Unreadable as error:
                self._refuse(clean_id(path.name), error)
                continue
            if path in labels:
                record.given_labels["folder"] = labels[path]
            self.records.append(record)
        return tables

    def _files_of_the_task(self, paths: list[Path], layout: Layout, tables: Sequence[Table]) -> list[Path]:
        """The paths without those whose names show another task than `gem`."""
        gem = self.corpus.gem
        is_default_gem = gem == Reading().gem
        task = layout.tasks.get(gem.casefold())
        if not task:
            tasks = ", ".join(layout.tasks)
            if gem and not is_default_gem:
                raise Unreadable(f"{self.corpus.name}: it has no task '{gem}'. Set `gem` to one of {tasks}, or to ''.")
            self.findings.note(f"{self.corpus.name}: every task or picture is read. `gem` chooses one of {tasks}.")
            return paths
        other_ids = {clean_id(path.name) for path in paths if in_layout(path.name).get("task", task) != task}
        # Where no task was chosen, a table that has a row for a file of another task asks for that file.
        if is_default_gem:
            if self.corpus.label_file:
                with suppress(Unreadable):  # which is reported when it is read for its labels
                    tables = [*tables, self._read_table(Path(self.corpus.label_file).expanduser())]
            other_ids -= {row.id for table in tables for row in table.rows}
        if other_ids:
            self._refused_ids |= set(map(id_key, other_ids))
            self.findings.leave_out(f"{self.corpus.name}: {len(other_ids)} files of other tasks than `gem`, {gem}.")
        return [path for path in paths if clean_id(path.name) not in other_ids]

    def file(self, path: Path) -> Record:
        """The record of one transcript or recording. It is not yet among `records`."""
        reading = self._reading(clean_id(path.name))
        if not reading.is_speech:
            if path.suffix.lower() != ".txt":
                raise Unreadable(f"{path}: with `cleaning: none`, a text is a .txt file or a table's row. Save it so.")
            return _plain_text(clean_id(path.name), read_text(path, TRANSCRIPT_BYTES, reading.encoding), str(path))
        if has_speaker_labels(path, reading.encoding, reading.speaker):
            raise Unreadable(
                f"{path}: these are Audacity's labels, and they say who speaks, not what is said. Put the file beside "
                "its recording, under the same name, or name its folder in audio.segments (--segments)."
            )
        if path.suffix.lower() == CHAT:
            record = read_chat(path, reading, self.findings)
        elif not is_recording(path):
            record = read_plain(path, reading, self.findings)
        elif sound.can_decode():
            record = open_recording(path, reading, self.times_for(path), self.findings)
        else:
            raise StudyError(f"{path} cannot be read. {sound.INSTALL}")
        return finish_record(record, reading)

    @cached_property
    def _speakers(self) -> dict[str, str]:
        return read_speakers(self.corpus.model_copy(update={"columns": self.columns}), self.findings)

    def _reading(self, id_: str) -> Reading:
        """The settings for one transcript: the corpus's, with its speaker from `speaker_file`."""
        speaker = self._speakers.get(id_key(id_))
        if self._speakers and not speaker:
            self.findings.note(Case("`speaker_file` has no speaker for {cases}, so the usual one was taken.", id_))
        return self.corpus.model_copy(update={"speaker": speaker}) if speaker else self.corpus

    @cached_property
    def times(self) -> SpeakerTimes | None:
        """Who speaks when, by `audio.segments`."""
        segments = self.corpus.audio and self.corpus.audio.segments
        try:
            return SpeakerTimes(Path(segments).expanduser(), self.corpus.encoding) if segments else None
        except Unreadable as error:  # it concerns every recording, so `skip_unreadable` does not cover it
            self.findings.error(*error.messages)
            return None

    def times_for(self, recording: Path) -> SpeakerTimes | None:
        """The segments of `audio.segments`; or if they lack this recording, Audacity's labels beside it."""
        if self.times and self.times.has(recording.name):
            return self.times
        speaker = self._reading(clean_id(recording.name)).speaker
        if labels := speaker_labels_beside(recording, self.corpus.encoding, speaker):
            self.findings.note(Case("Audacity's labels were used as segments: {cases}.", str(labels)))
            return SpeakerTimes(labels, self.corpus.encoding)
        return self.times

    def _refuse(self, id_: str, error: Unreadable) -> None:
        """Notes that the transcript of this id cannot be used."""
        self._refused_ids |= {id_key(id_), id_key(in_layout(id_).get("person", id_))}
        self.findings.unreadable(error, self.corpus.skip_unreadable)

    def _read_table(self, path: Path, *needed: str) -> Table:
        """A table under the corpus's names for columns, which must have those meanings."""
        return read_table(path, self.columns.names(), needed, self.corpus.encoding, self.advice_for(path))

    def _read_data_set(self, path: Path) -> Table:
        """A table of plain texts. A column such as `age` is read only if the config asks for it."""
        asked = {"id", "text", "label", "participant", *self.columns.model_fields_set}
        names = {meaning: headers for meaning, headers in self.columns.names().items() if meaning in asked}
        return read_data_set(path, names, self.corpus.encoding, self.advice_for(path))

    def advice_for(self, path: Path) -> Advice:
        """What to tell the user if this table lacks a column."""
        others = [table for table in self._table_files if table != path]
        expected = {"id": {record.id for record in self.records}, "label": self._label_words}
        return partial(advise_naming, self.corpus, others, expected)

    def table(self, path: Path) -> None:
        """Adds the transcripts of a table with a row for each."""
        table = self._read_table(path, "text") if self.corpus.is_speech else self._read_data_set(path)
        self._columns_read |= table.columns
        for message in table.bad_rows:
            self.findings.unreadable(Unreadable(message), self.corpus.skip_unreadable)
        repeats = _repeated_ids(table.rows)
        rows = [row._replace(labels=self._spellings) for row in table.rows if row.id not in repeats]
        texts = {row.place: row.get("text") for row in rows}
        faults = not_speech(texts, str(path), self.refuses_codes) if self.corpus.is_speech else {}
        for row in rows:
            if row.place in faults:
                self._refuse(row.id, Unreadable(faults[row.place]))
            else:
                self.row(row)
        self._refuse_repeats(
            repeats, "One id has several rows. Give each transcript one row, with its label and own id."
        )

    def row(self, row: Row) -> None:
        """Adds the transcript in a row, with what the row says of it."""
        try:
            if len(row.cells["text"]) > TRANSCRIPT_BYTES:
                raise Unreadable(f"{row.place}: the text is over the limit of 5 MB. Shorten or remove it.")
            if self.corpus.is_speech:
                refuse_file_name(row.get("text"), row.place)
                record = read_cell(row.id, row.get("text"), row.place, self._reading(row.id), self.findings)
                record = finish_record(record, self.corpus)
            else:
                record = _plain_text(row.id, row.cells["text"], row.place)
            self.records.append(record)
        except Unreadable as error:
            self._refuse(row.id, error)
        else:
            record.add_row(row, "column")

    def check_ids(self) -> None:
        """Reports each id that several records have."""
        self._refuse_repeats(_repeated_ids(self.records), "Rename or remove one.")

    def _refuse_repeats(self, repeats: Mapping[str, str], remedy: str) -> None:
        for id_, message in repeats.items():
            self._refused_ids.add(id_key(id_))
            self.findings.error(f"{message} {remedy}")

    def _read_label_file(self, needs_labels: bool) -> Table | None:
        """It needs no label column where the transcripts have labels, unless it holds some under another header."""
        if not self.corpus.label_file:
            return None
        path = Path(self.corpus.label_file).expanduser()
        is_labelled = any(record.given_labels for record in self.records)
        if needs_labels and (
            not is_labelled or column_holding(self._label_words, any_table(path, self.corpus.encoding))
        ):
            return self._read_table(path, "label")
        return self._read_table(path)

    def join(self, tables: Sequence[Table], label_file: Table | None) -> list[tuple[Table, list[str]]]:
        """Adds what tables say. If the config's label file has labels, those in the folder give no labels.

        It returns each table with its ids that have neither a label nor a transcript.
        """
        may_label = label_file is None or "label" not in label_file.meanings
        unmatched = [(table, self._join_table(table, may_label)) for table in tables]
        if label_file:
            unmatched.append((label_file, self._join_table(label_file, may_label=True, is_named=True)))
        for record in self.records:
            check_agreement(record.rows, self.findings)
        return unmatched

    def _join_table(self, table: Table, may_label: bool, is_named: bool = False) -> list[str]:
        matches = _records_by_table_id(self.records, [row.id for row in table.rows])
        is_used = is_named or any(matches.values())
        gives_labels = is_used and may_label and "label" in table.meanings
        if is_used:
            self.findings.note(f"{table.path} gave {'labels' if gives_labels else 'demographics'}.")
        if is_used or not table.rows:
            self.findings.error(*table.bad_rows)
            self._columns_read |= table.columns
        unlabelled_rows = (Row(row.place, row.cells | {"label": ""}) for row in table.rows)
        unmatched = []
        for row in self._labelled_rows(table) if gives_labels else unlabelled_rows:
            for record in matches[row.id]:
                self._check_same_label(record, row)
                record.add_row(row, "label_file")
            if matches[row.id] or id_key(row.id) in self._refused_ids:
                continue
            if not row.get("label"):
                unmatched.append(row.id)
            elif label_key(row.get("label")) not in map(label_key, self.corpus.ignore_labels):
                message = (
                    f"{row.place}: '{row.id}' has a label but no transcript. Add the transcript, correct the id, "
                    "remove the row, or set skip_unreadable: true."
                )
                self.findings.unreadable(Unreadable(message), self.corpus.skip_unreadable)
        if unmatched:
            self.findings.leave_out(f"{table.path}: {len(unmatched)} rows match no transcript: {some(unmatched)}.")
        return unmatched

    def _labelled_rows(self, table: Table) -> list[Row]:
        """A table's rows. Those of ADReSS's label file get AD for 1 and HC for 0, unless the config spells these."""
        rows = [row._replace(labels=self._spellings) for row in table.rows]
        if table.columns == ADRESS_COLUMNS and all(re.fullmatch(r"S\d{3}", row.id) for row in rows):
            spelled = self._spellings | set(map(label_key, self.corpus.ignore_labels))
            for row in rows:
                code = label_key(row.get("label"))
                if code not in spelled and label_key(ADRESS_CODES.get(code, code)) in spelled:
                    row.cells["label"] = ADRESS_CODES[code]
        return rows

    def _check_same_label(self, record: Record, row: Row) -> None:
        """Two rows for one transcript may spell its label differently, but must mean the same."""
        earlier = record.given_labels.get("label_file")
        if not earlier or not row.get("label"):
            return
        spellings = {label_key(row.get("label")), label_key(earlier.value)}
        if len(spellings) > 1 and not any(spellings <= label.spellings for label in self._labels):
            self.findings.error(
                f"{row.place}: duplicate id '{row.id}', labelled otherwise at {earlier.place}. Remove one of the rows."
            )

    def _refuse_unmatched(self, table: Table, ids: Sequence[str]) -> None:
        """Rows without a transcript, beside transcripts without a row, show that ids are written in two ways."""
        described = {record.id for record in self.records for row in record.rows if table.meanings <= set(row.cells)}
        without_row = [record.id for record in self.records if record.id not in described]
        if ids and without_row and not self.corpus.skip_unreadable:
            self.findings.error(
                f"{table.path}: {len(ids)} rows match no transcript ({some(ids, 3)}), and {len(without_row)} "
                f"transcripts have no row ({some(without_row, 3)}). Write the ids as the transcripts have them, "
                "and store them as text. If these are different people, remove the rows or set skip_unreadable: true."
            )


def _repeated_ids(items: Iterable[Record | Row]) -> dict[str, str]:
    """For each id that comes more than once, a sentence that says where."""
    places = defaultdict(list)
    for item in items:
        places[item.id].append(item.place)
    return {
        id_: f"{others[0]}: duplicate id '{id_}', also at {some([first, *others[1:]], 3)}."
        for id_, (first, *others) in places.items()
        if others
    }

"""Reads one corpus, whatever its layout, and notes every problem instead of stopping at the first."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from da4icl.corpus import layouts
from da4icl.corpus.audio import sound
from da4icl.corpus.audio.annotations import has_speaker_labels, speaker_labels_beside
from da4icl.corpus.audio.recordings import note_sources, open_recording
from da4icl.corpus.audio.speaker_times import SpeakerTimes
from da4icl.corpus.folders import folder_claims, sort_files, without_transcribed
from da4icl.corpus.formats.chat import read_chat
from da4icl.corpus.formats.cleaning import drop_phrases, single_words_dropped
from da4icl.corpus.formats.decoding import TRANSCRIPT_BYTES
from da4icl.corpus.formats.foreign import ForeignFiles
from da4icl.corpus.formats.media import MEDIA
from da4icl.corpus.formats.plain import speech_in_text
from da4icl.corpus.formats.registry import CHAT, KINDS, clean_id, read_plain
from da4icl.corpus.hints import columns_line, named_columns
from da4icl.corpus.ids import RecordIndex, join_participants
from da4icl.corpus.labels import assign_labels
from da4icl.corpus.listing import files_under
from da4icl.corpus.record import Record, id_key
from da4icl.corpus.tables.further_columns import read_further
from da4icl.corpus.tables.headers import (
    MOST_VISITS,
    Advice,
    advise_correcting,
    advise_naming,
    any_table,
    column_holding,
    repeats_column,
)
from da4icl.corpus.tables.reading import Row, Table, check_agreement, column_names, describe, read_table
from da4icl.corpus.tables.speaker_file import read_speakers
from da4icl.corpus.tables.text_cells import not_speech, refuse_file_name
from da4icl.errors import StudyError, some
from da4icl.findings import Case, Findings, Severity, Unreadable
from da4icl.settings import CorpusSettings, Label, Reading, label_key
from da4icl.settings.columns import column_key

_PITT_ID = re.compile(r"(?P<participant>\d{1,3})-(?P<visit>\d{1,2})")


def finish_record(record: Record, reading: Reading) -> Record:
    """The last step for a transcript of any format: reads its participant from its id, and applies `drop_phrases`."""
    if pitt_id := _PITT_ID.fullmatch(record.id):
        record.participant, record.visit = pitt_id.groups()
    elif not record.participant and (name := layouts.named(record.id)):
        record.participant = name.person
        record.named_participant = True
    record.delivery = replace(record.delivery, dropped_words=single_words_dropped(record.text, reading.drop_phrases))
    record.text = drop_phrases(record.text, reading.drop_phrases)
    if not re.search(r"\w", record.text):
        raise Unreadable(f"{record.place}: no participant speech is left after drop_phrases. Remove it, or a phrase.")
    return record


def read_file(path: Path, reading: Reading, findings: Findings) -> Record:
    """The transcript in a file of any format."""
    read = read_chat if path.suffix.lower() == CHAT else read_plain
    return finish_record(read(path, reading, findings), reading)


class Reader:
    """Gathers a corpus's `records` and `findings`. `read` does it all; `folder`, `table` and `row` do a part."""

    refuses_codes = True  # a cell of a few words that looks like a missing-data code

    def __init__(self, corpus: CorpusSettings, labels: Sequence[Label], needs_labels: bool = True) -> None:
        self.corpus = corpus
        self.labels = labels
        self.needs_labels = needs_labels
        self.spellings = {spelling for label in labels for spelling in label.spellings}
        self.findings = Findings()
        self.records: list[Record] = []
        self.refused: set[str] = set()  # ids already reported, whose labels need no second message
        self.columns: set[str] = set()  # the names of those that were read, in any table
        self._rows: dict[str, list[Row]] = defaultdict(list)  # all that describe a record, by its id
        self._unmatched: list[tuple[Table, list[str]]] = []  # a table's ids with neither a label nor a transcript
        self._as_configured = corpus  # without the columns that a layout adds
        named_files = (corpus.path, corpus.label_file, corpus.speaker_file)
        paths = (Path(name).expanduser() for name in named_files if name)
        self._table_files = [path for path in paths if path.is_file()]  # and a folder's, once it has been sorted

    @property
    def has_refusals(self) -> bool:
        """Whether there is an error, other than that a folder has only files in formats that are not read."""
        return any(
            item.severity == Severity.ERROR and not isinstance(item, ForeignFiles) for item in self.findings.items
        )

    @property
    def _named_labels(self) -> set[str]:
        """The spellings that show a column to hold labels. Digits could code anything."""
        return {spelling for spelling in self.spellings if not spelling.isdecimal()}

    def read_table(self, path: Path, *needed: str) -> Table:
        """A table under the corpus's names for columns, which must have those meanings."""
        names = column_names(self.corpus.columns)
        return read_table(path, names, self.findings, needed, self.corpus.encoding, self.advice_for(path))

    def advice_for(self, path: Path) -> Advice:
        """What to tell the user if this table lacks a column."""
        others = [table for table in self._table_files if table != path]
        expected = {"id": {record.id for record in self.records}, "label": self._named_labels}
        return partial(advise_naming, self._as_configured, others, expected)

    @cached_property
    def _speakers(self) -> dict[str, str]:
        return read_speakers(self.corpus, self.findings)

    def reading(self, id_: str) -> Reading:
        """The settings for one transcript: the corpus's, with its speaker from `speaker_file`."""
        speaker = self._speakers.get(id_key(id_))
        if self._speakers and not speaker:
            self.findings.note(Case("`speaker_file` has no speaker for {cases}, so the usual one was taken.", id_))
        return self.corpus.model_copy(update={"speaker": speaker}) if speaker else self.corpus

    def file(self, path: Path) -> Record:
        """The record of one transcript or recording. It is not yet among `records`."""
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
        times = self.times_for(path)
        return finish_record(open_recording(path, reading, times, self.findings), reading)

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
        speaker = self.reading(clean_id(recording.name)).speaker
        if labels := speaker_labels_beside(recording, self.corpus.encoding, speaker):
            self.findings.note(Case("Audacity's labels were used as segments: {cases}.", str(labels)))
            return SpeakerTimes(labels, self.corpus.encoding)
        return self.times

    def refuse(self, id_: str, error: Unreadable) -> None:
        """Notes that the transcript of this id cannot be used."""
        self.refused.add(id_key(id_))
        if name := layouts.named(id_):
            self.refused.add(id_key(name.person))
        self.findings.unreadable(error, self.corpus.skip_unreadable)

    def _ids_with_rows(self, tables: Sequence[Table]) -> set[str]:
        """The ids in these tables and in the label file."""
        if self.corpus.label_file:
            path = Path(self.corpus.label_file).expanduser()
            with suppress(Unreadable):  # which is reported when it is read for its labels
                names = column_names(self.corpus.columns)
                tables = [*tables, read_table(path, names, Findings(), encoding=self.corpus.encoding)]
        return {row.id for table in tables for row in table.rows}

    def _files_of_the_task(self, paths: list[Path], layout: layouts.Layout, tables: Sequence[Table]) -> list[Path]:
        """The paths without those whose names show another task than `gem`."""
        gem = self.corpus.gem
        is_default_gem = gem == Reading().gem
        task = layout.task(gem)
        if not task:
            tasks = ", ".join(layout.tasks)
            if gem and not is_default_gem:
                raise Unreadable(f"{self.corpus.name}: it has no task '{gem}'. Set `gem` to one of {tasks}, or to ''.")
            self.findings.note(f"{self.corpus.name}: every task or picture is read. `gem` chooses one of {tasks}.")
            return paths
        other_ids = set()
        for path in paths:
            name = layouts.named(path.name)
            if name and name.task != task:
                other_ids.add(clean_id(path.name))
        # Where no task was chosen, a table that has a row for a file of another task asks for that file.
        if is_default_gem:
            other_ids -= self._ids_with_rows(tables)
        if other_ids:
            self.refused |= set(map(id_key, other_ids))
            self.findings.leave_out(f"{self.corpus.name}: {len(other_ids)} files of other tasks than `gem`, {gem}.")
        return [path for path in paths if clean_id(path.name) not in other_ids]

    def folder(self, root: Path) -> list[Table]:
        """Adds a folder's transcripts and recordings, and returns its tables."""
        layout = layouts.layout_of(files_under(root))
        self.corpus = self.corpus.model_copy(update={"columns": layouts.with_columns(self.corpus.columns, layout)})
        paths, tables = sort_files(root, self.corpus, self.findings)
        self._table_files += [table.path for table in tables]
        if layout:
            paths = self._files_of_the_task(paths, layout, tables)
        meanings = {spelling: label.name for label in self.labels for spelling in label.spellings}
        meanings |= {label_key(spelling): "" for spelling in self.corpus.ignore_labels}
        claims = folder_claims(root, paths, meanings)
        paths, passed = without_transcribed(paths, claims)
        if passed:
            names = some(path.relative_to(root) for path in passed)
            self.findings.note(f"{root}: a transcript was used in place of {len(passed)} recordings: {names}.")
        for path in paths:
            try:
                record = self.file(path)
            except Unreadable as error:
                self.refuse(clean_id(path.name), error)
                continue
            if path in claims:
                record.claims["folder"] = claims[path]
            self.records.append(record)
        return tables

    def table(self, path: Path) -> None:
        """Adds the transcripts of a table with a row for each."""
        table = self.read_table(path, "text")
        self.columns |= table.columns
        for message in table.bad_rows:
            self.findings.unreadable(Unreadable(message), self.corpus.skip_unreadable)
        places = defaultdict(list)
        for row in table.rows:
            places[row.id].append(row.place)
        rows = [row._replace(labels=self.spellings) for row in table.rows if len(places[row.id]) == 1]
        faults = not_speech({row.place: row.get("text") for row in rows}, str(path), self.refuses_codes)
        for row in rows:
            if row.place in faults:
                self.refuse(row.id, Unreadable(faults[row.place]))
            else:
                self.row(row)
        self._refuse_repeats(
            places, "One id has several rows. Give each transcript one row, with its label and own id."
        )

    def row(self, row: Row) -> None:
        """Adds the transcript in a row, with what the row says of it."""
        try:
            if len(row.cells["text"]) > TRANSCRIPT_BYTES:
                raise Unreadable(f"{row.place}: the text is over the limit of 5 MB. Shorten or remove it.")
            refuse_file_name(row.get("text"), row.place)
            text, delivery = speech_in_text(row.get("text"), row.place, self.reading(row.id), self.findings)
            record = Record(row.id, row.place, text, delivery=delivery)
            self.records.append(finish_record(record, self.corpus))
        except Unreadable as error:
            self.refuse(row.id, error)
        else:
            self._rows[record.id].append(row)
            describe(record, row, "column", self.findings)

    def check_ids(self) -> None:
        """Reports each id that several records have."""
        places = defaultdict(list)
        for record in self.records:
            places[record.id].append(record.place)
        self._refuse_repeats(places, "Rename or remove one.")

    def _refuse_repeats(self, places_by_id: Mapping[str, list[str]], remedy: str) -> None:
        for id_, places in places_by_id.items():
            if len(places) > 1:
                first, second, *rest = places
                self.refused.add(id_key(id_))
                others = some([first, *rest], 3)
                self.findings.error(f"{second}: duplicate id '{id_}', also at {others}. {remedy}")

    def join(self, tables: Sequence[Table], label_file: Table | None) -> None:
        """Adds what tables say. If the config's label file has labels, those in the folder give no labels."""
        for table in tables:
            self._join_table(table, may_label=label_file is None or "label" not in label_file.meanings)
        if label_file:
            self._join_table(label_file, may_label=True, is_named=True)
        for rows in self._rows.values():
            check_agreement(rows, self.findings)

    def _labelled_rows(self, table: Table) -> list[Row]:
        """A table's rows. Those of ADReSS's label file get AD for 1 and HC for 0, unless the config spells these."""
        rows = [row._replace(labels=self.spellings) for row in table.rows]
        if not layouts.is_adress_label_file(table.columns, (row.id for row in rows)):
            return rows
        spelled = self.spellings | set(map(label_key, self.corpus.ignore_labels))
        for row in rows:
            code = label_key(row.get("label"))
            if code not in spelled and label_key(layouts.ADRESS_CODES.get(code, code)) in spelled:
                row.cells["label"] = layouts.ADRESS_CODES[code]
        return rows

    def _join_table(self, table: Table, may_label: bool, is_named: bool = False) -> None:
        index = RecordIndex(self.records, [row.id for row in table.rows])
        is_used = is_named or any(index.find(row.id) for row in table.rows)
        if is_used and may_label and "label" in table.meanings:
            self.findings.note(f"{table.path} gave labels.")
            rows = self._labelled_rows(table)
        else:
            if is_used:
                self.findings.note(f"{table.path} gave demographics.")
            rows = [Row(row.place, row.cells | {"label": ""}) for row in table.rows]
        if is_used or not table.rows:
            self.findings.error(*table.bad_rows)
            self.columns |= table.columns
        unmatched = []
        for row in rows:
            records = index.find(row.id)
            for record in records:
                self._check_same_label(record, row)
                self._rows[record.id].append(row)
                describe(record, row, "label_file", self.findings)
            if records or id_key(row.id) in self.refused:
                continue
            if row.get("label"):
                self._report_no_transcript(row)
            else:
                unmatched.append(row.id)
        if unmatched:
            self._unmatched.append((table, unmatched))
            self.findings.leave_out(f"{table.path}: {len(unmatched)} rows match no transcript: {some(unmatched)}.")

    def _check_same_label(self, record: Record, row: Row) -> None:
        """Two rows for one transcript may spell its label differently, but must mean the same."""
        earlier = record.claims.get("label_file")
        if not earlier or not row.get("label"):
            return
        spellings = {label_key(row.get("label")), label_key(earlier.value)}
        if len(spellings) > 1 and not any(spellings <= label.spellings for label in self.labels):
            self.findings.error(
                f"{row.place}: duplicate id '{row.id}', labelled otherwise at {earlier.place}. Remove one of the rows."
            )

    def _report_no_transcript(self, row: Row) -> None:
        if label_key(row.get("label")) in map(label_key, self.corpus.ignore_labels):
            return
        message = (
            f"{row.place}: '{row.id}' has a label but no transcript. Add the transcript, correct the id, remove the "
            "row, or set skip_unreadable: true."
        )
        self.findings.unreadable(Unreadable(message), self.corpus.skip_unreadable)

    def _refuse_unmatched(self) -> None:
        """Rows without a transcript, beside transcripts without a row, show that ids are written in two ways."""
        for table, ids in self._unmatched:
            described = {id_ for id_, rows in self._rows.items() for row in rows if table.meanings <= set(row.cells)}
            without_row = [record.id for record in self.records if record.id not in described]
            if without_row and not self.corpus.skip_unreadable:
                self.findings.error(
                    f"{table.path}: {len(ids)} rows match no transcript ({some(ids, 3)}), and {len(without_row)} "
                    f"transcripts have no row ({some(without_row, 3)}). Write the ids as the transcripts have them, "
                    "and store them as text. If these are different people, remove the rows or set skip_unreadable: "
                    "true."
                )

    def _refuse_folders_of_people(self) -> None:
        """Refuses many folders with a few transcripts each, as in AD/P01/first.txt."""
        sizes = Counter(Path(record.place).parent for record in self.records)
        mean_size = sizes.total() / (len(sizes) or 1)
        if 1 < mean_size <= MOST_VISITS and len(sizes) > 2 * MOST_VISITS:
            folder, size = sizes.most_common(1)[0]
            self.findings.error(
                f"{folder}: this folder has {size} transcripts, and seems to be one person's. Say who is who in a "
                f"table of `id` and `participant` in {self.corpus.path}, so that each person stays in one fold."
            )

    def _refuse_unread_repeats(self) -> None:
        """Refuses a corpus without participants if a column that is not read shows that some may have several rows."""
        if any(record.participant for record in self.records):
            return
        self._refuse_folders_of_people()
        for path in self._table_files:
            cells = any_table(path, self.corpus.encoding)
            unread = {header: cells[header] for header in cells if column_key(header) not in self.columns}
            if found := repeats_column(unread):
                meaning, header = found
                named = named_columns(self._as_configured)
                line = columns_line(self.corpus, named | {"participant": header if meaning == "participant" else None})
                self.findings.error(
                    f"{path}: its column '{header}' suggests that some people have several transcripts, which must "
                    f"stay in one fold. Name the column that says who is who, with {line}. If each transcript is by "
                    "a different person, name the column of ids there."
                )

    def _read_label_file(self, path: Path) -> Table:
        """It needs no label column where the transcripts have labels, unless it holds some under another header."""
        is_labelled = any(record.claims for record in self.records)
        if is_labelled and not column_holding(self._named_labels, any_table(path, self.corpus.encoding)):
            return self.read_table(path)
        return self.read_table(path, "label") if self.needs_labels else self.read_table(path)

    def read(self) -> None:
        """Reads the corpus's folder or table, and joins its labels and demographics."""
        corpus = self.corpus  # with only the columns that the user has named
        root = Path(corpus.path).expanduser()
        tables = []
        if not root.exists():
            raise Unreadable(f"{root}: no such file or folder, from {Path.cwd()}. Correct the path of '{corpus.name}'.")
        if root.is_dir():
            tables = self.folder(root)
        elif root.suffix.lower() == CHAT:
            raise Unreadable(f"{root}: this is one transcript. Point the path of '{corpus.name}' at its folder.")
        else:
            self.table(root)
        self.check_ids()
        self.join(tables, self._read_label_file(Path(corpus.label_file).expanduser()) if corpus.label_file else None)
        self._refuse_unmatched()
        self._refuse_unread_repeats()
        named = named_columns(corpus)
        absent = [meaning for meaning, header in named.items() if column_key(header) not in self.columns]
        if absent and self.columns:
            headers = " or ".join(f"'{named[meaning]}'" for meaning in absent)
            advice = advise_correcting(corpus, self._table_files, absent)
            self.findings.error(f"{root}: no table has the column {headers}. {advice}")


def has_recordings(path: Path) -> bool:
    """Whether a folder holds any sound or video file."""
    return any(file.suffix.lower() in MEDIA for file in files_under(path))


def _note_visits(corpus: CorpusSettings, records: Sequence[Record], findings: Findings) -> None:
    """Says that ids were read as visits; or refuses that, if it makes a few people of many who differ."""
    numbered = [record for record in records if record.participant and not record.named_participant]
    people = len({record.participant for record in numbered})
    if people == len(numbered):
        return
    message = (
        f"{corpus.name}: {len(numbered)} ids such as {numbered[0].id} were read as visits of {people} participants."
    )
    descriptions = {(record.participant, record.label, record.sex) for record in numbered}
    if people**2 < len(numbered) and len(descriptions) > people:
        findings.error(f"{message} Their labels or sexes differ, so give a `participant` column.")
    else:
        findings.note(f"{message} If that is wrong, give a `participant` column.")


def _no_transcripts_message(corpus: CorpusSettings) -> str:
    message = f"{corpus.path}: no transcripts. Point `path` at a table with id and text, or at a folder of {KINDS}."
    if not corpus.audio and has_recordings(Path(corpus.path).expanduser()):
        message += " To transcribe its recordings, add `audio: {language: en}` to the config."
    return message


def read_corpus(
    corpus: CorpusSettings, labels: Sequence[Label], needs_labels: bool = True
) -> tuple[list[Record], Findings]:
    """A corpus's records in the order of their ids, and what reading it found. A recording has no words yet.

    Without `needs_labels`, as where a number is predicted, labels only describe the cohort.
    """
    reader = Reader(corpus, labels, needs_labels)
    try:
        reader.read()
    except Unreadable as error:
        reader.findings.error(*error.messages)
    records = assign_labels(reader.records, corpus, labels, reader.findings, needs_labels)
    read_further(records, reader.findings)
    join_participants(corpus.name, records, reader.findings)
    note_sources(corpus.name, records, reader.findings)
    _note_visits(corpus, records, reader.findings)
    if not records and not reader.has_refusals:
        reader.findings.error(_no_transcripts_message(corpus))
    return sorted(records, key=lambda record: record.id), reader.findings.merge()

"""Reads a CHAT file: the participant's speech in the chosen task, and what the headers say of them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.chat_tier import MalformedTier, clean_tier
from da4icl.corpus.decoding import TRANSCRIPT_BYTES, read_text
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.record import MODEL_WRITTEN, Claim, Record, clean_id, clean_sex, number_or_none
from da4icl.settings import Reading

_MAIN_TIER = re.compile(r"\*([^\s:]+) ?:(.*)", re.DOTALL)
_HEADER = re.compile(r"@([^:]*):?(.*)", re.DOTALL)
_INDENTED_TIER = re.compile(r"\s+(\*[A-Z\d_]+|%[a-z]\w*|@[A-Z]\w*):\s")


class Utterance(NamedTuple):
    line: int
    speaker: str
    tier: str
    gems: frozenset[str]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each tier or header with the number of its first line. An indented line continues the one before."""
    start, parts = 0, list[str]()
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if parts and (not line[0].isspace() or _INDENTED_TIER.match(line)):
            yield start, " ".join(parts)
            parts = []
        start = start if parts else number
        parts.append(line.strip())
    if parts:
        yield start, " ".join(parts)


def _gem_key(name: str) -> str:
    return " ".join(name.casefold().split())


class ChatFile:
    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.utterances: list[Utterance] = []
        self.roles: dict[str, str] = {}
        self.ids: dict[str, tuple[int, list[str]]] = {}  # each speaker's @ID: its line and its fields
        self.gems: set[str] = set()
        self.synthetic = False
        self.problems: list[str] = []
        self._open: set[str] = set()  # between @Bg and @Eg
        self._lazy: set[str] = set()  # from @G to the next gem
        self._declared: set[str] = set()  # by @Participants
        self._began: dict[str, int] = {}  # each gem's last first line
        lines = list(_lines(text))
        if not any(_MAIN_TIER.match(line) for _, line in lines):
            raise Unreadable(f"{path}: no CHAT utterance (*PAR: ...) in it. If it is plain text, name it .txt.")
        for number, line in lines:
            if line[0] == "@" and (header := _HEADER.match(line)):
                self._header(number, header[1].strip().casefold(), header[2].strip())
            elif tier := _MAIN_TIER.match(line):
                self.utterances.append(Utterance(number, tier[1], tier[2], frozenset(self._open | self._lazy)))
            elif line[0] == "*":
                self.problems.append(f"{path}:{number}: the speaker's code lacks its colon. Write it as in *PAR:.")
            elif not re.match(r"%\w+ ?:", line):
                self.problems.append(
                    f"{path}:{number}: the line starts with none of *PAR:, %tier: and @Header. "
                    "If it continues the line before, indent it with a tab."
                )

        self._check_whole()

    def _check_whole(self) -> None:
        for utterance in self.utterances:
            if self._declared and utterance.speaker.casefold() not in self._declared:
                self.problems.append(
                    f"{self.path}:{utterance.line}: {utterance.speaker} is not in @Participants. Correct one of them."
                )
        for gem in sorted(self._open):
            if self._began[gem] < max(self._began.values()):
                self.problems.append(
                    f"{self.path}:{self._began[gem]}: this @Bg has no @Eg, so later tasks would be part of it. Add one."
                )

    def _header(self, number: int, name: str, value: str) -> None:
        if name == "participants":
            self.roles |= {words[0]: words[-1] for entry in value.split(",") if (words := entry.split())}
            self._declared = {code.casefold() for code in self.roles}
        elif name == "id":
            fields = [field.strip() for field in value.split("|")] + [""] * 10
            self.ids[fields[2]] = number, fields
            self.roles.setdefault(fields[2], fields[7])
        elif name in ("g", "bg"):
            self.gems.add(_gem_key(value))
            self._began[_gem_key(value)] = number
            self._lazy = {_gem_key(value)} if name == "g" else set()
            self._open |= {_gem_key(value)} if name == "bg" else set()
        elif name == "eg":
            if value and _gem_key(value) not in self._open | self._lazy:
                self.problems.append(f"{self.path}:{number}: this @Eg ends no open gem. Give it its @Bg's name.")
            self._open, self._lazy = self._open - {_gem_key(value)} if value else set(), set()
        elif name == "comment":
            self.synthetic |= MODEL_WRITTEN in value
        elif name.split()[:1] in (["g"], ["bg"], ["eg"], ["id"]):
            self.problems.append(f"{self.path}:{number}: the header lacks its colon. Write it as in @G: Cookie.")

    def speaker(self, wanted: str | None) -> str:
        speaking = sorted({utterance.speaker for utterance in self.utterances})
        known = {code.casefold() for code in (*speaking, *self.roles)}
        if wanted or "par" in known:
            return (wanted or "PAR").casefold()
        participants = [code for code, role in self.roles.items() if role.casefold() == "participant"]
        if len(participants) != 1:
            raise Unreadable(
                f"{self.path}: no speaker is PAR, and {len(participants)} have the role Participant. "
                f"Set `speaker` (--speaker for `da4icl text`) to one of {', '.join(speaking)}."
            )
        return participants[0].casefold()


def _describe(record: Record, line: int, fields: list[str]) -> None:
    _, corpus, _, age, sex, group, _, _, education, *_ = fields
    if found := re.match(r"(\d+)(?:;(\d+))?", age):
        record.age = int(found[1]) + int(found[2] or 0) / 12
    record.sex = clean_sex(sex)
    if corpus.casefold() == "pitt":  # elsewhere this field is what its name says
        record.mmse = number_or_none(education)
    if group:
        record.claims["group"] = Claim(group, f"{record.place}:{line}")


def read_chat(path: Path, reading: Reading, findings: Findings) -> Record:
    text = read_text(path, findings)
    chat = ChatFile(path, text)
    if "@Begin" in text and "@End" not in text:
        findings.warnings.append(f"{path} has no @End, and may be cut off.")
    speaker, gem = chat.speaker(reading.speaker), _gem_key(reading.gem)
    if chat.gems and gem not in chat.gems:
        found = ", ".join(f"'{name}'" for name in sorted(chat.gems))
        raise Unreadable(
            *chat.problems, f"{path}: it has no gem '{gem}', only {found}. Set `gem` (--gem for `da4icl text`) to one."
        )
    said, size = [], 0
    for utterance in chat.utterances:
        if utterance.speaker.casefold() != speaker or (chat.gems and gem not in utterance.gems):
            continue
        try:
            if re.search(r"(?<![&\w])(\*[A-Z\d]{2,}|%[a-z]{3,4}):\s", utterance.tier):
                raise MalformedTier("another tier starts in the middle of it")
            said.append(clean_tier(utterance.tier, reading.pauses))
        except MalformedTier as error:
            chat.problems.append(f"{path}:{utterance.line}: {error}. Mend the line.")
            continue
        if (size := size + len(said[-1])) > TRANSCRIPT_BYTES:
            raise Unreadable(f"{path}:{utterance.line}: its repetitions come to over 5 MB of text. Mend them.")
    if chat.problems:
        raise Unreadable(*chat.problems)
    record = Record(clean_id(path.name), str(path), " ".join(filter(None, said)), synthetic=chat.synthetic)
    if not record.text:
        speaking = ", ".join(sorted({utterance.speaker for utterance in chat.utterances}))
        where = f" in the gem '{gem}'" if chat.gems else ""
        raise Unreadable(
            f"{path}: no participant speech: {speaker.upper()} says no word{where} (speakers: {speaking}). "
            "Set `speaker`, remove the file, or set skip_unreadable: true."
        )
    for code, (line, fields) in chat.ids.items():
        if code.casefold() == speaker:
            _describe(record, line, fields)
    return record

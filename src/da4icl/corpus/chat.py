"""Reads a CHAT file: the participant's speech in the chosen task, and what the headers say of them.

Cleaning keeps what was said, disfluencies included, and drops what a transcriber added, since error codes can give the
label away. The parser is our own because errors need line numbers and no line may be lost in silence. rustling, which
the tests compare it with, has no line numbers and drops a gem before the first utterance or a tier without its colon.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.files import clean_id, read_text
from da4icl.corpus.record import MODEL_WRITTEN, Cell, Record, clean_sex, number_or_none, within_range
from da4icl.corpus.speakers import check_prompts, check_share
from da4icl.corpus.words import PAUSE, normalise, words_of
from da4icl.delivery import Delivery, Spans
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import Reading

MOST_REPEATS = 1000
MOST_ADDED = 100_000  # characters that repeats may add to a transcript

# A time bullet: 1200_3400 between control characters, or an old %snd:"file"_1200_3400. An editor may have lost the
# control characters, or shown them as dots.
_BULLET = re.compile(
    r'\x15[^\x15]*\x15|[•·]\d+_\d+[•·]|[•·]?%(?:mov|snd):"[^"]{0,200}"_\d+_\d+[•·]?|(?<!\S)\d+_\d+(?!\S)'
)
_BULLET_TIMES = re.compile(r"(?<!\d)(?P<start>\d{1,9})_(?P<end>\d{1,9})\D?\D?$")  # milliseconds, at a bullet's end
_FILLER = re.compile(r"\W*&-.*|.*@fp\b.*")  # &-uh, or the older uh@fp
_TOKEN = re.compile(
    r"""
    (?P<bracket> \[ [^\[\]]* \] )                      # [/], [: boy], [x 3]
    | (?P<pause> \( (?: \.{1,3} | [\d:]*\d\.\d* ) \) )  # (..) or (1.5)
    | (?P<end> \+ ["/!.?]{0,4} [.?!] )                  # +... or +/.
    | (?P<linker> (?<!\S) \+ [<+,"^≈≋] )                 # +< and other marks of how a turn begins
    | (?P<open> [<‹] ) | (?P<close> [>›] )
    | (?P<stray> [\[\]\x15] )
    | (?P<comma> [,‡„，、،] )
    | (?P<stop> [.?!。？！؟] )
    # A word runs up to any of the above. A stop inside it, as in a.m, is part of it.
    | (?P<word> (?: (?! \(\.{1,3}\) | \+["/!.?]{1,4}(?!\w) ) [^\s\[\]<>‹›\x15,‡„，、،.?!。？！؟] | [.?!](?=\w) )+ )
    """,
    re.VERBOSE,
)
_STOPS = {".": ".", "?": "?", "!": "!", "。": ".", "？": "?", "！": "!", "؟": "?"}
# Marks of stress, laughter and yawning that Unicode counts as letters.
_LETTER_MARKS = dict.fromkeys(map(ord, "ˈˌːˑἩἡΫ"))

_MAIN_TIER = re.compile(r"\*(?P<speaker>[^\s:]+) ?:(?P<tier>.*)", re.DOTALL)  # *PAR: the boy .
_DEPENDENT_TIER = re.compile(r"%\w+ ?:")  # %mor: det|the n|boy
_HEADER = re.compile(r"@(?P<name>[^:]*):?(?P<value>.*)", re.DOTALL)  # @G: Cookie
# Any of those three after an indent, which then continues no line.
_INDENTED_TIER = re.compile(r"\s+(\*[A-Z\d_]+|%[a-z]\w*|@[A-Z]\w*):\s")
# The start of a tier within a line. `&*INV:` is a word that someone else puts in.
_INNER_TIER = re.compile(r"(?<![&\w])(\*[A-Z\d]{2,}|%[a-z]{3,4}):\s")
_WORD_START = re.compile(r"(?<!\S)[^\W\d]")  # a letter after a space
_AGE = re.compile(r"(?P<years>\d{1,9})(?:;(?P<months>\d{1,9}))?")  # 71;06.


class MalformedTier(ValueError):
    """A tier breaks the rules of CHAT. The message says how, without the file."""


def _is_part_of_word(character: str) -> bool:
    return character in " '-" or unicodedata.category(character).startswith(("L", "M", "N"))


def _spoken_words(word: str) -> list[str]:
    """The words that one CHAT word stands for."""
    word = re.sub(r"[⌈⌉⌊⌋]\d?", "", word)  # marks of overlapping speech
    if re.search(r"&[=*{}]", word) or re.match(r"\W*0", word):  # events, other speakers, and what was not said
        return []
    word = re.split(r"[@$]", word, maxsplit=1)[0]  # without a marker of its form or its part of speech
    # A repeated segment, as in ↫b-b↫boy, is a fragment for each time that it was said.
    word = re.sub("↫([^↫]*)↫", lambda segment: f" {segment[1].replace('-', ' ')} ", word)
    word = re.sub("[_+]", " ", word.replace("’", "'").translate(_LETTER_MARKS))
    letters = "".join(filter(_is_part_of_word, word))
    parts = (part.strip("-").lower() for part in letters.split())
    return ["xxx" if part in ("xx", "yy", "yyy") else part for part in parts if part.strip("'") and part != "www"]


def _times_said(bracket: str) -> int | None:
    """The N of a bracket [x N], or None for any other bracket."""
    if not re.match(r"\[\s*[x×](?![^\W\d])", bracket, re.IGNORECASE):
        return None
    count = re.fullmatch(r"\[\s*[x×]\s*(\d{1,9})\s*\]", bracket, re.IGNORECASE)
    if not count or not 1 <= int(count[1]) <= MOST_REPEATS:
        raise MalformedTier(f"a repetition must be [x N] with N from 1 to {MOST_REPEATS:,}")
    return int(count[1])


def _items(tier: str, pauses: bool) -> list[str]:
    """Words and punctuation, with repetitions written out."""
    items: list[str] = []
    groups: list[int] = []  # where each open <group> starts
    added_characters = 0
    scope = 0  # where the word or group starts that a following bracket is about
    for token in _TOKEN.finditer(_BULLET.sub(" ", tier)):
        text = token[0]
        match token.lastgroup:
            case "bracket":
                if times := _times_said(text):
                    repeated = items[scope:] if times > 1 else []
                    added_characters += sum(len(item) + 1 for item in repeated) * (times - 1)
                    if added_characters > MOST_ADDED:
                        raise MalformedTier(f"its repetitions come to over {MOST_ADDED:,} characters")
                    items += repeated * (times - 1)
            case "pause" if pauses:
                items.append(PAUSE)
            case "end":
                items.append(text[-1])
            case "open":
                groups.append(len(items))
            case "close":
                if not groups:
                    raise MalformedTier(f"a {text} closes no group")
                scope = groups.pop()
            case "stray":
                raise MalformedTier("a square bracket or a time bullet is not closed, or not opened")
            case "comma":
                items.append(",")
            case "stop":
                items.append(_STOPS[text])
            case "word":
                scope = len(items)
                items += _spoken_words(text)
    if groups:
        raise MalformedTier("a < opens a group that is not closed")
    return items


def clean_tier(tier: str, pauses: bool = False) -> str:
    """An utterance as plain text; empty if it has no word."""
    parts: list[str] = []
    for item in _items(unicodedata.normalize("NFC", tier), pauses):
        if item not in (".", "?", "!", ","):
            parts.append(normalise(item))
        elif parts and parts[-1] != PAUSE and parts[-1][-1] not in ".?!":
            parts[-1] = parts[-1].rstrip(",") + item
        elif parts and parts[-1] == PAUSE and item != ".":
            parts[-1] += item
    return " ".join(parts) if any(part.strip(".?!,") for part in parts) else ""


def marks_in_tiers(tiers: Iterable[str]) -> Delivery:
    """The pauses and fillers that a transcriber marked in these tiers."""
    pauses = 0
    fillers = []
    for tier in tiers:
        for token in _TOKEN.finditer(_BULLET.sub(" ", unicodedata.normalize("NFC", tier))):
            if token.lastgroup == "pause":
                pauses += 1
            elif token.lastgroup == "word" and _FILLER.fullmatch(token[0]):
                fillers.append(" ".join(_spoken_words(token[0])))
    return Delivery(pauses=pauses, marked_fillers=tuple(filter(None, fillers)))


def _times_of_tier(tier: str) -> Spans:
    """When a tier's time bullets say that it was spoken. One that does not end after its start says nothing."""
    spans = []
    for bullet in _BULLET.findall(tier):
        times = _BULLET_TIMES.search(bullet)
        if times and int(times["start"]) < int(times["end"]):
            spans.append((int(times["start"]) / 1000, int(times["end"]) / 1000))
    return tuple(spans)


class Utterance(NamedTuple):
    """A main tier, with the gems that it stands in. A gem is a named part of a session, such as a task."""

    line: int
    speaker: str
    tier: str
    gems: frozenset[str]


class _IdFields(NamedTuple):
    """The fields of an @ID header, in their order. Writers leave out the last ones."""

    language: str = ""
    corpus: str = ""
    code: str = ""
    age: str = ""
    sex: str = ""
    group: str = ""
    status: str = ""
    role: str = ""
    education: str = ""


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each tier or header with the number of its first line. An indented line continues the one before."""
    first_number = 0
    parts: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if parts and (not line[0].isspace() or _INDENTED_TIER.match(line)):
            yield first_number, " ".join(parts)
            parts = []
        if not parts:
            first_number = number
        parts.append(line.strip())
    if parts:
        yield first_number, " ".join(parts)


def _gem_key(name: str) -> str:
    return " ".join(name.casefold().split())


class ChatFile:
    """A CHAT file's utterances and headers, and the problems with its structure."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.utterances: list[Utterance] = []
        self.roles: dict[str, str] = {}  # by each speaker's code
        self.ids: dict[str, tuple[int, _IdFields]] = {}  # each speaker's @ID: its line and its fields
        self.gems: set[str] = set()
        self.nested: set[tuple[str, str]] = set()  # a @G, and a @Bg inside it
        self.synthetic = False
        self.problems: list[str] = []
        self._open_gems: set[str] = set()  # between @Bg and @Eg
        self._lazy_gems: set[str] = set()  # from @G to the next @G
        self._gem_starts: dict[str, int] = {}  # the line on which each gem last began
        self._declared_speakers: set[str] = set()  # by @Participants

        lines = list(_lines(text))
        if not any(_MAIN_TIER.match(line) for _, line in lines):
            raise Unreadable(f"{path}: no CHAT utterance (*PAR: ...) in it. If it is plain text, name it .txt.")
        for number, line in lines:
            self._add_line(number, line)
        self._check_speakers()
        self._check_gems_end()

    def _report(self, number: int, problem: str) -> None:
        self.problems.append(f"{self.path}:{number}: {problem}")

    def _add_line(self, number: int, line: str) -> None:
        if header := _HEADER.match(line):
            self._add_header(number, header["name"].strip().casefold(), header["value"].strip())
        elif main_tier := _MAIN_TIER.match(line):
            gems = frozenset(self._open_gems | self._lazy_gems)
            self.utterances.append(Utterance(number, main_tier["speaker"], main_tier["tier"], gems))
        elif line.startswith("*"):
            self._report(number, "the speaker's code lacks its colon. Write it as in *PAR:.")
        elif not _DEPENDENT_TIER.match(line):
            self._report(
                number,
                "the line starts with none of *PAR:, %tier: and @Header. "
                "If it continues the line before, indent it with a tab.",
            )

    def _add_header(self, number: int, name: str, value: str) -> None:
        if name == "participants":
            for entry in filter(str.strip, value.split(",")):  # PAR Anna Participant
                words = entry.split()
                self.roles[words[0]] = words[-1]
            self._declared_speakers = {code.casefold() for code in self.roles}
        elif name == "id":
            person = _IdFields(*map(str.strip, value.split("|")[: len(_IdFields._fields)]))
            self.ids[person.code] = number, person
            self.roles.setdefault(person.code, person.role)
        elif name in ("g", "bg"):
            self._begin_gem(number, _gem_key(value), is_lazy=name == "g")
        elif name == "eg":
            self._end_gem(number, _gem_key(value))
        elif name == "comment":
            self.synthetic |= MODEL_WRITTEN in value
        elif name and name.split()[0] in ("g", "bg", "eg", "id"):
            self._report(number, "the header lacks its colon. Write it as in @G: Cookie.")

    def _begin_gem(self, number: int, gem: str, is_lazy: bool) -> None:
        self.gems.add(gem)
        self._gem_starts[gem] = number
        if is_lazy:
            self._lazy_gems = {gem}
        else:
            self.nested |= {(outer, gem) for outer in self._lazy_gems}
            self._open_gems.add(gem)

    def _end_gem(self, number: int, gem: str) -> None:
        """An @Eg without a name ends all that a @Bg began, or else the @G."""
        if gem and gem not in self._open_gems | self._lazy_gems:
            self._report(number, "this @Eg ends no open gem. Give it its @Bg's name.")
        ended = {gem} if gem else set(self._open_gems or self._lazy_gems)
        self._open_gems -= ended
        self._lazy_gems -= ended

    def _check_speakers(self) -> None:
        for utterance in self.utterances:
            if self._declared_speakers and utterance.speaker.casefold() not in self._declared_speakers:
                self._report(utterance.line, f"{utterance.speaker} is not in @Participants. Correct one of them.")

    def _check_gems_end(self) -> None:
        for gem in sorted(self._open_gems):
            start = self._gem_starts[gem]
            if start < max(self._gem_starts.values()):
                self._report(start, "this @Bg has no @Eg, so later tasks would be part of it. Add one.")

    @property
    def speaking(self) -> list[str]:
        """The codes of those who say something, in order."""
        return sorted({utterance.speaker for utterance in self.utterances})

    def speaker(self, wanted: str | None) -> str:
        """The participant's code in lower case: the wanted one, or PAR, or the only one with that role."""
        codes = {code.casefold() for code in (*self.speaking, *self.roles)}
        if wanted or "par" in codes:
            return (wanted or "PAR").casefold()
        participants = [code for code, role in self.roles.items() if role.casefold() == "participant"]
        if len(participants) != 1:
            raise Unreadable(
                f"{self.path}: no speaker is PAR, and {len(participants)} have the role Participant. "
                f"Set `speaker` (--speaker for `da4icl text`) to one of {', '.join(self.speaking)}."
            )
        return participants[0].casefold()


def _utterances_in(chat: ChatFile, gem: str, findings: Findings) -> list[Utterance]:
    """The utterances of one gem; or all of them, if no gem is chosen or the file has none."""
    if inner_gems := sorted(inner for outer, inner in chat.nested if outer == gem and inner != gem):
        text = "A gem that begins inside the chosen one was kept as part of it, in {cases}. Start another task with @G."
        findings.warn(Case(text, str(chat.path), ", ".join(inner_gems)))
    if not gem or not chat.gems:
        return chat.utterances
    if gem not in chat.gems:
        names = ", ".join(f"'{name}'" for name in sorted(chat.gems))
        raise Unreadable(
            *chat.problems,
            f"{chat.path}: it has no gem '{gem}', only {names}. "
            "Set `gem` (--gem for `da4icl text`) to one, or '' for all.",
        )
    return [utterance for utterance in chat.utterances if gem in utterance.gems]


def _clean_text(chat: ChatFile, utterances: Sequence[Utterance], pauses: bool) -> str:
    """The utterances as one plain text. It refuses a file that has any problem, with all of them."""
    texts = []
    added_characters = 0
    for utterance in utterances:
        place = f"{chat.path}:{utterance.line}"
        try:
            if _INNER_TIER.search(utterance.tier):
                raise MalformedTier("another tier starts in the middle of it")
            text = clean_tier(utterance.tier, pauses)
        except MalformedTier as error:
            chat.problems.append(f"{place}: {error}. Fix the line.")
            continue
        added_characters += max(len(text) - len(utterance.tier), 0)
        if added_characters > MOST_ADDED:
            raise Unreadable(f"{place}: repetitions add over {MOST_ADDED:,} characters. Fix them.")
        texts.append(text)
    if chat.problems:
        raise Unreadable(*chat.problems)
    return " ".join(filter(None, texts))


def _delivery(chat: ChatFile, spoken: Sequence[Utterance]) -> Delivery:
    """The marks and times of the participant's utterances, which are among the file's.

    A turn ends wherever it is not known that the participant was silent: at someone else's utterance, at one of another
    gem, at one without times or words, and where the times go back, as they do at a new recording.
    """
    lines = {utterance.line for utterance in spoken}
    turns: list[list[tuple[float, float]]] = [[]]
    untimed_words = 0
    gems: frozenset[str] = frozenset()
    for utterance in chat.utterances:
        words = len(words_of(clean_tier(utterance.tier))) if utterance.line in lines else 0
        spans = _times_of_tier(utterance.tier) if words else ()
        if not spans:
            untimed_words += words
        if not spans or utterance.gems != gems or (turns[-1] and spans[0] < turns[-1][-1]):
            turns.append([])
        turns[-1] += spans
        gems = utterance.gems
    marks = marks_in_tiers(utterance.tier for utterance in spoken)
    return replace(marks, turns=tuple(tuple(sorted(turn)) for turn in turns if turn), untimed_words=untimed_words)


def _word_count(utterances: Sequence[Utterance]) -> int:
    """Roughly how many words these utterances have."""
    return sum(len(_WORD_START.findall(utterance.tier)) for utterance in utterances)


def _describe(record: Record, person: _IdFields, place: str, findings: Findings) -> None:
    """Adds what the participant's @ID says of them."""
    if age := _AGE.match(person.age):
        years = int(age["years"]) + int(age["months"] or 0) / 12
        record.age = within_range("age", years, person.age, place, findings)
    record.sex = clean_sex(person.sex)
    # Pitt keeps the MMSE in the field for education. Elsewhere that field is what its name says.
    mmse = number_or_none(person.education)
    if person.corpus.casefold() == "pitt" and mmse is not None:
        record.mmse = within_range("mmse", mmse, person.education, place, findings)
    if person.group:
        record.given_labels["group"] = Cell(person.group, place)


def read_chat(path: Path, reading: Reading, findings: Findings) -> Record:
    """The participant's speech in a CHAT file, with their age, sex and group."""
    text = read_text(path, encoding=reading.encoding)
    chat = ChatFile(path, text)
    if "@Begin" in text and "@End" not in text:
        findings.warn(f"{path} has no @End, and may be cut off.")
    speaker = chat.speaker(reading.speaker)
    gem = _gem_key(reading.gem)
    utterances = _utterances_in(chat, gem, findings)
    participants_utterances = [utterance for utterance in utterances if utterance.speaker.casefold() == speaker]
    speech = _clean_text(chat, participants_utterances, reading.pauses)
    if not speech:
        where = f" in the gem '{gem}'" if gem and chat.gems else ""
        raise Unreadable(
            f"{path}: no participant speech: {speaker.upper()} says no word{where} "
            f"(speakers: {', '.join(chat.speaking)}). Set `speaker`, remove the file, or set skip_unreadable: true."
        )
    check_share(_word_count(participants_utterances), _word_count(utterances), str(path), reading, findings)
    check_prompts(speech, str(path), reading, findings, is_marked=True)
    delivery = _delivery(chat, participants_utterances)
    record = Record(clean_id(path.name), str(path), speech, synthetic=chat.synthetic, delivery=delivery)
    for code, (line, person) in chat.ids.items():
        if code.casefold() == speaker:
            _describe(record, person, f"{path}:{line}", findings)
    return record

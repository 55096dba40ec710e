"""Who says what in a transcript's lines, and the refusal of text that may hold the examiner's words.

One grammar serves every format: an optional time, an optional speaker, and words. Only structure counts. A time or a
name is a label where it opens a line as labels do, and speech anywhere else.

The examiner's words are errors of the whole study, which `skip_unreadable` does not cover. Patients need more prompting
than controls, so leaving out the transcripts with prompts would bias the cohort. `one_speaker` turns these errors off.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from da4icl.corpus.words import PAUSE, drop_phrases
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import Reading

PARTICIPANT = ("par", "participant", "patient", "subject")
EXAMINER = ("inv", "investigator", "examiner", "interviewer", "clinician", "doctor", "nurse", "researcher")
UNATTRIBUTED = "unattributed"
# A name that says what someone is: `PAR`, `Doctor 2`, `SPEAKER_01`, `Speaker A`.
ROLE = rf"(?:{'|'.join((*PARTICIPANT, *EXAMINER))})(?:[ _]?\d)?|(?:speaker|spk)[ _]?(?:\w\d?|\?)|unknown[ _]speaker"

_CLOCK = r"\d{1,3}:[0-5]\d(?::[0-5]\d)?(?:[.,:;]\d{1,6})?"  # 1:02 or 00:01:02.500
_MOMENT = rf"(?:{_CLOCK}|\d{{1,6}}[.,]\d{{1,6}} ?s?|\d{{1,8}} ?m?s)"  # that, or 1.5, 2 s or 1500ms
SPAN = rf"{_MOMENT} {{0,3}}(?:--?>|→|[-–—]|to) {{0,3}}{_MOMENT}"  # 0:01 - 0:03
_SECONDS = r"\d{1,6}(?:\.\d{1,6})?s"
_TIME = rf"(?:{SPAN}|{_CLOCK}|{_SECONDS})"
# A time in brackets, or as f4 and Whisper's tokens write it: [0:01], #00:00:01-5#, <|1.00|>. These are never speech.
STAMP = rf"\[ ?(?:{_TIME}|\d+\.\d+) ?\]|\({_TIME}\)|#{_CLOCK}(?:-\d)?#|<\|\d+\.\d+\|>"
# Times that no one says: two with an arrow between, or one with three parts or a leading zero.
PRECISE = rf"{_MOMENT} {{0,3}}(?:--?>|→) {{0,3}}{_MOMENT}|(?:\d+:\d\d[:.,]\d|00?:\d\d)[\d:.,;]*(?: ?[-–] ?{_CLOCK})?"
# What is surely a time at the start of a line, with the dash, colon or bar after it.
_LEADING_TIME = re.compile(rf"(?:{STAMP}|(?:{PRECISE})(?![^\s:|-]))(?:\s*[-–—:|](?=\s))?\s*")
# What could also be speech: 2:00, 2:00 - 2:30, or two decimals.
_BARE_TIME = re.compile(rf"(?:{_CLOCK}(?: ?[-–] ?{_CLOCK})?|\d+\.\d+s?\s+(?:[-–] )?\d+\.\d+s?)(?:\s*[-–—:|])?(?:\s+|$)")
_FIELD_TIME = re.compile(rf"[\d:.,]+|{SPAN}|{STAMP}")  # all that a column of times may hold

_NAME = r"[^\s:：?!\[\]<>\"][^:：?!\[\]<>\"\t]{0,70}?"  # a short text without the marks that no name has
_WHEN = rf"(?:\s{{0,9}}(?:{STAMP})|\s{{1,9}}{_CLOCK})"  # a time after a name
# Markdown's * and _ may stand around a label. A colon in a web address or a time ends none.
_NAME_AND_COLON = re.compile(
    rf"[*_]{{0,2}}\[?(?P<name>{_NAME})\]?{_WHEN}?[*_]{{0,2}} ?(?::(?!//|\d\d)|：)[*_]{{0,2}}(?P<words>.*)"
)
_LABELS = [
    _NAME_AND_COLON,  # Dr Lee (0:01): words
    # [PAR] words
    re.compile(rf"[\[(](?P<name>(?i:{ROLE}))[\])](?P<words>.*)"),
    # PAR - words, or a role before a tab or alone on its line
    re.compile(rf"[*_]{{0,2}}(?P<name>(?i:{ROLE}))[*_]{{0,2}}{_WHEN}?(?:\t|\s+[-–—]+\s|$)(?P<words>.*)"),
    # Dr Lee  0:01, alone on its line
    re.compile(rf"(?P<name>{_NAME})(?:\s{{0,9}}(?:{STAMP})|(?:\s{{2,9}}|\t){_CLOCK})(?P<words>)"),
]
_NAME_PARTICLES = ("de", "del", "da", "di", "van", "von", "der", "la", "le", "al")

SMALL_SHARE = 1 / 3
IF_ALONE = "If only the participant speaks, set `one_speaker: true` (--one-speaker for `da4icl predict`)."

# What an examiner says to begin or prolong a description. What a participant also says is not among them, such as
# "is that all?", "what do you see", "anything else?" and "tell me what to do".
_PROMPTS = (
    r"tell me (?:about )?(?:everything|all (?:of )?the (?:action|things)|all (?:that )?you)",
    r"tell me (?:about )?what(?: else)?(?: you(?: can)? see|(?: is|'s) (?:going on|happening))",
    r"(?:everything|anything else) (?:that )?you (?:can )?see (?:going on|happening)",
    r"you see (?:going on|happening) in (?:this|that|the) picture",
    r"what else (?:do you see|can you see|can you tell me)",
    r"(?:do|can) you see anything else|can you tell me (?:any ?)?(?:more|anything else)",
    r"is there anything else(?! (?:that )?(?:i|to|you (?:want|need)|you(?: would|'d) like me)\b)",
    r"i(?: want|'d like| would like) you to (?:tell me|describe|(?:\w+ a )?look at th\w+ picture)",
    r"(?:please|can you|could you) describe (?:this picture|the picture|what|everything)",
    r"i(?:'m| am) going to show you a picture",
    r"what do you see (?:going on |happening )?in th\w+ picture|tell me (?:the|a|this) story",
    r"(?:me )?conte(?:-me)? (?:a|uma|essa|esta) hist[oó]ria|cu[eé]nt[ae]me (?:la|una|esta) historia",
    r"(?:d[ií]game|dime|cu[eé]nt[ae]me|descr[ií]b[ae](?:me)?) todo lo que",
    r"(?:me (?:diga|conte|fale)|(?:diga|conte)-me|descreva) tudo (?:o )?que",
    r"(?:dites|racontez|décrivez)-moi tout ce",
    r"(?:erzählen|sagen|beschreiben) sie (?:mir )?(?:bitte )?alles",
)
_PROMPT = re.compile(rf"\b(?:{'|'.join(_PROMPTS)})\b|告[诉訴]我[你您]所?看到")


class Line(NamedTuple):
    """A line of a transcript as a reader gives it. Its words may still open with a time or a label."""

    number: int  # in the file, or 0 where that means nothing
    words: str
    speaker: str | None = None  # where the file's format gives one
    is_cue: bool = False  # it has a time of its own


class Turn(NamedTuple):
    """A line without its time and its label."""

    number: int
    speaker: str | None  # as `speaker_key` gives it
    words: str
    written: str = ""  # the speaker, as this line has it


def speaker_key(name: str) -> str:
    """`Dr Lee`, `DR_LEE` and `*dr lee:` are one speaker, and so are `1`, `SPEAKER_1` and `Speaker 01`."""
    key = re.sub(r"\W+", "_", name).strip("_").casefold()
    return re.sub(r"^(?:speaker_?)?0*(\d+)$", r"speaker_\1", key)


def is_role(name: str) -> bool:
    """Whether a name says what someone is, as `PAR`, `Doctor` and `Speaker 2` do."""
    return bool(re.fullmatch(ROLE, name.strip(), re.IGNORECASE))


def _is_name(label: str) -> bool:
    """Whether a label is capitalised like a name, as in `Dr. van Dam (she/her)`, `P2` or `Moss, Owen`."""
    words = re.sub(r"\([^()]*\)$", "", label).split()
    main_words = [word for word in words if word not in _NAME_PARTICLES]
    ends_sentence = any(len(word) > 5 and word.endswith(".") for word in words)
    if ends_sentence or not 0 < len(main_words) <= 4:
        return False
    first, *others = main_words
    return first[0].isupper() and all(word[0].isupper() or word[0].isdigit() for word in others)


def _leading_time(words: str, most_are_timed: bool) -> re.Match[str] | None:
    """A bare time such as 2:00 is speech, unless it stands alone or before a speaker, or opens most lines."""
    if time := _LEADING_TIME.match(words):
        return time
    time = _BARE_TIME.match(words)
    if not time:
        return None
    rest = words[time.end() :]
    label = _NAME_AND_COLON.fullmatch(rest)
    return time if most_are_timed or not rest or is_role(label["name"] if label else rest) else None


def _without_times(lines: Sequence[Line]) -> Iterator[Line]:
    """The lines without the times that open them. One that had a time is marked as a cue."""
    most_are_timed = sum(bool(_BARE_TIME.match(line.words)) for line in lines) > max(len(lines) / 2, 1)
    for line in lines:
        *fields, last_field = (field.strip() for field in line.words.split("\t"))
        times = [field for field in fields if _FIELD_TIME.fullmatch(field)]
        names = [field for field in fields if field and not _FIELD_TIME.fullmatch(field)]
        if not line.speaker and len(times) >= 2:  # columns, as ELAN and Audacity export them
            has_no_words = 0 < len(names) < 3 and _FIELD_TIME.fullmatch(last_field)
            if not has_no_words:
                yield Line(line.number, last_field, names[0] if names else None, is_cue=True)
        elif time := _leading_time(line.words, most_are_timed):
            yield line._replace(words=line.words[time.end() :], is_cue=True)
        else:
            yield line


def _split_at_labels(lines: Sequence[Line], speaker: str | None) -> Iterator[Line]:
    """Splits lines that hold several turns. A known name counts at the start of a sentence, in capitals anywhere."""
    names = f"{ROLE}|{re.escape(speaker)}" if speaker else ROLE
    after_sentence = rf"(?<=[.?!] )(?=[*\[]?(?i:{names})\]?[ \t]?:)"
    in_capitals = r"(?<=\s)(?=[*\[]?(?:PAR|INV|SPEAKER_\d+)\]?:)"
    before_label = re.compile(f"{after_sentence}|{in_capitals}")
    for line in lines:
        first, *others = [line.words] if line.speaker else before_label.split(line.words)
        yield line._replace(words=first)
        for words in others:
            yield Line(line.number, words)


def _possible_label(line: Line) -> re.Match[str] | None:
    if not line.speaker:
        for pattern in _LABELS:
            if label := pattern.fullmatch(line.words):
                return label
    return None


def _name_in(label: re.Match[str]) -> str:
    return label["name"].strip("*_ ")


def _speakers_names(lines: Sequence[Line], labels: Sequence[re.Match[str] | None], wanted: str | None) -> set[str]:
    """Which names in the lines' possible labels are speakers, and not words before a colon."""
    counts = Counter(_name_in(label) for label in labels if label)
    cue_labels = [label for line, label in zip(lines, labels, strict=True) if line.is_cue]
    labels_every_cue = bool(cue_labels) and all(cue_labels)
    speakers = {name for name in counts if is_role(name) or speaker_key(name) == wanted}

    capitalised = {name for name in counts if _is_name(name)}
    if speakers or labels_every_cue or sum(counts[name] for name in capitalised) >= 2:
        speakers |= capitalised

    # Names in lower case or in a script without capitals show by their repeating, or by the company they keep.
    labels_most_lines = 3 * counts.total() >= 2 * sum(bool(line.words) for line in lines)
    short = {name for name in counts if len(name.split()) <= 4 and not re.search(r"[.,] \w+ ", name)}
    regular = {name for name in short if counts[name] > 1 or (labels_every_cue and len(cue_labels) > 1)}
    if labels_most_lines and regular:
        caseless = {name for name in short if name.upper() == name.lower()}
        speakers |= regular | caseless
    return speakers


def _turn(line: Line, label: re.Match[str] | None) -> Turn:
    name = label["name"] if label else line.speaker
    words = label["words"] if label else line.words
    if not name:
        return Turn(line.number, None, words.strip())
    return Turn(line.number, speaker_key(name), words.strip(), name.strip("*_ "))


def _refuse_prose(
    lines: Sequence[Line], labels: Sequence[re.Match[str] | None], turns: Sequence[Turn], wanted: set[str], place: str
) -> None:
    """`First: the boy` after a participant's turn reads as a speaker, and may well be the sentence going on."""
    if all(turn.words[0].islower() for turn in turns if turn.speaker in wanted and turn.words):
        return  # a turn that opens in lower case is then no sign
    previous_speaker = None
    speakers_so_far = set(wanted)
    for line, label, turn in zip(lines, labels, turns, strict=True):
        if label and previous_speaker in wanted and turn.speaker not in speakers_so_far and not line.is_cue:
            name = _name_in(label)
            if not is_role(name) and not name.isupper() and turn.words[:1].islower():
                raise Unreadable(
                    f"{at(place, line.number)}: '{name}:' could be a speaker or the participant's own word. "
                    "Join the line to the one before, or write the speaker in capitals."
                )
        previous_speaker = turn.speaker or previous_speaker
        speakers_so_far.add(turn.speaker or "")


def _with_speakers(lines: Sequence[Line], turns: Sequence[Turn], place: str) -> Iterator[Turn]:
    """Gives each turn without a label the speaker before it.

    But where a recogniser names the speaker of every cue, one without a name is no one's.
    """
    is_diarised = any(line.words.startswith("[SPEAKER_") for line in lines)
    cues = [turn for line, turn in zip(lines, turns, strict=True) if line.is_cue]
    repeats_names = any(cue.speaker and cue.speaker == after.speaker and cue.words for cue, after in pairwise(cues))
    speaker = None
    for line, turn in zip(lines, turns, strict=True):
        is_cue = line.is_cue or (is_diarised and not cues)
        if turn.speaker:
            speaker = turn.speaker
        elif turn.words and is_cue and (is_diarised or repeats_names or not speaker):
            speaker = UNATTRIBUTED
        if not speaker and turn.words:
            raise Unreadable(f"{place}: it has speaker prefixes, but its first words have none. Give them one.")
        yield turn._replace(speaker=speaker or UNATTRIBUTED)


def participant_keys(speaker: str | None) -> set[str]:
    """The speakers' keys that mean the participant, given the setting `speaker`."""
    return {speaker_key(speaker)} if speaker else set(PARTICIPANT)


def turns_of(given: Sequence[Line], place: str, speaker: str | None) -> list[Turn]:
    """Each of the given lines' words, with its speaker's key. If any has a speaker, all do."""
    lines = [line._replace(words=line.words.strip()) for line in given if line.words.strip()]
    lines = list(_without_times(lines))
    lines = list(_split_at_labels(lines, speaker))
    possible_labels = list(map(_possible_label, lines))
    names = _speakers_names(lines, possible_labels, speaker_key(speaker) if speaker else None)
    labels = [label if label and _name_in(label) in names else None for label in possible_labels]
    turns = list(map(_turn, lines, labels))
    if not any(turn.speaker for turn in turns):
        return turns
    _refuse_prose(lines, labels, turns, participant_keys(speaker), place)
    return list(_with_speakers(lines, turns, place))


def at(place: str, number: int) -> str:
    """A place with a line's number after it. A place in a table already has its row's line."""
    return place if not number or re.search(r":\d+$", place) else f"{place}:{number}"


def is_numbered(speaker: str | None) -> bool:
    """Whether this is a name such as SPEAKER_01, B or PAR1. Recognisers give those anew in each file."""
    return bool(speaker and re.fullmatch(r"(?:speaker_?|spk_?)?[a-z]|(?:speaker|spk|par|s)_?\d+", speaker_key(speaker)))


def check_prompts(text: str, place: str, reading: Reading, findings: Findings, is_marked: bool) -> None:
    """Refuses a cleaned text that has an examiner's prompt after `drop_phrases`.

    If `is_marked`, the text is one speaker's turns, and that is trusted unless a recogniser told the speakers apart.
    """
    if reading.one_speaker or (is_marked and not is_numbered(reading.speaker)):
        return
    words = drop_phrases(text, reading.drop_phrases).replace(PAUSE, " ").replace(",", " ").split()
    if prompt := _PROMPT.search(" ".join(words)):
        way_out = "Check `speaker`, and the speaker of that turn" if is_marked else "Mark the speakers (INV:, PAR:)"
        template = (
            f"The examiner's words would be scored as the participant's in {{cases}}. {way_out}, or list the "
            f"examiner's sentences in `drop_phrases`. {IF_ALONE}"
        )
        findings.error(Case(template, place, f"'{prompt[0]}'"))


def check_share(own: float, total: float, place: str, reading: Reading, findings: Findings) -> None:
    """Refuses a file in which a numbered speaker, chosen for all files at once, says little and may be the examiner.

    `own` and `total` are what that speaker and all speakers say, in words or seconds.
    """
    is_a_guess = is_numbered(reading.speaker) and not reading.speaker_file and not reading.one_speaker
    if is_a_guess and own < SMALL_SHARE * total:
        template = (
            "The chosen `speaker` has under a third of the speech in {cases}, and may be the examiner: recognisers "
            "number the speakers anew in each file. Name each file's participant in a `speaker_file`."
        )
        findings.error(Case(template, place, f"{own / total:.0%}"))


def refuse_mixed(problem: str, place: str, reading: Reading, findings: Findings) -> None:
    """Refuses a file whose speakers are not told apart. `problem` has {cases} for the files, and the way out."""
    if not reading.one_speaker:
        findings.error(Case(f"{problem} {IF_ALONE}", place))

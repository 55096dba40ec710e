"""Keeps the participant's turns of a transcript with speakers, such as `INV:` and `PAR:`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from da4icl.corpus.grammar import EXAMINER as EXAMINER
from da4icl.corpus.grammar import PARTICIPANT, UNATTRIBUTED, Line, Turn, is_role, speaker_key, turns_of
from da4icl.corpus.problems import Findings, OneOf, Unreadable
from da4icl.corpus.words import count_words

SMALL_SHARE = 1 / 3


def lines_of(text: str) -> list[Line]:
    return [Line(number, words) for number, words in enumerate(text.split("\n"), 1)]


def check_share(words: Mapping[str, int], chosen: str, place: str, findings: Findings, unit: str = "words") -> None:
    """Recognisers number speakers anew in each file, so one setting can pick the examiner in some."""
    if words[chosen] < SMALL_SHARE * sum(words.values()) and words[chosen] < max(words.values()):
        kind = (
            "The chosen speaker says few of the words in {cases}. If that is the examiner, name each file's speaker "
            "with `speaker_file`."
        )
        findings.warnings.append(OneOf(kind, f"{place} ({words[chosen]} of {sum(words.values())} {unit})"))


def participants(turns: Sequence[Turn], place: str, speaker: str | None, findings: Findings) -> list[Turn]:
    words: Counter[str] = Counter()
    for turn in turns:
        words.update({turn.speaker: count_words(turn.words)} if turn.speaker and turn.words else {})
    if not words:
        if speaker:
            kind = "`speaker` is set, but no speakers are marked in {cases}, so all words were kept."
            findings.warnings.append(OneOf(kind, place))
        return list(turns)
    wanted = {speaker_key(speaker)} if speaker else set(PARTICIPANT)
    if not wanted & words.keys():
        names = dict.fromkeys(turn.written for turn in turns if turn.speaker in words and turn.written)
        raise Unreadable(
            f"{place}: no participant speech: its speakers are {', '.join(sorted(names))}. "
            "Set `speaker` (--speaker for `da4icl text`) to the participant's. If they are words, join the lines."
        )
    if speaker:
        check_share(words, speaker_key(speaker), place, findings)
    # These could also be the participant's own words, so that dropping them is never silent.
    if doubtful := [key for key in words.keys() - wanted if key == UNATTRIBUTED or not is_role(key)]:
        kind = "Turns whose speaker is not known, or has no usual role, in {cases}. `da4icl text` shows the rest."
        findings.left_out.append(OneOf(kind, place, ", ".join(sorted(doubtful))))
    return [turn for turn in turns if turn.speaker in wanted]


# Only programs written against release 0.1 use the rest.
PREFIXED = "INV:\n"  # an empty turn; it marks a text whose prefixes are speakers, whatever their names


def prefix(name: str) -> str:
    return f"{speaker_key(name).upper()[:30]}: "


def participant_turns(text: str, place: str, speaker: str | None, findings: Findings) -> str:
    kept = participants(turns_of(lines_of(text), place, speaker), place, speaker, findings)
    return "\n".join(turn.words for turn in kept)

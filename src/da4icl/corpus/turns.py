"""Keeps the participant's turns of a plain text with speaker prefixes, such as `INV:` and `PAR:`."""

import re

from da4icl.corpus.problems import Findings, Unreadable

PARTICIPANT = ("par", "participant", "patient", "subject")
EXAMINER = ("inv", "investigator", "examiner", "interviewer", "clinician", "doctor", "nurse", "researcher")
PREFIXED = "INV:\n"  # an empty turn; it marks a text whose prefixes are speakers, whatever their names
UNATTRIBUTED = "unattributed"

_ROLE = rf"(?:{'|'.join((*PARTICIPANT, *EXAMINER))})(?: ?\d)?|speaker[ _]?\w{{1,2}}"
_ANY_NAME = r"^[ \t]*\*?[A-Z][\w.]{0,30}(?: [A-Z\d][\w.]{0,30}){0,2}:"


def _key(name: str) -> str:
    """`Dr Lee`, `DR_LEE` and `*dr lee:` are one speaker, and so are `1` and `SPEAKER_1`."""
    key = re.sub(r"\W+", "_", name).strip("_").casefold()
    return key if re.match("[a-z]", key) else f"speaker_{key}"


def prefix(name: str) -> str:
    return f"{_key(name).upper()[:30]}: "


def _turns(text: str, speaker: str | None) -> list[tuple[str, str]]:
    """(prefix, words), or nothing if the text has no speakers. What precedes the first prefix has an empty one."""
    names = _ROLE + (f"|{re.escape(speaker)}" if speaker else "")
    # A known name counts at the start of a line or sentence, and in capitals anywhere.
    known = rf"(?:^[ \t]*|(?<=[.?!] ))[*\[]?(?i:{names})\]?[ \t]?:|(?<!\S)[*\[]?(?:PAR|INV|SPEAKER_\d+)\]?:"
    if not re.search(known, text, re.MULTILINE) and len(set(re.findall(_ANY_NAME, text, re.MULTILINE))) < 2:
        return []
    before, *parts = re.split(f"({known}|{_ANY_NAME})", text, flags=re.MULTILINE)
    turns = [("", before), *zip(parts[::2], parts[1::2], strict=True)]
    return [turn for turn in turns if turn[1].strip()] or turns[-1:]


def participant_turns(text: str, place: str, speaker: str | None, findings: Findings) -> str:
    turns = _turns(text, speaker)
    if not turns:
        return text
    if not turns[0][0]:
        raise Unreadable(f"{place}: it has speaker prefixes, but its first words have none. Give them one.")
    wanted = {_key(speaker)} if speaker else set(PARTICIPANT)
    speakers = {_key(name) for name, _ in turns}
    if not wanted & speakers:
        raise Unreadable(
            f"{place}: no participant speech: its speakers are {', '.join(sorted(speakers)).upper()}. "
            "Set `speaker` (--speaker for `da4icl text`) to the participant's."
        )
    # These could also be the participant's own words, so that dropping them is never silent.
    doubtful = {
        key
        for key in speakers - wanted
        if key == UNATTRIBUTED or not (speaker or re.fullmatch(_ROLE, key.replace("_", " ")))
    }
    if doubtful:
        findings.left_out.append(f"{place}: turns whose speaker is not known. `da4icl text` shows the rest.")
    return " ".join(words for name, words in turns if _key(name) in wanted)

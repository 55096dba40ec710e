"""Who speaks when, from a Praat TextGrid."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.audio.annotations import Interval, is_remark, speakers_turns, without_silences
from da4icl.corpus.audio.spans import length, merged, outside
from da4icl.corpus.formats.decoding import read_text
from da4icl.corpus.formats.grammar import is_role, speaker_key
from da4icl.corpus.record import Spans
from da4icl.findings import Case, Findings, Unreadable


class _Tier(NamedTuple):
    name: str
    intervals: list[Interval]

    @property
    def speaker(self) -> str:
        """An aligner names a speaker's tiers as in `PAR - words`."""
        return self.name.partition(" - ")[0]


def _tiers(path: Path, encoding: str) -> list[_Tier]:
    """The tiers of intervals, without their silences."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(path, encoding=encoding)
    tiers = []
    try:
        for tier in parseTextgridStr(text)["tiers"]:
            if tier["class"] == "IntervalTier":
                intervals = [Interval(label.strip(), float(start), float(end)) for start, end, label in tier["entries"]]
                tiers.append(_Tier(tier["name"], without_silences(intervals)))
    except Exception:  # the parser fails in many ways, and all have one remedy
        raise Unreadable(f"{path}: not a readable TextGrid. In Praat, save it again as a text file.") from None
    return tiers


def _spans(tiers: Iterable[_Tier]) -> Spans:
    return merged((interval.start, interval.end) for tier in tiers for interval in tier.intervals)


def _covers(tier: _Tier, speech: Spans) -> bool:
    """Whether a tier's intervals lie over most of that speech, as no other person's would."""
    return 2 * length(outside(speech, _spans([tier]))) < length(speech)


def _speakers(tiers: Sequence[_Tier], wanted: set[str]) -> list[_Tier]:
    """The tiers that are people, and not the task or remarks."""
    participant = _spans(tier for tier in tiers if speaker_key(tier.speaker) in wanted)

    def is_person(tier: _Tier) -> bool:
        if speaker_key(tier.speaker) in wanted or is_role(tier.speaker):
            return True
        return not is_remark(tier.name.rpartition(" - ")[2]) and not _covers(tier, participant)

    return list(filter(is_person, tiers))


def _check_twins(path: Path, tiers: Sequence[_Tier], wanted: set[str], findings: Findings) -> None:
    """Praat allows one name for several tiers, of which one may hold remarks on anyone's speech."""
    counts = Counter(tier.name for tier in tiers)
    twins = [tier for tier in tiers if counts[tier.name] > 1 and speaker_key(tier.speaker) in wanted]
    others = _spans(tier for tier in tiers if speaker_key(tier.speaker) not in wanted)
    if any(_covers(tier, others) for tier in twins):
        raise Unreadable(
            f"{path}: several tiers are named '{twins[0].name}', and one lies over someone else's speech. "
            "In Praat, rename those that are not the participant's speech."
        )
    if twins:
        kind = "Several tiers have the participant's name in {cases}. All count as speech; rename any that is not."
        findings.warn(Case(kind, str(path)))


def text_grid_turns(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Interval]:
    """Intervals labelled with their speakers. Either each speaker has a tier, or the intervals hold the names."""
    tiers = _tiers(path, encoding)
    if wanted.isdisjoint(speaker_key(tier.speaker) for tier in tiers):
        naming = [tier for tier in tiers if any(speaker_key(interval.label) in wanted for interval in tier.intervals)]
        if naming:
            # A tier of words can have `patient` among them, and has more labels than one of names.
            name = min(naming, key=lambda tier: len({interval.label for interval in tier.intervals})).name
            intervals = [interval for tier in tiers if tier.name == name for interval in tier.intervals]
            return speakers_turns(intervals, wanted)
    else:
        tiers = _speakers(tiers, wanted)
        _check_twins(path, tiers, wanted, findings)
    return [interval._replace(label=tier.speaker) for tier in tiers for interval in tier.intervals]

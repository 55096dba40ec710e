"""The measures of a recording, or of CHAT's time marks. Only the time within the participant's own turns counts."""

from statistics import median

from da4icl.delivery import SHORTEST_PAUSE, pauses_in, silences_in
from da4icl.measures.measure import Measure, Spoken


def seconds(spoken: Spoken) -> float | None:
    lengths = [max(end for _, end in turn) - min(start for start, _ in turn) for turn in spoken.delivery.turns]
    return sum(lengths) or None


def words_per_minute(spoken: Spoken) -> float | None:
    delivery = spoken.delivery
    timed_words = len(spoken.words) + len(delivery.dropped_words) - delivery.untimed_words
    total = seconds(spoken)
    return 60 * timed_words / total if total and timed_words > 0 else None


def pauses_per_minute(spoken: Spoken) -> float | None:
    total = seconds(spoken)
    return 60 * len(pauses_in(spoken.delivery.turns)) / total if total and spoken.knows_silences else None


def median_pause(spoken: Spoken) -> float | None:
    pauses = pauses_in(spoken.delivery.turns)
    return median(pauses) if pauses else None


def silence_share(spoken: Spoken) -> float | None:
    total = seconds(spoken)
    return sum(silences_in(spoken.delivery.turns)) / total if total and spoken.knows_silences else None


TIME_MEASURES = (
    Measure(
        "seconds",
        "Seconds",
        "The length of the participant's turns, with the silences within them.",
        seconds,
        decimals=0,
        is_time=True,
        needs_words=False,
    ),
    Measure(
        "words_per_minute",
        "Words a minute",
        "Words in a minute of the participant's turns.",
        words_per_minute,
        decimals=0,
        is_time=True,
    ),
    Measure(
        "pauses_per_minute",
        "Pauses a minute",
        f"Silences of {SHORTEST_PAUSE} seconds or more in a minute of the participant's turns.",
        pauses_per_minute,
        is_time=True,
        needs_words=False,
    ),
    Measure(
        "median_pause",
        "Median pause",
        f"The median length in seconds of the silences of {SHORTEST_PAUSE} seconds or more.",
        median_pause,
        decimals=2,
        is_time=True,
        needs_words=False,
    ),
    Measure(
        "silence_share",
        "Share of silence",
        "The share of the participant's turns that is silent.",
        silence_share,
        decimals=2,
        is_time=True,
        needs_words=False,
    ),
)

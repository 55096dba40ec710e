"""How loud a recording is from moment to moment, and the gains that bring its soft parts up."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import grey_closing, maximum_filter1d, uniform_filter1d

from da4icl.corpus.audio.mixing import Samples
from da4icl.corpus.audio.sound import RATE

STEPS_A_SECOND = 100
STEP = RATE // STEPS_A_SECOND  # samples
DIP = 61  # steps. A shorter dip lies within an utterance, and has the level of the sound around it.
EDGE = 9  # steps over which a level changes
AUDIBLE = 0.18  # the peaks to which soft sound is raised, where the recording's highest is 0.9
HEADROOM = 8  # the background stays this many times below `AUDIBLE`
MOST_GAIN = 1000

Steps = NDArray[np.float32]


def _peaks(sound: Samples, steps: int) -> Steps:
    """Half the range of the samples in each step."""
    peaks = np.zeros(steps, np.float32)
    starts = np.arange(0, min(len(sound), steps * STEP), STEP)
    sound = sound[: steps * STEP]
    peaks[: len(starts)] = (np.maximum.reduceat(sound, starts) - np.minimum.reduceat(sound, starts)) / 2
    return peaks


def _levels(peaks: Steps) -> Steps:
    """Closing fills the dips and widens no peak, so a knock or a loud turn does not hide what lies beside it."""
    return np.asarray(maximum_filter1d(grey_closing(peaks, DIP), EDGE))


def _background(peaks: Steps) -> float:
    return float(np.percentile(peaks[peaks > 0], 5)) if peaks.any() else 0.0


def _step_count(sound: Samples) -> int:
    return -(-len(sound) // STEP)


def louder_elsewhere(sound: Samples, rest: Samples) -> NDArray[np.bool_]:
    """For each step, whether the other microphones have the louder sound, which this one then only overhears."""
    steps = _step_count(sound)
    if not len(rest) or not steps:
        return np.zeros(steps, bool)
    rest_peaks = _peaks(rest, steps)
    threshold = np.maximum(1.5 * _levels(_peaks(sound, steps)), 3 * _background(rest_peaks))
    return np.asarray(_levels(rest_peaks) > threshold)


def gains(sound: Samples) -> Steps:
    """For each step, the factor that raises it to `AUDIBLE`. It is 1 where the sound is that loud."""
    peaks = _peaks(sound, _step_count(sound))
    lowest = max(HEADROOM * _background(peaks), AUDIBLE / MOST_GAIN)
    levels = np.clip(_levels(peaks), min(lowest, AUDIBLE), AUDIBLE)
    return np.asarray(AUDIBLE / uniform_filter1d(levels, EDGE))


def amplify(sound: Samples, factors: Steps) -> Samples:
    """A copy, with each step multiplied by its factor."""
    copy = np.repeat(factors.astype(np.float32), STEP)[: len(sound)]
    copy *= sound
    return copy

"""Two ways in which Whisper goes wrong: it repeats itself without end, or it repeats its prompt."""

import re

from da4icl.corpus.formats.cleaning import normalise

LOOP = 8  # times in a row. People repeat themselves too, and patients more, but seldom this often.
LONG_LOOP = 60  # tokens of repeats. A long phrase cannot come `LOOP` times before the window's tokens run out.
KEPT = 3  # repeats to which a loop is cut
LONGEST_PHRASE = 30  # tokens
ECHO = 4  # words, or pairs of Chinese characters, in a row
SHORTEST_ECHO = 15  # characters. A run of fillers and short words can agree with the prompt by chance.

_UNIT = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")  # a Chinese character, or a word


def _units(text: str) -> list[str]:
    return _UNIT.findall(normalise(text))


def echoes(text: str, prompt: str) -> bool:
    """Whether a text repeats a stretch of the prompt."""
    padded_text = " ".join(["", *_units(text), ""])
    prompt_units = _units(prompt)
    size = ECHO * (2 if re.search(r"[\u3400-\u9fff]", prompt) else 1)
    runs = (" ".join(prompt_units[first : first + size]) for first in range(len(prompt_units) - size + 1))
    return any(f" {run} " in padded_text for run in runs if len(run) >= SHORTEST_ECHO)


def without_loops(tokens: list[int]) -> list[int]:
    """The tokens with each loop cut to `KEPT` repeats."""
    for start in range(len(tokens)):
        for size in range(1, min(LONGEST_PHRASE, (len(tokens) - start) // (KEPT + 1)) + 1):
            end = start + size
            while end < len(tokens) and tokens[end] == tokens[end - size]:
                end += 1
            if end - start >= max(min(LOOP * size, LONG_LOOP), (KEPT + 1) * size):
                return tokens[: start + KEPT * size] + without_loops(tokens[end:])
    return tokens

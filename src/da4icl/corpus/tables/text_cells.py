"""Finds the cells of a text column that are not a whole transcript: file names, missing-data codes and cut texts."""

import re
from collections.abc import Callable, Mapping, Sequence

from da4icl.corpus.formats.media import MEDIA
from da4icl.corpus.formats.registry import TRANSCRIPTS
from da4icl.corpus.words import words_of
from da4icl.findings import Case, Unreadable

CODE_WORDS = 4  # the most that a code or a typist's remark has
LONG_TEXT = 12  # words; a code is told from a short answer only where nine in ten other texts are this long
NARROWEST = 40  # characters; shorter texts often have one length by chance
USUAL_WIDTHS = {80, 100, 200, 244, 250, 255, 256, 500, 512, 1000, 1023, 1024, 2000, 2045, 2048, 4000, 8000, 32767}

_SENTENCE_END = re.compile(r"(?<!\.\.)[.?!。？！][\"'”’)]*$")
# A name with an extension, or one word with a slash, an underscore or a digit.
_LIKE_A_FILE = re.compile(r".{0,250}\w\.[a-z][a-z0-9]{1,7}|(?=.*[/\\_0-9])[!-~]+", re.IGNORECASE)
# A path with no extension, whose folders have up to three words each.
_PATH = re.compile(r"(?:\w:|~|\.\.?)?[/\\]*(?:[\w.'()-]+(?: [\w.'()-]+){0,2}[/\\]+){2,}[\w-]+")
# What a typist writes in place of a transcript, with any few words of explanation.
_REMARK = re.compile(
    r"\W*(?:n\W?a\W*|(?:(?:transcript|recording|audio|data|task) )?missing\W*|(?:"
    r"(?:(?:transcript|recording|audio|data|task) )?not (?:recorded|transcribed|available|applicable|administered|done)"
    r"|no (?:transcript|recording|audio|data)|unable to (?:complete|perform)"
    r"|(?:participant|patient|subject|pt) (?:declined|refused|withdrew|(?:was )?unable|did not)"
    r")(?:\W+\w+){0,6}\W*)",
    re.IGNORECASE,
)
_USE_THE_FOLDER = (
    "Put the words in the table. Or point `path` at the folder of the files, and name this table as `label_file`."
)


def refuse_file_name(text: str, place: str) -> None:
    """Refuses a text that is the name or the path of a transcript or a recording."""
    is_one_name = " " not in text or "/" in text or "\\" in text
    has_extension = is_one_name and _LIKE_A_FILE.fullmatch(text) and text.lower().endswith((*TRANSCRIPTS, *MEDIA))
    if has_extension or _PATH.fullmatch(text):
        raise Unreadable(Case(f"{{cases}}: the text is a file name or a path, not speech. {_USE_THE_FOLDER}", place))


def _codes(texts: Sequence[str]) -> set[str]:
    """Texts without a letter, usual remarks, and a few foreign words among long texts, unless those end a sentence."""
    words = {text: words_of(text.casefold()) for text in texts}
    longer = sorted((said for said in words.values() if len(said) > CODE_WORDS), key=len)
    are_long = bool(longer) and len(longer[len(longer) // 10]) >= LONG_TEXT
    vocabulary = {word for said in longer for word in said}

    def is_code(text: str) -> bool:
        said = words[text]
        if are_long and _REMARK.fullmatch(text):
            return True
        if len(said) > CODE_WORDS or not said:
            return False
        is_foreign = are_long and 2 * sum(word not in vocabulary for word in said) >= len(said)
        return not _SENTENCE_END.search(text) and (is_foreign or not any(map(str.isalpha, text)))

    return set(filter(is_code, texts))


def _count_fragments(ends: Sequence[str], texts: Sequence[str]) -> int:
    """How many of `ends` stop within a word: their last word occurs elsewhere only as the start of a longer one."""
    vocabulary = {word for text in texts for word in words_of(text.casefold())[:-1]}
    last_words = [word for text in ends for word in words_of(text.casefold())[-1:]]
    return sum(any(word.startswith(last) for word in vocabulary) for last in last_words if last not in vocabulary)


def _cut(texts: Sequence[str], size: Callable[[str], int], slack: int) -> list[str]:
    """The texts that pile up at the greatest size and stop in mid-sentence, if chance cannot explain them.

    `slack` allows for a space or a part of a character that was lost at the end.
    """
    width = max(map(size, texts), default=0)
    at_width = [text for text in texts if size(text) >= width - slack]
    open_ended = [text for text in at_width if not _SENTENCE_END.search(text)]
    if width < NARROWEST or not open_ended:
        return []
    just_below = sum(size(text) > 0.8 * width for text in texts) - len(at_width)
    by_chance = (slack + 1) * just_below / (0.2 * width)
    fragments = _count_fragments(open_ended, texts)
    if width in USUAL_WIDTHS:
        has_signs = fragments >= 1 or len(open_ended) >= 3
    else:
        has_signs = fragments >= 1 and len(open_ended) + fragments >= 4
    return open_ended if has_signs and len(open_ended) > 5 * by_chance else []


def not_speech(cells: Mapping[str, str], path: str, with_codes: bool) -> dict[str, str | Case]:
    """A message for each cell that is not a whole transcript. Both go by the cell's place.

    A column that mostly holds file names is refused as a whole.
    """
    filled = [text for text in cells.values() if text]
    names = [text for text in filled if _LIKE_A_FILE.fullmatch(text)]
    if 2 * len(names) > len(filled):
        raise Unreadable(
            f"{path}: its text column holds file names, paths or codes, such as '{names[0][:60]}', and not speech. "
            f"{_USE_THE_FOLDER}"
        )
    texts = list(dict.fromkeys(filled))
    codes = _codes(texts) if with_codes else set()
    cut = _cut(texts, len, slack=1) or _cut(texts, lambda text: len(text.encode()), slack=2)
    code_message = (
        "{cases}: the text looks like a missing-data code, not speech. Remove the row, or set skip_unreadable: true."
    )
    cut_message = (
        f"{{cases}}: the text is cut off at {max(map(len, cut), default=0)} characters, as by an export with a fixed "
        "width. Export the whole texts again. If they are meant to stop there, end each with a full stop."
    )
    messages: dict[str, str | Case] = {}
    for place, text in cells.items():
        if text in codes:
            if_said = "" if _REMARK.fullmatch(text) else " If the participant said just this, end it with a full stop."
            messages[place] = Case(code_message + if_said, place, f"'{text[:40]}'")
        elif text in cut:
            messages[place] = Case(cut_message, place)
    return messages

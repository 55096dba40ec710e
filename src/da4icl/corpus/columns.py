"""Reads a table's values a whole column at a time, since one cell seldom shows what it means.

1,765 could be 1765 or 1.765, 99 an age or a missing-value code, and a text that stops short may have been cut off.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from da4icl.corpus.files import MEDIA, TRANSCRIPTS, TYPED_TABLES
from da4icl.corpus.record import HIGHEST, Cell, Record, within_range
from da4icl.corpus.words import words_of
from da4icl.findings import Case, Findings, Unreadable

# A place in a format that stores numbers as numbers, which reach us with a decimal point.
_TYPED_TABLE = re.compile(rf"(?:{'|'.join(map(re.escape, TYPED_TABLES))}):\d+$", re.IGNORECASE)
# Beside a whole number this large, 1.765 may well be of the same size.
_NEAR_A_THOUSAND = 100

OLD_AGE = 50  # where anyone is this old, 88 and 99 are ages
# How statistics packages and clinical databases write a missing value: 9, 88, 97, 999, 888.8, -4, -99 and the like.
_CODE = re.compile(r"9|-[1-9]|-4\.4|-?(?:([789])\1+(?:\.\1+)?|([56])\2{2,}|9+[5-8])|-(?:55|66)")
_YEARS = r"\s*(?:y|yo|yrs?|years?)\b\.?(?: old)?"
_OR_MORE = re.compile(r"(?:≥|>=)\s*(\d+)|(\d+)\s*(?:\+|(?:or|and) (?:more|older|over|above))", re.IGNORECASE)
_OUT_OF_30 = re.compile(r"(\d+)\s*/\s*30")
_YEARS_AND_MONTHS = re.compile(rf"(\d+)(?:;|{_YEARS},?|y)\s*(?:(\d\d?)\s*(?:m|mo|months?|\.\d*)?)?", re.IGNORECASE)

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


def _number(value: str, decimal_mark: str) -> float | None:
    """The value where this is the decimal mark, and the other mark, a space or an apostrophe parts the thousands."""
    other_mark = "," if decimal_mark == "." else "."
    separator = rf"[{other_mark}\s'’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+)"  # 1765 or 1,765
    mark = re.escape(decimal_mark)
    written = value.replace("−", "-")
    # A sign, a whole part or a fraction or both, and an exponent.
    if not re.fullmatch(rf"[+-]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?", written):
        return None
    number = float(re.sub(separator, "", written).replace(decimal_mark, "."))
    return number if math.isfinite(number) else None


def _readings(cell: Cell) -> dict[str, float]:
    """What a cell can stand for, by the decimal mark."""
    numbers = {mark: _number(cell.value, mark) for mark in ".,"}
    readings = {mark: number for mark, number in numbers.items() if number is not None}
    if "." in cell.value and "." in readings and _TYPED_TABLE.search(cell.place):
        return {".": readings["."]}
    return readings


def _refuse_ambiguous(column: str, cell: Cell, whole_numbers: Sequence[float], findings: Findings) -> None:
    """Refuses a cell whose meaning nothing in the column settles, unless it is plainly a decimal."""
    decimal, thousands = sorted(_readings(cell).values(), key=abs)
    if abs(thousands) > HIGHEST.get(column, math.inf):
        return
    if "," in cell.value or any(abs(number) >= _NEAR_A_THOUSAND for number in whole_numbers):
        findings.error(
            f"{cell.place}: in the column {column}, '{cell.value}' could be {thousands:g} or {decimal:g}. "
            f"Write thousands without a separator, or give a decimal a fourth place, as in {cell.value}0."
        )


def column_numbers(column: str, cells: Sequence[Cell], findings: Findings) -> list[float | None]:
    """Each cell's number, or None where it holds none. Cells such as 2,5 or 1,765.5 settle how the others are read."""
    readings = list(map(_readings, cells))
    marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
    doubtful = [cell for cell, reading in zip(cells, readings, strict=True) if len(set(reading.values())) == 2]
    if doubtful and len(marks) != 1:
        whole_numbers = [reading["."] for reading in readings if len(reading) == 2 and reading["."] == reading[","]]
        _refuse_ambiguous(column, doubtful[0], whole_numbers, findings)

    def choose(reading: dict[str, float]) -> float | None:
        in_columns_notation = [reading[mark] for mark in marks if mark in reading]
        return min(in_columns_notation or reading.values(), key=abs, default=None)

    return list(map(choose, readings))


def _as_number(meaning: str, value: str) -> str:
    """The number in a form such as 90+ or 28/30, or in an age such as 72;06, >89 or 70-74. Any other value stays."""
    value = unicodedata.normalize("NFKC", value)  # East Asian keyboards write digits and marks in full width
    if form := _OR_MORE.fullmatch(value) or _OUT_OF_30.fullmatch(value):
        return next(filter(None, form.groups()))
    if meaning in ("age", "education") and (form := _YEARS_AND_MONTHS.fullmatch(value)):
        return f"{float(form[1]) + int(form[2] or 0) / 12:.6f}"
    if meaning == "age" and (form := re.fullmatch(r">\s*(\d{2,3})", value)):
        return str(int(form[1]) + 1)
    if meaning == "age" and (form := re.fullmatch(r"(\d\d)\s*[-–]\s*(\d\d)", value)):
        return str((int(form[1]) + int(form[2])) / 2)
    return value


def _missing_codes(meaning: str, numbers: Sequence[float]) -> set[float]:
    """The numbers that look like a code for a missing value, and lie far outside the rest of their column."""
    suspects = {number for number in numbers if _CODE.fullmatch(f"{number:.12g}") or (meaning, number) == ("age", 0)}
    rest = [number for number in numbers if number not in suspects]
    if len(rest) < 3:
        return set()
    low, high = min(rest), max(rest)
    step = max((high - low) / len(set(rest)), 1)
    if re.search(r"(?<![a-z])age(?![a-z])", meaning.casefold()) and high >= OLD_AGE:
        high = max(high, HIGHEST["age"])
    # A suspect that is near the rest is real, and the next is measured from it.
    for number in sorted((suspect for suspect in suspects if suspect < low), reverse=True):
        reach = 3 * step if low >= 0 else max(high - low, -low, 5)  # most scales have no negative values
        if number > 0 or low - number <= reach:
            low = number
    for number in sorted(suspect for suspect in suspects if suspect > high):
        if number - high <= max(high - low, high / 2, 5):
            high = number
    return {number for number in suspects if not low <= number <= high}


def _checked_number(
    meaning: str, number: float | None, cell: Cell, codes: set[float], findings: Findings
) -> float | None:
    if number is None and meaning in HIGHEST and re.search(r"\d", cell.value):
        text = f"{meaning} has digits, but is not one number, in {{cases}}. Write the number alone, or empty the cell."
        findings.error(Case(text, cell.place, f"'{cell.value[:40]}'"))
        return None
    if number in codes:
        text = f"{meaning} has a missing-value code, far from its other values, and counts as missing, in {{cases}}."
    elif meaning in HIGHEST:
        return within_range(meaning, number, cell.value, cell.place, findings)
    elif number is None:
        text = f"{meaning} is not a number, and counts as missing, in {{cases}}."
    else:
        return number
    findings.warn(Case(text, cell.place, f"'{cell.value[:40]}'"))
    return None


def _read_column(meaning: str, records: Sequence[Record], cells: Sequence[Cell], findings: Findings) -> None:
    is_further = meaning not in ("age", "mmse")
    numbers = column_numbers(meaning, [Cell(_as_number(meaning, value), place) for value, place in cells], findings)
    if is_further and 2 * numbers.count(None) >= len(numbers):
        for record, cell in zip(records, cells, strict=True):
            record.further[meaning] = " ".join(cell.value.casefold().split())
        return
    codes = _missing_codes(meaning, [number for number in numbers if number is not None])
    for record, cell, number in zip(records, cells, numbers, strict=True):
        value = _checked_number(meaning, number, cell, codes, findings)
        if not is_further:
            setattr(record, meaning, value)
        elif value is not None:
            record.further[meaning] = value


def read_measurements(records: Sequence[Record], findings: Findings) -> None:
    """Fills each record's age, MMSE and `further` from its rows.

    A column in which most values are numbers is numeric. Any other holds categories, in any case and spacing.
    """
    columns: dict[str, dict[int, Cell]] = defaultdict(dict)  # by meaning, and by the record's number
    for number, record in enumerate(records):
        for row in record.rows:
            for meaning in row.cells:
                if meaning not in ("id", "text", "label", "participant", "visit", "sex") and row.get(meaning):
                    columns[meaning][number] = Cell(row.get(meaning), row.place)
    for meaning, cells in columns.items():
        _read_column(meaning, [records[number] for number in cells], list(cells.values()), findings)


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

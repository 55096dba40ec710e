"""The text of a Word file, as its page shows it with all tracked changes accepted."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from da4icl.corpus.formats.decoding import TABLE_BYTES, TRANSCRIPT_BYTES, check_zip_size, read_bytes
from da4icl.corpus.formats.foreign import refuse_foreign_file, refuse_foreign_text
from da4icl.corpus.formats.grammar import Line
from da4icl.corpus.formats.plain import lines_by_contents
from da4icl.findings import Case, Findings, Unreadable

_HEADING = re.compile(r"Title|Subtitle|Heading \d")
# python-docx's own `text` would lose tracked insertions, and what was typed into a form's fields.
_OUTERMOST = "not(ancestor::w:tr or ancestor::w:txbxContent)"
_BLOCKS = f".//w:p[{_OUTERMOST}] | .//w:tr[{_OUTERMOST}]"
_UNSEEN = "ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent or w:rPr/w:vanish[not(@w:val)]"
_SHOWN_RUNS = f".//w:r[not({_UNSEEN})]"


def _paragraph_text(paragraph: Any) -> str:
    return "".join(run.text for run in paragraph.xpath(_SHOWN_RUNS))


def _row_text(row: Any) -> str:
    """A table's row as one line, with tabs between its cells."""
    texts = []
    for cell in row.xpath("./w:tc | ./w:sdt/w:sdtContent/w:tc"):
        text = " ".join(map(_paragraph_text, cell.xpath(".//w:p")))
        texts.append(" ".join(text.split()))
    return "\t".join(texts)


def _lines(document: Any, path: Path, findings: Findings) -> Iterator[str]:
    headings = {style.style_id for style in document.styles if _HEADING.fullmatch(style.name or "")}
    if document.element.body.xpath(".//w:txbxContent//w:t"):
        findings.warn(Case("Text boxes were not read in {cases}. Move any speech out of them.", str(path)))
    for block in document.element.body.xpath(_BLOCKS):
        if block.tag.endswith("}tr"):
            yield _row_text(block)
        elif block.style in headings and _paragraph_text(block).strip():  # which may name the diagnosis
            findings.leave_out(Case("Titles and headings were not read as speech in {cases}.", str(path)))
        else:
            yield _paragraph_text(block)


def document_text(path: Path, findings: Findings) -> str:
    """A line for each paragraph, and for each row of a table. Headers, footers, notes and comments are no speech."""
    import docx

    data = read_bytes(path, TABLE_BYTES)  # it may hold pictures
    refuse_foreign_file(path, data)
    try:
        check_zip_size(path, data)
        text = "\n".join(_lines(docx.Document(io.BytesIO(data)), path, findings))
    except Unreadable:
        raise
    except Exception as error:  # the archive and its XML fail in many ways, and all have one remedy
        raise Unreadable(f"{path}: not a readable Word file. Open it in Word, and save it again as .docx.") from error
    if len(text) > TRANSCRIPT_BYTES:
        raise Unreadable(f"{path}: the text is over the limit of 5 MB. Shorten or remove it.")
    return text


def read_word_file(path: Path, encoding: str, findings: Findings) -> list[Line]:
    """The lines of a .docx file, which states its own encoding."""
    text = document_text(path, findings)
    refuse_foreign_text(text, str(path))
    return lines_by_contents(text, path, findings)

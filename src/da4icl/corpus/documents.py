"""The text of a Word file, as its page shows it with all tracked changes accepted."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from da4icl.corpus.decoding import TABLE_BYTES, TRANSCRIPT_BYTES, read_bytes
from da4icl.corpus.foreign import refuse_foreign_file
from da4icl.corpus.packed import Size
from da4icl.corpus.problems import Findings, OneOf, Unreadable

_HEADING = re.compile(r"Title|Subtitle|Heading \d")
# python-docx's own `text` would lose tracked insertions, and what was typed into a form's fields.
_OUTERMOST = "not(ancestor::w:tr or ancestor::w:txbxContent)"
_BLOCKS = f".//w:p[{_OUTERMOST}] | .//w:tr[{_OUTERMOST}]"
_UNSEEN = "ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent or w:rPr/w:vanish[not(@w:val)]"
_SHOWN_RUNS = f".//w:r[not({_UNSEEN})]"


def _words(paragraph: Any) -> str:
    return "".join(run.text for run in paragraph.xpath(_SHOWN_RUNS))


def _row(row: Any) -> str:
    """A table's row as one line, with tabs between its cells."""
    cells = (" ".join(map(_words, cell.xpath(".//w:p"))) for cell in row.xpath("./w:tc | ./w:sdt/w:sdtContent/w:tc"))
    return "\t".join(" ".join(cell.split()) for cell in cells)


def _lines(document: Any, path: Path, findings: Findings) -> Iterator[str]:
    headings = {style.style_id for style in document.styles if _HEADING.fullmatch(style.name or "")}
    if document.element.body.xpath(".//w:txbxContent//w:t"):
        findings.warnings.append(OneOf("Text boxes were not read in {cases}. Move any speech out of them.", str(path)))
    for block in document.element.body.xpath(_BLOCKS):
        if block.tag.endswith("}tr"):
            yield _row(block)
        elif block.style in headings and _words(block).strip():  # which may name the diagnosis
            findings.left_out.append(OneOf("Titles and headings were not read as speech in {cases}.", str(path)))
        else:
            yield _words(block)


def document_text(path: Path, findings: Findings) -> str:
    """A line for each paragraph, and for each row of a table. Headers, footers, notes and comments are no speech."""
    import docx

    data = read_bytes(path, TABLE_BYTES)  # it may hold pictures
    refuse_foreign_file(path, data)
    try:
        Size(path).add(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        text = "\n".join(_lines(docx.Document(io.BytesIO(data)), path, findings))
    except Unreadable:
        raise
    except Exception as error:  # the archive and its XML fail in many ways, and all have one remedy
        raise Unreadable(f"{path}: not a readable Word file. Open it in Word, and save it again as .docx.") from error
    if len(text) > TRANSCRIPT_BYTES:
        raise Unreadable(f"{path}: the text is over the limit of 5 MB. Shorten or remove it.")
    return text

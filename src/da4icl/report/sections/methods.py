"""Methods: a paragraph for a paper."""

from da4icl.report import protocol
from da4icl.report.render.exhibit import Paragraph, Section
from da4icl.report.results import Results

YOURS = (
    "For a paper; it is also in methods.txt. Add what only you know: where, when and how people were recruited, "
    "diagnosed and transcribed; ethics approval and consent; funding; what any local model is; and whether these "
    "settings were fixed before any result was seen."
)


def section(results: Results) -> Section:
    paragraphs = [Paragraph(protocol.paragraph(results), "quote"), Paragraph(YOURS, "note")]
    return Section("methods", "Methods", opening=paragraphs)

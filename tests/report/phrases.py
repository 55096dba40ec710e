"""Single sentences of the report's templates."""

from da4icl.report.templates import TEMPLATES


def said(template, macro, *arguments, **context):
    """What one macro writes, as plain text."""
    macros = TEMPLATES.get_template(template).make_module(context | {"write": str})
    return " ".join(getattr(macros, macro)(*arguments).split())

"""The strict base of all settings, and the wording of what they refuse."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from da4icl.errors import suggest


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number")
    return value


MOST = 1000  # of folds, seeds, pairs, members and methods

Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=0)]
Positive = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]
# YAML reads off, no and null as values of their own, and --config passes them on as text.
OrNone = BeforeValidator(lambda value: "none" if value in (False, None, "false", "False", "null", "None") else value)


def nulls_from_text(given: dict[str, Any], optional: set[str]) -> dict[str, Any]:
    """Makes None of each optional value that says so in words: Snakemake's --config turns a nested null into text."""
    nulls = {key: None for key, value in given.items() if key in optional and value in ("null", "none", "None")}
    return given | nulls


class Strict(BaseModel):
    """Settings that cannot be changed, and that refuse an unknown key with the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise ValueError(" ".join(f"unknown key '{key}'. {suggest(key, cls.model_fields)}" for key in unknown))
        optional = {name for name, field in cls.model_fields.items() if field.default is None}
        return nulls_from_text(values, optional)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from an earlier release lacks the newer settings, which take their defaults."""
        super().__setstate__(state)
        for name, field in type(self).model_fields.items():
            if name not in vars(self):
                vars(self)[name] = field.get_default(call_default_factory=True)


def complaints(error: ValidationError, place: str = "") -> Iterator[str]:
    """A line for each bad value, with its place in the config."""
    for item in error.errors():
        where = place + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in item["loc"])
        value = item["input"]
        if item["type"] == "value_error":
            message = str(item["ctx"]["error"])
        elif item["type"] == "literal_error":
            message = f"{value!r} is not valid. " + suggest(value, re.findall(r"'(.*?)'", item["ctx"]["expected"]))
        elif item["type"] == "missing":
            message = "is missing."
        elif item["type"] == "string_type" and isinstance(value, bool):
            message = "YAML reads this word as true or false. Put it in quotes."
        elif item["type"] == "model_type":
            message = f"should be a mapping such as {{name: ...}}, not {value!r}."
        else:
            message = f"{item['msg'].replace('valid tuple', 'list').removeprefix('Input ')}, not {value!r}."
        yield f"{where.lstrip('.')}: {message}" if where else message

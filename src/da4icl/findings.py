"""What reading and checking the input found, collected so that everything can be reported together."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from da4icl.errors import StudyError, some


class Severity(IntEnum):
    """How much a finding matters. SLIGHT to INVALID are warnings, by how far they could change a conclusion."""

    NOTE = -2
    LEFT_OUT = -1
    SLIGHT = 0  # it touches a few files or cells, or has been dealt with
    UNKNOWN = 1  # it matters only if something is so that the data do not show
    BIASED = 2  # a figure may be too high or too low
    INVALID = 3  # a figure may not measure what it claims to
    ERROR = 4  # it stops the run


class Case(NamedTuple):
    """One place where something holds that is said once for all its places. `template` has {cases} for those."""

    template: str
    place: str
    quote: str = ""  # from the file's contents

    @property
    def in_full(self) -> str:
        return f"{self.place} ({self.quote})" if self.quote else self.place

    def __str__(self) -> str:
        return self.template.replace("{cases}", self.in_full)


@dataclass(frozen=True)
class Finding:
    """One message for the user, in the forms that the terminal, run.json and report.html may each show."""

    severity: Severity
    text: str
    public: str = ""  # for the report: without any id, path or value of one person. If empty, the report only counts it
    unquoted: str = ""  # for run.json, if `text` quotes a file's contents
    transcripts: int = 0  # how many were left out
    case: Case | None = None


class Unreadable(StudyError):
    """One file or row cannot be used. Each message starts with the file, and the line where there is one."""

    def __init__(self, *messages: str | Case) -> None:
        super().__init__("\n".join(map(str, messages)))
        self.messages = messages


@dataclass
class Findings:
    """Findings in the order in which they were made."""

    items: list[Finding] = field(default_factory=list)

    def _add(self, severity: Severity, messages: Iterable[str | Case], public: str = "") -> None:
        for message in messages:
            case = message if isinstance(message, Case) else None
            unquoted = str(case._replace(quote="")) if case else ""
            self.items.append(Finding(severity, str(message), public, unquoted, case=case))

    def error(self, *messages: str | Case) -> None:
        self._add(Severity.ERROR, messages)

    def warn(self, *messages: str | Case, severity: Severity = Severity.SLIGHT, public: str = "") -> None:
        self._add(severity, messages, public)

    def note(self, *messages: str | Case) -> None:
        self._add(Severity.NOTE, messages)

    def leave_out(self, *messages: str | Case) -> None:
        self._add(Severity.LEFT_OUT, messages)

    def exclude(self, message: str, reason: str, transcripts: int, unquoted: str = "") -> None:
        """Says that transcripts were left out. The report counts them by `reason`, which must name no id or file."""
        self.items.append(Finding(Severity.LEFT_OUT, message, reason, unquoted, transcripts))

    def unreadable(self, error: Unreadable, skip: bool) -> None:
        """Records a transcript that cannot be used: as left out with `skip`, and else as an error."""
        if not skip:
            self.error(*error.messages)
            return
        for number, message in enumerate(map(str, error.messages)):
            unquoted = f"{message.partition(': ')[0]}: skipped; the log says why."
            transcripts = 1 if number == 0 else 0  # all the messages are about one
            self.exclude(message, "missing or unreadable", transcripts, unquoted)

    def extend(self, other: "Findings", prefix: str = "") -> None:
        """Adds other findings. A prefix for their errors and warnings may name a path, so it stays out of `public`."""
        for item in other.items:
            if prefix and item.severity >= Severity.SLIGHT:
                item = Finding(item.severity, prefix + item.text, item.public, prefix + (item.unquoted or item.text))
            self.items.append(item)

    def merge(self) -> Self:
        """Says each thing once, and all the cases of one template in one message."""
        groups: dict[tuple[Severity, str], list[Finding]] = {}
        for item in self.items:
            groups.setdefault((item.severity, item.case.template if item.case else item.text), []).append(item)
        self.items = [_merged(group) for group in groups.values()]
        return self

    # The texts are tuples, so that nobody adds to a copy by mistake.
    def _texts(self, severity: Severity) -> tuple[str, ...]:
        return tuple(item.text for item in self.items if item.severity == severity)

    @property
    def errors(self) -> tuple[str, ...]:
        return self._texts(Severity.ERROR)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(item.text for item in self.items if Severity.SLIGHT <= item.severity < Severity.ERROR)

    @property
    def left_out(self) -> tuple[str, ...]:
        return self._texts(Severity.LEFT_OUT)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._texts(Severity.NOTE)

    def ranked_warnings(self) -> list[Finding]:
        """The warnings, the most serious first."""
        warnings = [item for item in self.items if Severity.SLIGHT <= item.severity < Severity.ERROR]
        return sorted(warnings, key=lambda warning: warning.severity, reverse=True)

    def by_kind(self) -> dict[str, list[str]]:
        """The texts, as run.json has them."""
        return {kind: list(getattr(self, kind)) for kind in ("errors", "warnings", "left_out", "notes")}

    def excluded(self) -> dict[str, int]:
        """How many transcripts were left out, by the reason."""
        counts = Counter[str]()
        for item in self.items:
            if item.transcripts:
                counts[item.public] += item.transcripts
        return dict(counts)

    def to_json(self, with_quotes: bool) -> list[dict[str, Any]]:
        """The findings for a job's record. Cases can no longer be merged after this."""
        items = (item if with_quotes else replace(item, text=item.unquoted or item.text) for item in self.items)
        return [vars(item) | {"severity": item.severity.name, "case": None} for item in items]

    @classmethod
    def from_json(cls, stored: Iterable[dict[str, Any]]) -> Self:
        return cls([replace(Finding(**item), severity=Severity[item["severity"]]) for item in stored])

    def stop_on_errors(self) -> None:
        stop_on(self.errors)


def _merged(group: list[Finding]) -> Finding:
    first = group[0]
    if not first.case:
        return first
    cases = list(dict.fromkeys(item.case for item in group if item.case))
    count = f"{len(cases)} places: " if len(cases) > 1 else ""
    text = first.case.template.replace("{cases}", count + some(case.in_full for case in cases))
    unquoted = first.case.template.replace("{cases}", count + some(case.place for case in cases))
    return Finding(first.severity, text, first.public, unquoted)


def stop_on(errors: Iterable[str], most: int = 100) -> None:
    """Raises a `StudyError` that lists the errors, if there are any."""
    distinct = list(dict.fromkeys(errors))
    if not distinct:
        return
    count = "1 problem" if len(distinct) == 1 else f"{len(distinct)} problems"
    lines = [f"{count} in the input:", *distinct[:most]]
    if len(distinct) > most:
        lines.append(f"... and {len(distinct) - most} more, which `da4icl check` lists.")
    raise StudyError("\n  ".join(lines))

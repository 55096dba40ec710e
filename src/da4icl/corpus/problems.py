"""What reading found, kept so that everything can be reported together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self, TypedDict

from da4icl.errors import StudyError, some


class Unreadable(StudyError):
    """One file or row cannot be used. Each message starts with the file, and the line where there is one."""

    def __init__(self, *messages: str) -> None:
        super().__init__("\n".join(messages))
        self.messages = messages


class Gravity(IntEnum):
    """How far the cause of a warning could change a study's conclusion."""

    SLIGHT = 0  # it touches a few files or cells, or has been dealt with
    UNKNOWN = 1  # it matters only if something is so that the data do not show
    BIASED = 2  # a figure may be too high or too low
    INVALID = 3  # a figure may not measure what it claims to


class Quoting(str):
    """A message that quotes a file's contents. A run stores it in its `unquoted` form, and prints it whole."""

    unquoted: str
    gravity = Gravity.SLIGHT
    public = ""

    def __new__(cls, message: str, unquoted: str = "") -> Self:
        text = super().__new__(cls, message)
        text.unquoted = unquoted or message
        return text


class Doubt(Quoting):
    """A warning whose cause could change the conclusion.

    The report gets passed on, so it shows only `public`: the warning without any id, file name, path or value of one
    person. A warning that was given no such form is only counted there.
    """

    def __new__(cls, message: str, gravity: Gravity = Gravity.UNKNOWN, public: str = "", unquoted: str = "") -> Self:
        text = super().__new__(cls, message, unquoted)
        text.gravity = gravity
        text.public = public
        return text


def gravity_of(message: str) -> Gravity:
    """How far a message's cause could change the conclusion. That of a plain string is slight."""
    return getattr(message, "gravity", Gravity.SLIGHT)


def public_form(message: str) -> str:
    """What a file that gets passed on may say of a message. It is empty unless the message was given such a form."""
    return getattr(message, "public", "")


def _unquoted(message: str) -> str:
    return getattr(message, "unquoted", message)


def with_prefix(prefix: str, message: str) -> str:
    """The message after some words of the caller's own. Those may name a path, so its public form stays as it is."""
    return Doubt(prefix + message, gravity_of(message), public_form(message), prefix + _unquoted(message))


class OneOf(Quoting):
    """One case of something that is said once for many. `kind` has {cases} for them, and `quoted` is not stored."""

    kind: str
    case: tuple[str, str]  # in full, and unquoted

    def __new__(
        cls, kind: str, place: str = "", quoted: str = "", gravity: Gravity = Gravity.SLIGHT, public: str = ""
    ) -> Self:
        in_full = f"{place} ({quoted})" if quoted else place
        text = super().__new__(cls, kind.replace("{cases}", in_full), kind.replace("{cases}", place))
        text.kind = kind
        text.case = in_full, place
        text.gravity = gravity
        text.public = public
        return text


class Excluded(Quoting):
    """Says that transcripts were left out. The report counts them by `why`, which must name no id or file."""

    why: str
    transcripts: int

    def __new__(cls, message: str, why: str = "", transcripts: int = 1, unquoted: str = "") -> Self:
        text = super().__new__(cls, message, unquoted)
        text.why = why
        text.transcripts = transcripts
        return text


def _merge_cases(kind: str, messages: Sequence[OneOf]) -> Quoting:
    cases = list(dict.fromkeys(message.case for message in messages))
    count = f"{len(cases)} places: " if len(cases) > 1 else ""
    whole, unquoted = (kind.replace("{cases}", count + some(forms)) for forms in zip(*cases, strict=True))
    return Doubt(whole, messages[0].gravity, messages[0].public, unquoted)


def _merge_repeats(messages: Sequence[str]) -> list[str]:
    """Each message once, and one for all the cases of each kind of `OneOf`."""
    cases: dict[str, list[OneOf]] = {}  # by a kind; or by an ordinary message, which has none
    for message in messages:
        if isinstance(message, OneOf):
            cases.setdefault(message.kind, []).append(message)
        else:
            cases.setdefault(message, [])
    return [_merge_cases(kind, cases[kind]) if cases[kind] else kind for kind in cases]


class StoredFindings(TypedDict, total=False):
    """Findings as a job's record has them."""

    findings: dict[str, list[str]]  # the messages, by their kind
    unquoted: dict[str, list[str]]
    doubts: list[tuple[int, str]]  # each warning's gravity and public form


@dataclass
class Findings:
    """Messages for the user, by how much they matter."""

    errors: list[str] = field(default_factory=list)  # these stop the run
    warnings: list[str] = field(default_factory=list)  # these may make a number misleading
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def unreadable(self, error: Unreadable, skip: bool) -> None:
        """Notes a transcript that cannot be used: as left out with `skip`, and else as an error."""
        if skip:
            for number, message in enumerate(error.messages):
                unquoted = f"{message.partition(': ')[0]}: skipped; the log says why."
                transcripts = 1 if number == 0 else 0  # all the messages are about one
                self.left_out.append(
                    Excluded(message, "missing or unreadable (skip_unreadable)", transcripts, unquoted)
                )
        else:
            self.errors += error.messages

    def extend(self, other: "Findings") -> None:
        """Adds all the messages of other findings."""
        for kind, messages in vars(other).items():
            getattr(self, kind).extend(messages)

    def gather(self) -> Self:
        """Says each thing once, with all its cases."""
        for messages in vars(self).values():
            messages[:] = _merge_repeats(messages)
        return self

    def excluded(self) -> dict[str, int]:
        """How many transcripts were left out, by the reason."""
        counts: dict[str, int] = defaultdict(int)
        for message in self.left_out:
            if isinstance(message, Excluded):
                counts[message.why] += message.transcripts
        return dict(counts)

    def stored(self, with_quotes: bool) -> StoredFindings:
        """The findings for a job's record."""
        unquoted = {kind: list(map(_unquoted, messages)) for kind, messages in vars(self).items()}
        doubts = [(int(gravity_of(warning)), public_form(warning)) for warning in self.warnings]
        return {"findings": vars(self) if with_quotes else unquoted, "unquoted": unquoted, "doubts": doubts}

    @classmethod
    def restored(cls, stored: StoredFindings) -> Self:
        """The findings in a job's record."""
        whole, unquoted = stored["findings"], stored["unquoted"]
        messages = {kind: list[str](map(Quoting, whole[kind], unquoted[kind])) for kind in whole}
        messages["warnings"] = [
            Doubt(warning, Gravity(gravity), public, _unquoted(warning))
            for warning, (gravity, public) in zip(messages["warnings"], stored["doubts"], strict=True)
        ]
        return cls(**messages)

    def stop_on_errors(self, most: int = 100) -> None:
        """Raises a `StudyError` that lists the errors, if there are any."""
        errors = list(dict.fromkeys(self.errors))
        if not errors:
            return
        count = "1 problem" if len(errors) == 1 else f"{len(errors)} problems"
        lines = [f"{count} in the input:", *errors[:most]]
        if len(errors) > most:
            lines.append(f"... and {len(errors) - most} more, which `da4icl check` lists.")
        raise StudyError("\n  ".join(lines))

"""What reading found, kept so that everything can be reported together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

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
    """A message that quotes a file's contents. Reports get passed on, so they take its `public` form."""

    public: str
    gravity = Gravity.SLIGHT

    def __new__(cls, message: str, public: str = "") -> Self:
        text = super().__new__(cls, message)
        text.public = public
        return text


class Doubt(Quoting):
    """A warning whose cause could change the conclusion. A report shows these first, and folds the others away."""

    def __new__(cls, message: str, gravity: Gravity = Gravity.UNKNOWN, public: str = "") -> Self:
        text = super().__new__(cls, message, public or message)
        text.gravity = gravity
        return text


def gravity_of(message: str) -> Gravity:
    """How far a message's cause could change the conclusion. That of a plain string is slight."""
    return getattr(message, "gravity", Gravity.SLIGHT)


def with_prefix(prefix: str, message: str) -> str:
    """The message after some words of the caller's own, with its gravity and its public form kept."""
    public = getattr(message, "public", message)
    return _with_gravity(prefix + message, prefix + public, gravity_of(message))


def _with_gravity(message: str, public: str, gravity: int) -> Quoting:
    return Doubt(message, Gravity(gravity), public) if gravity else Quoting(message, public)


class OneOf(Quoting):
    """One case of something that is said once for many. `kind` has {cases} for them, and `quoted` is not public."""

    kind: str
    case: tuple[str, str]  # in full, and in public

    def __new__(cls, kind: str, place: str = "", quoted: str = "", gravity: Gravity = Gravity.SLIGHT) -> Self:
        in_full = f"{place} ({quoted})" if quoted else place
        text = super().__new__(cls, kind.replace("{cases}", in_full), kind.replace("{cases}", place))
        text.kind = kind
        text.case = in_full, place
        text.gravity = gravity
        return text


class Excluded(Quoting):
    """Says that transcripts were left out. The cohort's table counts them by `why`."""

    why: str
    transcripts: int

    def __new__(cls, message: str, why: str = "", transcripts: int = 1, public: str = "") -> Self:
        text = super().__new__(cls, message, public or message)
        text.why = why
        text.transcripts = transcripts
        return text


def _merge_cases(kind: str, messages: Sequence[OneOf]) -> Quoting:
    cases = list(dict.fromkeys(message.case for message in messages))
    count = f"{len(cases)} places: " if len(cases) > 1 else ""
    in_full, in_public = zip(*cases, strict=True)
    whole = kind.replace("{cases}", count + some(in_full))
    public = kind.replace("{cases}", count + some(in_public))
    return _with_gravity(whole, public, messages[0].gravity)


def _merge_repeats(messages: Sequence[str]) -> list[str]:
    """Each message once, and one for all the cases of each kind of `OneOf`."""
    cases: dict[str, list[OneOf]] = {}  # by a kind; or by an ordinary message, which has none
    for message in messages:
        if isinstance(message, OneOf):
            cases.setdefault(message.kind, []).append(message)
        else:
            cases.setdefault(message, [])
    return [_merge_cases(kind, cases[kind]) if cases[kind] else kind for kind in cases]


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
                public = f"{message.partition(': ')[0]}: skipped; the log says why."
                transcripts = 1 if number == 0 else 0  # all the messages are about one
                self.left_out.append(Excluded(message, "missing or unreadable (skip_unreadable)", transcripts, public))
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

    def public(self) -> dict[str, list[str]]:
        """The messages by their kind, in the form that quotes no file's contents."""
        return {
            kind: [getattr(message, "public", message) for message in messages] for kind, messages in vars(self).items()
        }

    def doubts(self) -> list[str]:
        """The warnings whose causes could change the conclusion, the gravest first."""
        return sorted(filter(gravity_of, self.warnings), key=gravity_of, reverse=True)

    def gravities(self) -> list[int]:
        """The gravity of each warning, in the form that is stored beside the messages."""
        return [int(gravity_of(warning)) for warning in self.warnings]

    @classmethod
    def restored(
        cls, whole: Mapping[str, Sequence[str]], public: Mapping[str, Sequence[str]], gravities: Sequence[int] = ()
    ) -> Self:
        """Findings from their stored messages, the public forms of those, and the gravities of the warnings."""
        findings = cls(**{kind: list[str](map(Quoting, whole[kind], public[kind])) for kind in whole})
        if gravities:
            findings.warnings[:] = map(_with_gravity, whole["warnings"], public["warnings"], gravities)
        return findings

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

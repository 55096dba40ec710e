"""What reading found, kept so that everything can be reported together."""

from dataclasses import dataclass, field

from da4icl.errors import StudyError


class Unreadable(StudyError):
    """One file or row cannot be used. Each message starts with the file, and the line where there is one."""

    def __init__(self, *messages: str) -> None:
        super().__init__("\n".join(messages))
        self.messages = messages


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)  # these stop the run
    warnings: list[str] = field(default_factory=list)  # these may make a number misleading
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def unreadable(self, error: Unreadable, skip: bool) -> None:
        (self.left_out if skip else self.errors).extend(error.messages)

    def extend(self, other: "Findings") -> None:
        for kind, messages in vars(other).items():
            getattr(self, kind).extend(messages)

    def stop_on_errors(self, most: int = 100) -> None:
        if errors := list(dict.fromkeys(self.errors)):
            more = [f"... and {len(errors) - most} more, which `da4icl check` lists."] * (len(errors) > most)
            count = f"{len(errors)} problem{'s' * (len(errors) > 1)}"
            raise StudyError("\n  ".join([f"{count} in the input:", *errors[:most], *more]))

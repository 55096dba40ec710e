"""One recording with all that decides its words. Reading a corpus imports this, so it imports no engine."""

from dataclasses import dataclass
from functools import cached_property

from da4icl.corpus.record import Recording
from da4icl.hashing import digest
from da4icl.settings import AudioSettings
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.transcription.prompts import PROMPTS

VERSION = 1  # Raise it when a change to the code moves the words. Nothing else in the code makes them stale.
# A transcription of an earlier edition was made without repairs and without the second look for soft speech. It holds
# for a recording that needs neither.
EDITION = 2
ANY = "*"  # among the prompts' languages


@dataclass(frozen=True)
class Request:
    """A recording to be transcribed, in a language and after a prompt."""

    recording: Recording
    language: str
    prompts: dict[str, str]  # by language

    @classmethod
    def of(cls, recording: Recording, audio: AudioSettings) -> "Request":
        return cls(recording, audio.language, prompts_of(audio))

    def prompt_for(self, language: str) -> str | None:
        return self.prompts.get(language, self.prompts.get(ANY))

    @cached_property
    def name(self) -> str:
        """A digest of the request, which is equal for copies of a recording under any file name."""
        recording = self.recording
        sound = recording.checksum, recording.channel, recording.spans, recording.others
        return digest([VERSION, *sound, self.language, self.prompts])


def prompts_of(audio: AudioSettings) -> dict[str, str]:
    """The prompts by language: only those that can be used, so that editing another transcribes nothing."""
    prompts = {ANY: audio.prompt} if isinstance(audio.prompt, str) else PROMPTS | (audio.prompt or {})
    return {code: text for code, text in prompts.items() if audio.language in (code, ANY_LANGUAGE) or code == ANY}

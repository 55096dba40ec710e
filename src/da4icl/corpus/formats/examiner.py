"""Refuses what may hold the examiner's words, which a method would score as the participant's.

These are errors of the whole study, which `skip_unreadable` does not cover. Patients need more prompting than controls,
so leaving out the transcripts with prompts would bias the cohort. `one_speaker` turns all of them off.
"""

import re

from da4icl.corpus.formats.cleaning import PAUSE, drop_phrases
from da4icl.corpus.formats.grammar import speaker_key
from da4icl.findings import Case, Findings
from da4icl.settings import Reading

SMALL_SHARE = 1 / 3
IF_ALONE = "If only the participant speaks, set `one_speaker: true` (--one-speaker for `da4icl predict`)."

# What an examiner says to begin or prolong a description. What a participant also says is not among them, such as
# "is that all?", "what do you see", "anything else?" and "tell me what to do".
_PROMPTS = (
    r"tell me (?:about )?(?:everything|all (?:of )?the (?:action|things)|all (?:that )?you)",
    r"tell me (?:about )?what(?: else)?(?: you(?: can)? see|(?: is|'s) (?:going on|happening))",
    r"(?:everything|anything else) (?:that )?you (?:can )?see (?:going on|happening)",
    r"you see (?:going on|happening) in (?:this|that|the) picture",
    r"what else (?:do you see|can you see|can you tell me)",
    r"(?:do|can) you see anything else|can you tell me (?:any ?)?(?:more|anything else)",
    r"is there anything else(?! (?:that )?(?:i|to|you (?:want|need)|you(?: would|'d) like me)\b)",
    r"i(?: want|'d like| would like) you to (?:tell me|describe|(?:\w+ a )?look at th\w+ picture)",
    r"(?:please|can you|could you) describe (?:this picture|the picture|what|everything)",
    r"i(?:'m| am) going to show you a picture",
    r"what do you see (?:going on |happening )?in th\w+ picture|tell me (?:the|a|this) story",
    r"(?:me )?conte(?:-me)? (?:a|uma|essa|esta) hist[oó]ria|cu[eé]nt[ae]me (?:la|una|esta) historia",
    r"(?:d[ií]game|dime|cu[eé]nt[ae]me|descr[ií]b[ae](?:me)?) todo lo que",
    r"(?:me (?:diga|conte|fale)|(?:diga|conte)-me|descreva) tudo (?:o )?que",
    r"(?:dites|racontez|décrivez)-moi tout ce",
    r"(?:erzählen|sagen|beschreiben) sie (?:mir )?(?:bitte )?alles",
)
_PROMPT = re.compile(rf"\b(?:{'|'.join(_PROMPTS)})\b|告[诉訴]我[你您]所?看到")


def is_numbered(speaker: str | None) -> bool:
    """Whether this is a name such as SPEAKER_01, B or PAR1. Recognisers give those anew in each file."""
    return bool(speaker and re.fullmatch(r"(?:speaker_?|spk_?)?[a-z]|(?:speaker|spk|par|s)_?\d+", speaker_key(speaker)))


def check_prompts(text: str, place: str, reading: Reading, findings: Findings, is_marked: bool) -> None:
    """Refuses a cleaned text that has an examiner's prompt after `drop_phrases`.

    If `is_marked`, the text is one speaker's turns, and that is trusted unless a recogniser told the speakers apart.
    """
    if reading.one_speaker or (is_marked and not is_numbered(reading.speaker)):
        return
    words = drop_phrases(text, reading.drop_phrases).replace(PAUSE, " ").replace(",", " ").split()
    if prompt := _PROMPT.search(" ".join(words)):
        way_out = "Check `speaker`, and the speaker of that turn" if is_marked else "Mark the speakers (INV:, PAR:)"
        kind = (
            f"The examiner's words would be scored as the participant's in {{cases}}. {way_out}, or list the "
            f"examiner's sentences in `drop_phrases`. {IF_ALONE}"
        )
        findings.error(Case(kind, place, f"'{prompt[0]}'"))


def check_share(own: float, total: float, place: str, reading: Reading, findings: Findings) -> None:
    """Refuses a file in which a numbered speaker, chosen for all files at once, says little and may be the examiner.

    `own` and `total` are what that speaker and all speakers say, in words or seconds.
    """
    is_a_guess = is_numbered(reading.speaker) and not reading.speaker_file and not reading.one_speaker
    if is_a_guess and own < SMALL_SHARE * total:
        kind = (
            "The chosen `speaker` has under a third of the speech in {cases}, and may be the examiner: recognisers "
            "number the speakers anew in each file. Name each file's participant in a `speaker_file`."
        )
        findings.error(Case(kind, place, f"{own / total:.0%}"))


def refuse_mixed(problem: str, place: str, reading: Reading, findings: Findings) -> None:
    """Refuses a file whose speakers are not told apart. `problem` has {cases} for the files, and the way out."""
    if not reading.one_speaker:
        findings.error(Case(f"{problem} {IF_ALONE}", place))

"""An explanation as `explain` prints it."""

from collections.abc import Iterator, Sequence
from typing import Any

from da4icl.commands.explain_person import Figure, Person, Range, Visit, covariate_title
from da4icl.report.table import Table, as_text
from da4icl.report.wording import BLANK

Explanation = dict[str, Any]  # what --json prints; its keys depend on the method and the target

ANCHOR_MARK = "⚓"
MOST_INFLUENCES = 5
SENTENCE_LETTERS = 200


def _how_it_was_scored(explained: Explanation) -> Iterator[str]:
    if "demos" in explained:
        for demo in explained["demos"]:
            sub_demos = f"  sub-demos: {', '.join(demo['sub_demos'])}" if demo["sub_demos"] else ""
            yield f"  {demo['id']}  {demo['label']}  {demo['criterion']:<17}{sub_demos}".rstrip()
        yield f"\nThe prompt, with {ANCHOR_MARK} after each anchor:\n\n{explained['prompt']}\n"
        if "block_scores" in explained:
            yield f"The score is the mean of {len(explained['block_scores'])} blocks' regressions. --json lists all."
    elif "parts" in explained:
        for part in explained["parts"]:
            if "target" in explained:
                yield f"  {part['method']}: estimate {part['margin']:.2f}"
            else:
                yield f"  {part['method']}: margin {part['margin']:+.4f}, before it is standardised"
    else:
        yield "This method's score does not come from a single prompt, so none is shown."


def _outcome(explained: Explanation) -> Iterator[str]:
    label, predicted = explained["label"], explained["predicted"]
    if "target" in explained:
        truth = "not known" if label is None else f"{label:g}"
        yield f"True {explained['target']} {truth}, estimated {predicted:.2f}"
        return
    positive, negative, *more = explained["labels"]
    yield f"True label {label or 'not known'}, predicted {predicted}"
    if "scores" in explained:
        yield "Scores: " + ", ".join(f"{name} {value:+.4f}" for name, value in explained["scores"].items())
        yield f"Margin {explained['margin']:.4f} (the best score less the next)"
    elif explained["margin"] is not None:
        threshold = "0" if explained["threshold"] is None else f"{explained['threshold']:+.4f}"
        yield f"Margin {explained['margin']:+.4f} (above {threshold} favours {positive}, below {threshold} {negative})"
    if explained["probability"] is not None:
        yield f"Probability of {predicted if more else positive} {explained['probability']:.3f}"
    if explained["label_mass"] is not None:
        yield f"Label mass {explained['label_mass']:.3f}"


def _shown(value: float | str | None, decimals: int | None = None) -> str:
    if value is None or isinstance(value, str):
        return value or BLANK
    return f"{round(value, 2):zg}" if decimals is None else f"{value:z.{decimals}f}"


def _range_cell(of_group: Range | None, decimals: int) -> str:
    if not of_group:
        return BLANK
    if "same" in of_group:
        return f"{of_group['same']} of {of_group['n']} too"
    low, high = _shown(of_group["low"], decimals), _shown(of_group["high"], decimals)
    return f"{_shown(round(of_group['median'], max(decimals, 1)), decimals or None)} ({low} to {high})"


def _within(figure: Figure) -> str:
    """The groups in whose range the value lies. It is empty where that is all of them, which tells nothing."""
    value, ranges = figure["value"], figure["ranges"]
    if isinstance(value, str):
        return ""
    names = [name for name, of_group in ranges.items() if of_group["low"] <= value <= of_group["high"]]
    return "" if len(names) == len(ranges) else ", ".join(names) or "none"


def _beside_the_others(person: Person, has_classes: bool) -> str:
    groups = person["groups"]
    header = ["", "This one", *(f"{name} (n = {count})" for name, count in groups.items()), "Only in range of"]
    title = f"\nBeside the other people of {person['compared_with']}: their median (lowest to highest)"
    table = Table("", title, header)
    for figure in person["figures"]:
        ranges = (_range_cell(figure["ranges"].get(name), figure["decimals"]) for name in groups)
        table.add(figure["title"], _shown(figure["value"], figure["decimals"]), *ranges, _within(figure))
    if has_classes and any(figure["kind"] == "score" for figure in person["figures"]):
        table.notes.append("A score is the class's lead over the best other one, less any threshold: above 0 it wins.")
    if person["has_measures"]:
        table.notes.append("Repeats, fillers, pauses and word lists are counted per 100 words.")
    else:
        table.notes.append("This run has no measures of speech. `da4icl run` adds them, and repeats no model work.")
    return as_text(table.trimmed()).rstrip()


def _other_visits(participant: str, visits: Sequence[Visit]) -> str:
    scores = list(dict.fromkeys(title for visit in visits for title in visit["scores"]))
    covariates = [name for name in ("age", "mmse") if any(name in visit["covariates"] for visit in visits)]
    header = ["Transcript", "Visit", "True", "Predicted", *scores, *map(covariate_title, covariates)]
    table = Table("", f"\nOther visits of {participant}", header)
    for visit in visits:
        table.add(
            f"{visit['corpus']}/{visit['id']}",
            _shown(visit["visit"]),
            _shown(visit["label"]),
            "not scored" if visit["predicted"] is None else _shown(visit["predicted"]),
            *(_shown(visit["scores"].get(title), 2) for title in scores),
            *(_shown(visit["covariates"].get(name)) for name in covariates),
        )
    return as_text(table.trimmed()).rstrip()


def _person(explained: Explanation) -> Iterator[str]:
    person: Person = explained["person"]
    yield _beside_the_others(person, has_classes="target" not in explained)
    if person["other_visits"]:
        yield _other_visits(person["participant"], person["other_visits"])


def _strongest(kind: str, influences: Sequence[tuple[str, float]]) -> Iterator[str]:
    """The few of these things that matter most, the strongest first, and a bound on the others."""
    ranked = sorted(influences, key=lambda pair: -abs(pair[1]))
    if ranked:
        yield f"The {kind} that matter most:" if len(ranked) > MOST_INFLUENCES else f"The {kind}:"
    for name, change in ranked[:MOST_INFLUENCES]:
        yield f"  {change:+z.4f}  {name}"
    if rest := ranked[MOST_INFLUENCES:]:
        yield f"  None of the other {len(rest)} changes it by more than {abs(rest[0][1]):.4f}. --json lists all."


def _influences(explained: Explanation) -> Iterator[str]:
    if "target" in explained:
        yield "\nHow the estimate changes when one thing is left out."
    else:
        lead = f"the lead of {explained['influence_on']}"
        yield f"\nHow {lead} changes when one thing is left out. Below 0, it spoke for that answer."
    sentences = [(_shortened(entry["sentence"]), entry["influence"]) for entry in explained["sentence_influence"]]
    demos = [(f"demo {demo['id']} ({demo['label']})", demo["influence"]) for demo in explained["demo_influence"]]
    yield from _strongest("sentences", sentences)
    yield from _strongest("demos", demos)


def _shortened(sentence: str) -> str:
    return f"{sentence[:SENTENCE_LETTERS]}..." if len(sentence) > SENTENCE_LETTERS else sentence


def explanation_lines(explained: Explanation) -> Iterator[str]:
    """How the query was scored and with what outcome, the person beside the others, and any influences."""
    heading = "{corpus}/{id}, by {method}, seed {seed}".format(**explained)
    if explained["fold"] is not None:
        heading += f", held out in fold {explained['fold']}"
    yield heading
    yield explained["note"] or ""
    yield from _how_it_was_scored(explained)
    yield from _outcome(explained)
    yield from _person(explained)
    if "influence_on" in explained:
        yield from _influences(explained)

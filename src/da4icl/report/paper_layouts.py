"""The layouts of the paper's Tables 1, 2, 6, 8 and 14: which figure stands where, and under which of its names.

A row, such as icl/semantic/2, is one method of the paper. `about_methods.paper_rows` says which of a study's fills it.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from da4icl.report.about_methods import DA4ICL
from da4icl.report.results import View
from da4icl.report.table import grouped

RETRIEVALS = {"random": "Van", "semantic": "Sem", "dcr": "DCR"}
# Each family of baselines, with its two headings in Table 1 and its name in Table 14.
FAMILIES = {
    "icl/random": ("ICL", "Van", "ICL_Van"),
    "icl/semantic": ("ICL", "Sem", "ICL_Sem"),
    "icl-ensemble/random": ("ICL", "Ens", "ICL_Ens"),
    "tv-add/random": ("TV", "Van^Add", "TV_Van^Add"),
    "tv-add/semantic": ("TV", "Sem^Add", "TV_Sem^Add"),
    "tv-replace/random": ("TV", "Van^Rep", "TV_Van^Rep"),
    "tv-replace/semantic": ("TV", "Sem^Rep", "TV_Sem^Rep"),
}
PAIRS = range(5)
BASELINE_ROWS = [f"{family}/{pairs}" for family, pairs in product(FAMILIES, PAIRS)]
ANCHORING = {"da4icl/add": "Addition", "da4icl/replace": "Replacement", "icl/dcr/4": "w/o injection", DA4ICL: "PVA"}
SUPERVISED = {"bert-cls": "BERT_c", "bert-pool": "BERT_f", "spz": "SPZ", "lora-cls": "LoRA_cls", "lora-gen": "LoRA_gen"}
SUPERVISED |= {"tfidf": "TF-IDF"}  # which is not in the paper
# Those of the names above in which _ and ^ stand for a subscript and a superscript.
SCRIPTED = [name for _, *names in FAMILIES.values() for name in names] + ["ICL_DCR", *SUPERVISED.values()]
METRICS = {"precision": "Pre", "recall": "Rec", "f1": "F1", "accuracy": "Acc"}

Corpora = Mapping[View, str]  # with their titles
Rows = Collection[str]  # those that have figures


class Place(NamedTuple):
    """A cell that holds a figure."""

    view: View
    row: str
    metric: str


class Significance(NamedTuple):
    """A cell of Table 6's column “Sig.”."""

    row: str


Line = list[str | Place | Significance]


class Layout(NamedTuple):
    """A table without its figures."""

    header: list[str]
    blocks: list[list[Line]]  # a rule stands between two of these
    left: int  # the columns of names
    merged: int = 0  # how many of those show a name only where it changes
    together: int = 1  # the columns that a page must not part

    @property
    def places(self) -> list[Place]:
        return [cell for block in self.blocks for line in block for cell in line if isinstance(cell, Place)]


def _by_corpus(corpora: Corpora, metrics: Sequence[str], above: str = "{}", below: str = "{}") -> list[str]:
    """The headings of each corpus's metrics. `above` and `below` may add a unit."""
    pairs = product(corpora.values(), metrics)
    return [grouped(above.format(title), below.format(METRICS[metric])) for title, metric in pairs]


def _places(corpora: Corpora, row: str, metrics: Sequence[str]) -> Line:
    return [Place(view, row, metric) for view, metric in product(corpora, metrics)]


def table_1(corpora: Corpora, rows: Rows) -> Layout:
    families = [family for family in FAMILIES if any(f"{family}/{pairs}" in rows for pairs in PAIRS)]
    # DA4ICL always has four pairs.
    by_pairs = {n: [*(f"{family}/{n}" for family in families), DA4ICL if n == 4 else ""] for n in PAIRS}
    blocks = []
    for (view, title), (metric, heading) in product(corpora.items(), {"f1": "F1", "accuracy": "Acc."}.items()):
        block: list[Line] = []
        for pairs, across in by_pairs.items():
            if any(row in rows for row in across):
                block.append([title, heading, str(pairs), *(Place(view, row, metric) for row in across)])
        blocks.append(block)
    header = ["Dataset", "Metric", "N", *(grouped(*FAMILIES[family][:2]) for family in families), "DA4ICL (Ours)"]
    return Layout(header, blocks, left=3, merged=2, together=len(families) + 1)


def table_2(corpora: Corpora, rows: Rows) -> Layout:
    across = [row for row in ANCHORING if row in rows]
    lines: list[Line] = [[title, *(Place(view, row, "accuracy") for row in across)] for view, title in corpora.items()]
    return Layout(["Dataset", *(grouped("Acc (%)", ANCHORING[row]) for row in across)], [lines], left=1)


def plain_rows(rows: Rows) -> dict[str, str]:
    """For each anchored row of Table 6, that of plain ICL with the same main demos."""
    pairs = {f"da4icl/{main}/{sub}": f"icl/{main}/4" for main, sub in product(RETRIEVALS, RETRIEVALS)}
    return {anchored: plain for anchored, plain in pairs.items() if anchored in rows and plain in rows}


def table_6(corpora: Corpora, rows: Rows) -> Layout:
    metrics = ("f1", "accuracy")
    blocks = []
    for main, main_title in RETRIEVALS.items():
        block: list[Line] = []
        for sub, sub_title in RETRIEVALS.items():
            if (row := f"da4icl/{main}/{sub}") in plain_rows(rows):
                title = f"+{sub_title} PVA" + (" (Ours)" if row == DA4ICL else "")
                block.append([title, Significance(row), *_places(corpora, row, metrics)])
        if block:
            blocks.append([[f"ICL_{main_title}", "–", *_places(corpora, f"icl/{main}/4", metrics)], *block])
    return Layout(["Methods", "Sig.", *_by_corpus(corpora, metrics, below="{} (%)")], blocks, left=2, together=2)


def table_8(corpora: Corpora, rows: Rows, titles: Mapping[str, str] = SUPERVISED) -> Layout:
    metrics = ("accuracy", "precision", "recall", "f1")
    supervised: list[Line] = [[titles[row], "N/A", *_places(corpora, row, metrics)] for row in titles if row in rows]
    ours: Line = ["DA4ICL (Ours, best)", "8", *_places(corpora, DA4ICL, metrics)]
    header = ["Method", "Shot", *_by_corpus(corpora, metrics, above="{} (%)")]
    return Layout(header, [supervised, [ours]], left=2, together=4)


def table_14(corpora: Corpora, rows: Rows) -> Layout:
    metrics = list(METRICS)
    blocks: list[list[Line]] = []
    for family, (*_, title) in FAMILIES.items():
        of_family = {pairs: row for pairs in PAIRS if (row := f"{family}/{pairs}") in rows}
        if of_family:
            blocks.append([[title, str(pairs), *_places(corpora, row, metrics)] for pairs, row in of_family.items()])
    blocks.append([["Ours", "4", *_places(corpora, DA4ICL, metrics)]])
    return Layout(["Method", "N", *_by_corpus(corpora, metrics)], blocks, left=2, merged=1, together=4)

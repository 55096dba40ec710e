"""What each method took in tokens, time and memory, as in the paper's Tables 9 and 10."""

from da4icl.report.paper.published import published
from da4icl.report.render.table import BLANK, Cell, Table, with_spread
from da4icl.report.results import Cost, Results

GPU_OF_TABLE = {9: "RTX 8000", 10: "A100"}


def _cells(cost: Cost) -> list[str]:
    tokens = [f"{count:,}" if cost.tokens_alone else BLANK for count in (cost.tokens_alone, cost.tokens_run)]
    peaks = [f"{peak / 2**20:,.0f}" if peak else BLANK for peak in (cost.peak_ram, cost.peak_gpu)]
    return [*tokens, f"{cost.seconds:,.1f}", *peaks]


def _published_cells(role: str) -> list[Cell]:
    figures = [published(table, role, "", key).mean for table in GPU_OF_TABLE for key in ("seconds", "peak_mb")]
    return [Cell(with_spread(figure, digits=0), "published") for figure in figures]


def cost_table(results: Results) -> Table:
    """Each method's cost. With `report.published`, the paper's stands beside it."""
    beside_paper = results.settings.report.published
    header = ["Method", "Tokens if run alone", "Tokens run", "Seconds", "Peak RAM, MB", "Peak GPU, MB"]
    title = "Cost"
    note = (
        "For all corpora and seeds, with the embedding, task vectors or training that the method needs. Tokens if "
        "run alone are its prompts' after prefix reuse, with an empty memo; sampled answers and training are not "
        "counted. The rest is as observed when each job ran: a job that found passes in the memo took less. "
        "A job that scores several methods is shared out by their tokens alone; the embedding counts for each."
    )
    if beside_paper:
        header += [f"{unit}, {gpu} (published)" for gpu in GPU_OF_TABLE.values() for unit in ("Seconds", "GPU MB")]
        title += " (the paper's Tables 9 and 10)"
        note += " Published figures are for one run."
    table = Table("table_9_10", title, header, notes=[note])
    role_of = {name: role for role, name in results.roles.items()}
    for name, cost in results.costs.items():
        if results.method_named(name).needs.fits_readout:  # which is ours, and in none of the paper's tables
            continue
        beside = _published_cells(role_of.get(name, "")) if beside_paper else []
        table.add(name, *_cells(cost), *beside)
    return table

"""A method's setting `layer`, as a block of the model."""

from da4icl.findings import Findings


def block_of(layer: int | str, blocks: int) -> int:
    """The number of the block that `layer` names, in a model of this many."""
    return blocks - 1 if layer == "last" else int(layer)


def check_layer(method: str, layer: int | str, blocks: int, findings: Findings) -> None:
    """Reports a `layer` that a model with this many blocks does not have."""
    if isinstance(layer, int) and layer >= blocks:
        findings.error(f"{method}: layer {layer} is too deep. The last block is {blocks - 1}.")

"""Use it in a config as `anchoring: examples/own_edit.py:turn`."""


def turn(h, v, mu, gamma):
    """Turns each anchor's state towards its task vector, and keeps its length."""
    moved = h + gamma * mu * v / v.norm(dim=-1, keepdim=True)
    return moved * h.norm(dim=-1, keepdim=True) / moved.norm(dim=-1, keepdim=True)

"""FORWARD"""

# ruff: noqa
from da4icl.engine.devices import nvidia_gpu as nvidia_card
from da4icl.engine.devices import unusable_gpu as unusable_card

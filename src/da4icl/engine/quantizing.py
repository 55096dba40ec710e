"""FORWARD"""

# ruff: noqa
from da4icl.engine.loading import BYTES as BYTES
from da4icl.engine.loading import import_bitsandbytes as import_bitsandbytes
from da4icl.engine.loading import ways_to_shrink as ways_to_shrink
from da4icl.engine.loading import weight_bytes as weight_bytes

"""FORWARD"""

# ruff: noqa
from da4icl.engine.cache import COMPUTING as COMPUTING
from da4icl.engine.cache import VERSION as VERSION
from da4icl.engine.cache import ArrayStore as Memo
from da4icl.engine.cache import Cache as Cache
from da4icl.engine.cache import installed as installed
from da4icl.engine.cache import store_name as memo_name

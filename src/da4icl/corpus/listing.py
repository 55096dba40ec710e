"""FORWARD"""

# ruff: noqa
from da4icl.corpus.files import file_checksum as file_checksum
from da4icl.corpus.files import files_under as files_under
from da4icl.corpus.files import input_checksum as input_checksum

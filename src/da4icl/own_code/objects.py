"""FORWARD"""

# ruff: noqa
from da4icl.user_code import Address as Address
from da4icl.user_code import address_of as address_of
from da4icl.user_code import reference_to as reference_to

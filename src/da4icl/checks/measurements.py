"""FORWARD"""

# ruff: noqa
from da4icl.checks.cohort import check_covariates as check_covariates
from da4icl.checks.cohort import check_target as check_target

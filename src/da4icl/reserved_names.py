"""Names in the results that no label or method may take. They stand apart so that `infer` imports no settings."""

UNREADABLE = "unreadable"  # an answer that gives no label
MAJORITY = "majority-class"  # the baseline for classes
MEAN = "mean"  # the baseline for a number

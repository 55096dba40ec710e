"""The only code that runs the frozen model. Importing it loads neither torch nor weights.

Equal passes run once, across seeds and methods, and their results go to a cache on disk. The rest are walked as a
prefix tree, in which two prefixes are the same only if their tokens and their edits are. Branches are packed into one
forward call, whose size halves when memory runs out. The model stays a stock Transformers model, with forward hooks
and an attention function that is registered through Transformers' own interface. Prefix reuse is off where it would
not be exact, as with recurrent state or a position encoding that depends on the prompt's length.
"""

# The variable that takes the user's own OMP_NUM_THREADS into the jobs, where Snakemake overwrites that.
USERS_THREADS = "DA4ICL_OMP_NUM_THREADS"

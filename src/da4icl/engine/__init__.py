"""The only code that runs the frozen model. Importing it loads neither torch nor weights."""

# The variable that takes the user's own OMP_NUM_THREADS into the jobs, where Snakemake overwrites that.
USERS_THREADS = "DA4ICL_OMP_NUM_THREADS"

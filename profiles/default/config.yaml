# Snakemake applies this to every run of the workflow.
# The keys in the paths already cover code, settings and inputs, so its own guesses at those would only rerun finished work.
rerun-triggers: [mtime]
rerun-incomplete: true
# Solving for the best schedule takes longer than most jobs.
scheduler: greedy

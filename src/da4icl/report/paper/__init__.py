"""The paper's own tables and figures for this run, and the numbers that it printed."""

"""The stages of the rules in workflow/rules/results.smk."""

"""The stages of the rules in workflow/rules/scoring.smk."""

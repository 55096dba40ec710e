"""The stages of the rules in workflow/rules/retrieval.smk."""

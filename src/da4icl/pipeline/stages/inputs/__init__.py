"""The stages of the rules in workflow/rules/inputs.smk."""

"""A function for each rule, in a module named after its file in workflow/rules/. Each is a `job.Stage`."""

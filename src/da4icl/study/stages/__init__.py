"""One module a stage. Each has a function of the same name, which takes a `Job` and writes its artifact."""

"""One plain function a rule. It takes the rule's inputs, outputs and params, and returns what the job observed."""

# Each stage that writes artifacts, and the folder of its module, which is named after its rule's file.
STAGES = {
    **dict.fromkeys(("describe", "listen", "transcribe", "preprocess", "validate", "migrate", "split"), "inputs"),
    **dict.fromkeys(("embed", "index", "extract_vectors", "train"), "retrieval"),
    **dict.fromkeys(("noise", "tune", "score", "combine", "infer"), "scoring"),
    **dict.fromkeys(("statistics", "report"), "results"),
}


def module_of(stage: str) -> str:
    """The name of the module that holds a stage's function."""
    return f"{__name__}.{STAGES[stage]}.{stage}"

"""What in-context methods share: their demos, task vectors, and questions to the model."""

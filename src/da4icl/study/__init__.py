"""The plan, and the stages that its nodes run."""

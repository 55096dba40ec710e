"""What fits and wraps any method: inner folds, linear models, calibration, and the steps from a task to its scores."""

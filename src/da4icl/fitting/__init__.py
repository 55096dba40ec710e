"""What wraps any method: scoring several together, tuning, blending, calibration, and the fitted result."""

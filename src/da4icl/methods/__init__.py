"""What each method asks of the engine, and the trained baselines.

A method is a settings class in `method_settings` and a module here with `score(task, method, prepared)`.
"""

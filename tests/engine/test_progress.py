from da4icl.engine import engine


def test_a_line_is_logged_every_ten_seconds_and_at_the_end(monkeypatch, caplog):
    caplog.set_level("INFO", "da4icl")
    clock = iter(range(0, 1000, 3))
    monkeypatch.setattr(engine.time, "monotonic", lambda: next(clock, 1000))
    counter = engine.Progress(6, "steps")
    for _ in range(6):
        counter.advance()
    assert caplog.messages == ["4 of 6 steps, 0:00:06 left", "6 of 6 steps, 0:00:00 left"]

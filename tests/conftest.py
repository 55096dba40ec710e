"""Fixtures that all tests share, and the savings that apply to all of them.

Heavy libraries are imported inside the fixtures, since the process that only directs the workers loads this file too.
"""

import gc
import importlib.metadata
import logging
import os
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# Tiny models and tables gain nothing from threads, and test workers share the cores.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
# Without bytecode, every process that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Each full collection walks through all of torch and Transformers.
gc.set_threshold(100_000)
# No test cuts the power, and a file that has reached the disk is slow to delete.
os.fsync = lambda descriptor: None
# Every job records the versions of its packages, and each look-up parses a long file.
importlib.metadata.version = cache(importlib.metadata.version)


def pytest_configure(config):
    config.addinivalue_line("markers", "figures: renders the report's figures, which other tests leave blank")


def pytest_collection_modifyitems(items):
    """An idle worker takes tests from the end of another's list. Those that share a costly study come first."""
    items.sort(key=lambda item: item.path.parent.name not in ("releases", "report"))


@pytest.fixture(autouse=True)
def one_thread():
    """A model that is loaded without `threads` takes every core, and would keep them for later tests."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def usual_logging():
    """Commands set the package's level of logging, which would hide messages from later tests."""
    logging.getLogger("da4icl").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Figures are built, but neither laid out nor rendered, unless the test is marked `figures`."""

    def save_blank(figure, target, **options):
        if isinstance(target, str | Path):
            Path(target).write_bytes(b"blank")
        else:
            target.write(b"<svg/>")

    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_blank)
        monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda engine, figure: None)


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    import tiny

    return cache(lambda family: tiny.save_model(tmp_path_factory.mktemp(family), family))


@pytest.fixture(scope="session")
def llama(model_of):
    return model_of("llama")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    import tiny

    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def copy_finished_study(tmp_path_factory):
    """Does what `make_study` and `run_here` would, but runs each study once. Gives the tokens that it took."""
    from studies import make_study, run_here

    folders = {}

    def copy(*arguments, until="report", **config):
        key = repr((arguments, until, config))
        if key not in folders:
            folder = tmp_path_factory.mktemp("study")
            with chdir(folder):
                make_study(*arguments, **config)
                _, tokens = run_here(until)
            folders[key] = folder, tokens
        folder, tokens = folders[key]
        shutil.copytree(folder, Path.cwd(), dirs_exist_ok=True)
        return tokens

    return copy


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tones(monkeypatch):
    """Recordings of tones are speech, and their recogniser counts its loads and batches."""
    import sounds

    reader = type("Reader", (sounds.ToneReader,), {})
    monkeypatch.setattr("da4icl.transcription.voice.speech", sounds.loud_spans)
    monkeypatch.setattr("da4icl.transcription.whisper.Whisper", reader)
    return reader


@pytest.fixture(scope="session")
def recogniser(tmp_path_factory):
    import sounds

    return str(sounds.save_card(tmp_path_factory.mktemp("whisper")))

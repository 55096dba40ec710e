"""Parts of the report that need no study."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from phrases import said
from PIL import Image
from sklearn import metrics as sk

from da4icl.config.loading import parse_settings
from da4icl.methods.registry import caveats_of
from da4icl.report.about_methods import Titles, paper_rows, uses_inner_folds, ways_of_answering
from da4icl.report.accuracy import roc_curve
from da4icl.report.plotting import panels, save, style_for
from da4icl.report.predictions import stacked
from da4icl.settings.types import AudioSettings


@given(st.lists(st.tuples(st.booleans(), st.integers(-4, 4)), max_size=30))
def test_the_roc_curve_is_scikit_learns(rows):
    truth, scores = map(np.array, zip(*rows, (True, 0), (False, 0), strict=True))
    false_alarms, sensitivity, _ = sk.roc_curve(truth, scores, drop_intermediate=False)
    assert np.array_equal(roc_curve(truth, scores.astype(float)), [false_alarms, sensitivity])


@pytest.mark.figures
def test_a_pdf_embeds_truetype_where_matplotlibs_settings_ask_for_it(tmp_path):
    with rc_context({"pdf.fonttype": 42}), rc_context(style_for([])[0]):
        save(panels(["Specificity"], "γ")[0], tmp_path / "plot")
    assert b"/FontFile2" in (tmp_path / "plot.pdf").read_bytes()


def methods_of(*entries):
    return parse_settings({"methods": list(entries)}).methods


@pytest.mark.parametrize(
    ("entry", "row"),
    [
        ({"use": "da4icl"}, "da4icl/dcr/dcr"),
        ({"use": "da4icl", "sub_retrieval": "random"}, "da4icl/dcr/random"),
        ({"use": "da4icl", "anchoring": "add"}, "da4icl/add"),
        ({"use": "da4icl", "anchoring": "add", "retrieval": "semantic"}, None),
        ({"use": "da4icl", "gamma": 0.5}, None),
        ({"use": "da4icl", "vectors": "shuffled"}, None),
        ({"use": "da4icl", "readout": "states"}, None),
        ({"use": "da4icl", "model": "another/model"}, None),
        ({"use": "icl-zero"}, "icl/random/0"),
        ({"use": "icl-dcr", "draw": "seed"}, "icl/dcr/4"),
        ({"use": "icl-random", "draw": "seed"}, None),
        ({"use": "icl-ensemble", "pairs": 2}, "icl-ensemble/random/2"),
        ({"use": "tv-add", "retrieval": "semantic"}, "tv-add/semantic/4"),
        ({"use": "tv-add", "strength": 1}, None),
        ({"use": "tfidf"}, "tfidf"),
        ({"use": "tfidf", "calibrate": True}, None),
    ],
)
def test_a_method_fills_a_row_of_the_paper_only_at_the_studys_defaults(entry, row):
    assert paper_rows(parse_settings({"methods": [{"name": "mine", **entry}]})) == ({row: "mine"} if row else {})


def test_a_name_gets_its_mark_except_in_the_sentence_that_explains_it():
    titled = Titles(methods_of("spz", "tfidf"))
    (caveat,) = caveats_of(*methods_of("spz"))
    assert titled("spz beats tfidf") == "spz (reconstruction) beats tfidf" and titled(caveat) == caveat


def test_the_methods_that_split_the_support_set():
    splitting = ["probe", "bert-cls", "recipe", {"use": "da4icl", "gamma": "auto"}, {"use": "tv-add", "layer": "auto"}]
    splitting += [{"use": "tfidf", "calibrate": True}, {"use": "icl-zero", "readout": "states"}]
    assert all(uses_inner_folds([method]) for method in methods_of(*splitting))
    assert not uses_inner_folds(methods_of("da4icl", "tv-add", "tfidf", "lora-cls", {"use": "probe", "layer": 1}))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"use": "icl-dcr", "calibrate": True}, "with no sampling"),
        ({"use": "icl-ensemble", "calibrate": True}, "by a draw from the labels' logits at temperature 0.1"),
        ({"use": "blend", "of": [{"use": "icl-ensemble", "decode": "generate"}, "icl-dcr"]}, "in generated text"),
    ],
)
def test_the_methods_paragraph_says_where_answers_are_sampled(entry, words):
    ((_, part, basis),) = ways_of_answering(methods_of(entry))
    way = said("methods_phrases.j2", "answering", part, basis, TOP_K=50)
    assert words in way and ("no sampling" in way) == (entry["use"] == "icl-dcr")


def test_the_methods_paragraph_claims_no_more_about_speakers_than_the_settings_show():
    speakers = partial(said, "methods_phrases.j2", "speakers")
    assert speakers(AudioSettings(), False) == "with no channel or speaker segments set"
    assert speakers(AudioSettings(), True).startswith("assuming that every word")
    both = AudioSettings(channel="left", segments="turns")
    assert speakers(both, False) == "keeping the participant by channel 0 and given speaker segments"


@pytest.mark.figures
def test_the_note_is_on_the_saved_figure_at_300_dpi_and_not_on_the_pages(tmp_path):
    with rc_context(style_for([])[0]):
        figure, _ = panels(["Specificity"], "γ")
        svg = save(figure, tmp_path / "plot", "Made up.")
    image = Image.open(tmp_path / "plot.png").convert("L")
    below_the_figure = np.asarray(image)[round(300 * figure.get_figheight()) :]
    assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01) and below_the_figure.min() < 128
    assert b"Specificity" in svg and b"Made up" not in svg


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=40))
def test_dots_in_one_column_never_share_a_place(scores):
    places = set(zip(np.floor(np.array(scores) / 0.5), stacked(pd.Series(scores), 0.5), strict=True))
    assert len(places) == len(scores)

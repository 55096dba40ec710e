"""Parts of the report that need no study."""

import numpy as np
import pytest
from fontTools import subset
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from PIL import Image
from sklearn import metrics as sk

from da4icl.report import protocol
from da4icl.report.appendix.curves import roc_curve
from da4icl.report.render import saving
from da4icl.report.render.exhibit import Plot
from da4icl.report.render.plotting import panels
from da4icl.report.sections.missed import stacked
from da4icl.settings.audio import AudioSettings


@given(st.lists(st.tuples(st.booleans(), st.integers(-4, 4)), max_size=30))
def test_the_roc_curve_is_scikit_learns(rows):
    truth, scores = map(np.array, zip(*rows, (True, 0), (False, 0), strict=True))
    curve = roc_curve(truth, scores.astype(float))
    false_alarms, sensitivity, _ = sk.roc_curve(truth, scores)
    assert curve.false_alarms.tolist() == false_alarms.tolist() and curve.sensitivity.tolist() == sensitivity.tolist()
    assert curve.area == sk.roc_auc_score(truth, scores)


@pytest.mark.figures
def test_a_pdf_embeds_truetype_and_fonttools_is_left_as_it_was(tmp_path):
    before = subset.Options().drop_tables
    with rc_context(saving.style_for([])[0]):
        figure, _ = panels(["Specificity"], "γ")
        saving.save(Plot("plot", "", figure), tmp_path, None)
    assert b"/FontFile2" in (tmp_path / "plot.pdf").read_bytes()
    assert subset.Options().drop_tables == before


def test_the_methods_paragraph_claims_no_more_about_speakers_than_the_settings_show():
    assert protocol._speakers(AudioSettings(), False) == "with no channel or speaker segments set"
    assert protocol._speakers(AudioSettings(), True).startswith("assuming that every word")
    both = AudioSettings(channel="left", segments="turns")
    assert protocol._speakers(both, False) == "keeping the participant by channel 0 and given speaker segments"


@pytest.mark.figures
def test_the_note_is_on_the_saved_figure_at_300_dpi_and_not_on_the_pages(tmp_path):
    with rc_context(saving.style_for([])[0]):
        figure, _ = panels(["Specificity"], "γ")
        svg = saving.save(Plot("plot", "", figure), tmp_path, "Made up.")
    image = Image.open(tmp_path / "plot.png").convert("L")
    below_the_figure = np.asarray(image)[round(300 * figure.get_figheight()) :]
    assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01) and below_the_figure.min() < 128
    assert b"Specificity" in svg and b"Made up" not in svg


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=40))
def test_dots_in_one_column_never_share_a_place(scores):
    places = set(zip(np.floor(np.array(scores) / 0.5), stacked(np.array(scores), 0.5), strict=True))
    assert len(places) == len(scores)

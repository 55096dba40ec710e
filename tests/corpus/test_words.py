"""Scripts without spaces have a word for each character. The Chinese here is model-written."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import da4icl
from da4icl.corpus.overlap import groups
from da4icl.corpus.words import count_words, drop_phrases, spaced
from da4icl.methods.questions import read_answer
from da4icl.report.cohort import word_counts

CHINESE = [
    "男孩爬上凳子去够柜子里的罐子，妹妹在旁边笑，母亲只顾着洗碗，没有看见水已经漫出来了。",
    "嗯这个人在那里，那个东西要倒了，我说不上来，还有水。",
    "窗外有树和一条小路，屋里两个孩子偷偷拿点心，大人手里握着一块抹布。",
    "她在做事情，他也在做事情，就这些了吧，嗯看不出来。",
]


@pytest.mark.parametrize(
    ("text", "count"), [("男孩，在吃。", 4), ("ok好的 cookie", 4), ("クッキーを", 5), ("น้ำ", 2), ("소년이 과자를", 2)]
)
def test_characters_are_counted(text, count):
    assert count_words(text) == word_counts(pd.DataFrame({"text": [text]}))[0] == count


@given(st.text(st.characters(max_codepoint=0xDFF) | st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3)))
def test_other_scripts_are_unchanged(text):
    assert spaced(text) == text


def test_a_near_copy_is_found_and_strangers_are_not():
    texts = [*CHINESE, CHINESE[0].replace("笑", "啊").replace("漫", "流")]
    rows = [{"id": str(n), "participant": str(n), "text": text} for n, text in enumerate(texts)]
    assert groups(rows) == list("01230")


def test_tfidf_counts_characters_and_their_pairs():
    letters = ["".join(filter(str.isalpha, text)) for text in (*CHINESE, "孩子在那里拿东西")]
    by_character = TfidfVectorizer(analyzer="char", ngram_range=(1, 2))
    theirs = make_pipeline(by_character, LogisticRegression(class_weight="balanced")).fit(letters[:4], list("baba"))
    ours = da4icl.Classifier().fit(CHINESE, list("baba"))
    assert ours.decision_function(letters[4:]) == pytest.approx(theirs.decision_function(letters[4:]), abs=1e-6)


def test_phrases_and_answers_are_found_within_a_clause():
    assert (
        drop_phrases("请告诉我，你看到了什么？男孩在吃还有吗 ok", ["请告诉我你看到了什么", "还有吗"]) == "男孩在吃 ok"
    )
    assert [read_answer(text, "患病", "健康") for text in ("答案是健康。", "他患病了")] == [0, 1]

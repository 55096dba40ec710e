import csv
import random

import pytest
from helpers import SHARED_DATA
from layouts import speech
from sklearn.feature_extraction.text import TfidfVectorizer

from da4icl.corpus.overlap import find_overlap, groups
from da4icl.corpus.words import normalise


def entry(corpus, id_, text=None, participant=None, named=False):
    row = {"corpus": corpus, "id": id_, "participant": participant or id_, "named_participant": named}
    return row | {"text": speech(text or corpus + id_)}


def test_identity_carries_over_renamed_corpora():
    support = [entry("adress", "S001", "same"), entry("adress", "S002")]
    queries = [
        entry("pitt", "001-2", "same", "001"),
        entry("pitt", "001-0", "early", "001"),
        entry("pitt", "002-0", None, "002"),
        entry("third", "x", "early"),
        entry("third", "S002"),
        entry("third", "001"),
    ]
    assert [(o.corpus, o.id, o.support_id, o.reason, o.via) for o in find_overlap(support, queries)] == [
        ("pitt", "001-0", "S001", "participant", "pitt/001-2"),
        ("pitt", "001-2", "S001", "text", ""),
        ("third", "x", "S001", "participant", "pitt/001-0"),
    ]


@pytest.mark.parametrize("named", [True, False])
def test_only_a_participant_column_links_corpora_by_name(named):
    found = find_overlap([entry("a", "1", None, "p", named)], [entry("b", "2", None, "P", named)])
    assert len(found) == named


def test_groups_join_visits_and_copies():
    entries = [entry("c", "a", "one", "p"), entry("c", "b", "two", "p"), entry("c", "c", "two"), entry("c", "d")]
    assert groups(entries) == ["a", "a", "a", "d"]


def test_texts_without_a_word_are_no_copies_of_each_other():
    assert groups([entry("c", "a") | {"text": "?"}, entry("c", "b") | {"text": "!"}]) == ["a", "b"]


def test_the_similarity_is_the_cosine_of_scikit_learns_weights():
    draw = random.Random(0)
    originals = [draw.choices("the boy takes a cookie".split(), k=200) for _ in range(4)]
    texts = [" ".join(words) for words in (*originals, originals[0][20:], [*originals[1], "and", "falls"])]
    rows = [entry("support" if n < 4 else "queries", str(n)) | {"text": text} for n, text in enumerate(texts)]
    vectorizer = TfidfVectorizer(ngram_range=(3, 3), token_pattern=r"\S+", sublinear_tf=True)
    vectors = vectorizer.fit_transform(f"| {text} |" for text in texts)
    cosines = (vectors @ vectors.T).toarray()
    pairs = [pair for pair in find_overlap(rows[:4], rows[4:]) if pair.similarity]
    assert {("4", "0"), ("5", "1")} <= {(pair.id, pair.support_id) for pair in pairs}
    assert [pair.similarity for pair in pairs] == pytest.approx([cosines[int(p.id), int(p.support_id)] for p in pairs])


@pytest.mark.skipif(not (SHARED_DATA / "sails").exists(), reason="SAILS is not beside the clone")
def test_planted_copies_are_found_among_real_strangers():
    def read(name):
        with (SHARED_DATA / f"sails/long-{name}.csv").open() as file:
            return [entry(name, row["id"]) | {"text": normalise(row["text"])} for row in csv.DictReader(file)]

    support, strangers = read("support"), read("queries")
    vocabulary, found, flagged = sorted({word for e in support for word in e["text"].split()}), [], []
    for seed in range(5):
        draw, copies = random.Random(seed), []
        for source in draw.sample(support, 40):
            words = source["text"].split()
            for at in draw.sample(range(len(words)), round(0.05 * len(words))):
                words[at] = draw.choice(vocabulary)
            copies.append(entry("queries", f"copy {source['id']}") | {"text": " ".join(words)})
        pairs = find_overlap(support, strangers + copies)
        found.append(sum(pair.id == f"copy {pair.support_id}" for pair in pairs) / len(copies))
        flagged.append(len({pair.id for pair in pairs if not pair.id.startswith("copy")}) / len(strangers))
    print(found, flagged)
    assert sum(found) / 5 >= 0.95 and max(flagged) <= 0.02

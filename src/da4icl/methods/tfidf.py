"""Word 1- and 2-gram TF-IDF with logistic regression: the baseline that needs no language model."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from da4icl.method_settings import Tfidf
from da4icl.methods.task import ANY_SEED, Prepared, Scored, Task, by_sign


def score(task: Task, method: Tfidf, prepared: Prepared) -> Scored:
    # One-letter words count: "a", "i" and fragments are part of the signal.
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w[\w']*")
    classifier = make_pipeline(words, LogisticRegression(class_weight="balanced", max_iter=1000))
    classifier.fit([t.text for t in task.support], [t.label == task.labels[0] for t in task.support])
    margins = classifier.decision_function([query.text for query in task.queries]) if task.queries else []
    return Scored([by_sign(query, ANY_SEED, float(m)) for query, m in zip(task.queries, margins, strict=True)])

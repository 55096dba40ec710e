"""`da4icl.Classifier` and `da4icl.Regressor`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from da4icl.estimators import inputs
from da4icl.estimators.base import Estimator
from da4icl.methods.task import Score
from da4icl.pipeline.resident import ONE_AT_A_TIME
from da4icl.target import Classes


class Classifier(ClassifierMixin, Estimator):
    """Any method as a scikit-learn classifier, on a list or a Series of texts.

    `method` is a name or an entry as under `methods` in config.yaml. `config` is a dict of other settings, or the path
    of such a file. `cache` is a study whose memo it shares, or any folder in which to keep one. `classes` names the
    integers 0, 1, … where `y` holds those. scikit-learn's wrappers number the classes in sorted order, so for them
    give the names in that order, as in `classes=["AD", "HC"]`.
    """

    classes: Any = None  # for a pickle that lacks it

    def __init__(self, method: Any = "tfidf", config: Any = None, cache: Any = None, classes: Any = None) -> None:
        super().__init__(method, config, cache)
        self.classes = classes

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each text's participant, which keeps a person's texts together in inner folds."""
        check_classification_targets(y := column_or_1d(y))
        classes = np.unique(y)
        spellings = inputs.class_names(classes, self.classes)
        config = inputs.as_mapping(self.config)
        settings = inputs.settings_of(self.method, config | inputs.labels_for(spellings, config), is_number=False)
        names = inputs.label_names(spellings, settings)
        if self.classes is None:
            inputs.warn_of_integers(classes, names, settings)
        records = inputs.records_of(X, settings)
        check_consistent_length(records, y)
        for record, number in zip(records, np.searchsorted(classes, y), strict=True):
            record.label = names[number]
        with ONE_AT_A_TIME:
            self._fit(settings, records, groups)
        self.classes_, self._names = classes, names
        return self

    def _by_class(self, rows: Any) -> NDArray[np.float64]:
        """From the order of the labels to that of `classes_`."""
        return np.array(rows, float)[:, list(map(self.settings_.label_names.index, self._names))]

    def _values(self, scores: list[Score]) -> NDArray[np.float64]:
        return self._by_class([score.values or (score.margin, 0) for score in scores])

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Of two classes, the lead of `classes_[1]`: with AD and HC, minus the margin. Of more, a score for each."""
        values = self._values(self._scores(X).scores)
        return values[:, 1] - values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the best score, or the calibrated answer. Nothing is drawn at random."""
        scores, target = self._scores(X).scores, Classes(self.settings_.label_names)
        answers = (target.favoured(s.margin - np.nan_to_num(s.threshold), s.values) for s in scores)
        return self.classes_[[self._names.index(target.predicted(0, answer)) for answer in answers]]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Under `calibrate`, fitted probabilities. Otherwise only the softmax of the scores, which can be far off."""
        scores, facts = self._scores(X)
        if not (fits := (facts or {}).get("calibration")):
            return np.asarray(softmax(self._values(scores), axis=1))
        if len(self.classes_) == 2:
            return self._by_class([(score.probability, 1 - score.probability) for score in scores])
        priors = np.log(self._by_class([fits[0]["shares"]]))
        return np.asarray(softmax(self._values(scores) * (fits[0]["slope"] > 0) + priors, axis=1))


class Regressor(RegressorMixin, Estimator):
    """Any method that estimates a number, as a scikit-learn regressor.

    `method`, `config` and `cache` are as for the `Classifier`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each text's participant, which keeps a person's texts together in inner folds."""
        values = check_array(column_or_1d(y), ensure_2d=False, dtype=float, input_name="y")
        settings = inputs.settings_of(self.method, inputs.as_mapping(self.config), is_number=True)
        check_consistent_length(records := inputs.records_of(X, settings), values)
        for record, value in zip(records, values.tolist(), strict=True):
            record.further[inputs.VALUE] = value
        with ONE_AT_A_TIME:
            self._fit(settings, records, groups)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """An estimate for each text."""
        return np.array([score.margin for score in self._scores(X).scores])

"""`da4icl.Classifier` and `da4icl.Regressor`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from da4icl.estimators import inputs
from da4icl.estimators.base import Estimator
from da4icl.methods.fitting.calibration import Calibration, Tempering
from da4icl.methods.fitting.tuning import favoured_answers
from da4icl.methods.task import Score
from da4icl.target import Classes


class Classifier(ClassifierMixin, Estimator):
    """Any method as a scikit-learn classifier, on a list or a Series of texts.

    - `method`: a name, or an entry as under `methods` in config.yaml. A function or class of your own may
      stand where the config has `my_file.py:name`.
    - `config`: a dict of other settings, or the path of a config.yaml or of its study.
    - `cache`: a study whose memo it shares, or any folder in which to keep one.
    - `classes`: the names of the integers 0, 1, … where `y` holds those. scikit-learn's wrappers number the classes in
      sorted order, so for them give the names in that order, as in `classes=["AD", "HC"]`.
    """

    classes: Any = None  # for a pickle that lacks it

    def __init__(self, method: Any = "tfidf", config: Any = None, cache: Any = None, classes: Any = None) -> None:
        super().__init__(method, config, cache)
        self.classes = classes

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learns from the texts `X` and their classes `y`. `groups` names each one's participant, for inner folds."""
        y = column_or_1d(y)
        check_classification_targets(y)
        classes = np.unique(y)
        spellings = inputs.class_names(classes, self.classes)
        config = inputs.as_mapping(self.config)
        settings, own_files = self._settings(config | inputs.labels_for(spellings, config))
        if self.classes is None:
            inputs.check_numbers(classes, config, settings)
        names = inputs.label_names(spellings, settings)
        records = inputs.records_of(X, settings)
        check_consistent_length(records, y)
        for record, number in zip(records, np.searchsorted(classes, y), strict=True):
            record.label = names[number]
        self._fit(settings, own_files, records, groups)
        self.classes_ = classes
        self._names = names  # each class's label
        return self

    @property
    def _target(self) -> Classes:
        return Classes(self.settings_.label_names)

    def _by_class(self, rows: ArrayLike) -> NDArray[np.float64]:
        """Rows in the order of the labels, put in that of `classes_`."""
        return np.array(rows, float)[:, list(map(self.settings_.label_names.index, self._names))]

    def _values(self, scores: list[Score]) -> NDArray[np.float64]:
        """Each score's value for each class, in the order of the labels."""
        return np.array(list(map(self._target.class_values, scores)))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """For each text of `X`, the lead of `classes_[1]`, or with more than two classes a score for each."""
        values = self._by_class(self._values(self._predictions(X).scores))
        return values[:, 1] - values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: Any) -> NDArray[Any]:
        """For each text of `X`, the class with the best score, or the calibrated answer. Nothing is drawn at random."""
        scores = self._predictions(X).scores
        labels = (self._target.predicted(0, answer) for answer in favoured_answers(self._target, scores))
        return self.classes_[list(map(self._names.index, labels))]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """For each text of `X`, each class's probability. Without `calibrate` it is a softmax, and can be far off."""
        scores, calibration, _ = self._predictions(X)
        match calibration:
            case Calibration():
                return self._by_class([(score.probability, 1 - score.probability) for score in scores])
            case Tempering():
                return self._by_class(calibration.probabilities(self._values(scores)))
        return np.asarray(softmax(self._by_class(self._values(scores)), axis=1))


class Regressor(RegressorMixin, Estimator):
    """Any method that estimates a number, as a scikit-learn regressor on a list or a Series of texts.

    `method`, `config` and `cache` are as for the `Classifier`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learns from the texts `X` and their numbers `y`. `groups` names each one's participant, for inner folds."""
        values = check_array(column_or_1d(y), ensure_2d=False, dtype=float, input_name="y")
        settings, own_files = self._settings(inputs.as_mapping(self.config), target=inputs.VALUE)
        records = inputs.records_of(X, settings)
        check_consistent_length(records, values)
        for record, value in zip(records, values.tolist(), strict=True):
            record.further[inputs.VALUE] = value
        self._fit(settings, own_files, records, groups)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """An estimate for each text of `X`."""
        return np.array([score.estimate for score in self._predictions(X).scores])

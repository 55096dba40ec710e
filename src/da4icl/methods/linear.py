"""A linear model on any features: logistic regression with balanced classes, or for a number ridge regression."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from da4icl.methods.task import Task, affordable_inner_tasks
from da4icl.target import in_label_order

PENALTIES = 10.0 ** np.arange(6, -3.1, -0.5)  # the strongest first, which wins a tie

# The rows of a task's support set and of its queries. Whatever it learns, it learns from the support set.
Features = Callable[[Task], tuple[Any, Any]]


def ridge(rows: Any, truth: NDArray[Any], penalties: Sequence[float] | NDArray[np.float64]) -> Any:
    """A fitted ridge regression, with an output for each penalty."""
    from sklearn.linear_model import Ridge

    solver = "svd" if isinstance(rows, np.ndarray) else "sparse_cg"
    return Ridge(np.array(penalties), solver=solver, tol=1e-10).fit(rows, np.tile(truth[:, None], len(penalties)))


def _ridge_estimates(rows: Any, truth: NDArray[Any], new: Any) -> NDArray[np.float64]:
    """What `ridge` estimates for the new rows, (new rows, penalties).

    Choosing a layer in repeated folds takes some 45,000 of these. With more features than rows, the products of the
    rows are all that is needed, and one decomposition of those serves every penalty.
    """
    from sklearn.utils.extmath import safe_sparse_dot

    if rows.shape[1] <= rows.shape[0]:
        return np.asarray(ridge(rows, truth, PENALTIES).predict(new))
    products = safe_sparse_dot(rows, rows.T, dense_output=True)
    new_products = safe_sparse_dot(new, rows.T, dense_output=True)

    def centred(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(matrix - matrix.mean(1, keepdims=True) - products.mean(0) + products.mean())

    strengths, directions = np.linalg.eigh(centred(products))
    shrunk = (directions.T @ (truth - truth.mean()))[:, None] / (strengths[:, None] + PENALTIES)
    return np.asarray(truth.mean() + centred(new_products) @ directions @ shrunk)


def held_out_errors(task: Task, inner: Sequence[Task], features: Features) -> NDArray[np.float64]:
    """For each penalty, the squared errors summed over these inner folds of the task."""
    errors = np.zeros(len(PENALTIES))
    for fold in inner:
        rows, held_out = features(fold)
        estimates = _ridge_estimates(rows, task.truth(fold.by_id), held_out)
        errors += np.square(estimates - task.truth(query.id for query in fold.queries)[:, None]).sum(0)
    return errors


def _fit(task: Task, features: Features, rows: Any) -> Any:
    """The linear model that suits the task's target, fitted to the support set's rows."""
    from sklearn.linear_model import LogisticRegression

    truth = task.target.truth(task.support)
    if task.labels:
        return LogisticRegression(class_weight="balanced", max_iter=1000).fit(rows, truth)
    penalty = PENALTIES[held_out_errors(task, affordable_inner_tasks(task), features).argmin()]
    return ridge(rows, truth, [penalty])


def linear_values(task: Task, features: Features) -> NDArray[np.float64]:
    """A method's `values`, from a linear model on these features."""
    rows, new = features(task)
    model = _fit(task, features, rows)
    outputs = model.decision_function(new) if task.labels else np.ravel(model.predict(new))
    return in_label_order(outputs) if outputs.ndim == 2 else outputs


def linear_weights(task: Task, features: Features, rows: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The same model's weights (features, values) and intercepts (values,), given the support set's rows."""
    return _coefficients(_fit(task, features, rows))


def _coefficients(model: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A model's weights and intercepts. There is one value for two classes or a number, and else one for each class."""
    return in_label_order(np.atleast_2d(model.coef_).T), in_label_order(np.ravel(model.intercept_))


def state_weights(
    task: Task, states: NDArray[np.float32], fit: Callable[[Any, Any], Any]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Weights and intercepts that apply to one layer's hidden states as they are. `fit` takes rows and their truth."""
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    # The weights lie in the span of the rows, so the fit needs no more columns than there are transcripts.
    basis, coordinates = np.linalg.qr(scaler.fit_transform(states.astype(np.float64)).T)
    in_span, intercepts = _coefficients(fit(coordinates.T, task.target.truth(task.support)))
    weights = np.array([basis @ column / scaler.scale_ for column in in_span.T])
    intercepts = intercepts - [row @ scaler.mean_ for row in weights]
    return weights.squeeze().T, intercepts.squeeze()


def logistic(rows: NDArray[np.float64], truth: NDArray[np.int_]) -> Any:
    """A fitted logistic regression with balanced classes, solved closely. It suits rows with few columns."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-8).fit(rows, truth)

"""A linear model on any features: logistic regression with balanced classes, or for a number ridge regression."""

from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.methods.task import Task, affordable_inner_tasks
from da4icl.target import Quantity, Target, in_label_order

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

    Choosing a block under redrawn folds takes some 45,000 of these. With more features than rows, the products of the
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


class _Linear(NamedTuple):
    """A fitted model of scikit-learn's, and its function from rows to outputs."""

    model: Any
    outputs: Callable[[Any], Any]


@singledispatch
def _fit(target: Target, task: Task, features: Features, rows: Any) -> _Linear:
    """The linear model that suits the target, fitted to the support set's rows."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(class_weight="balanced", max_iter=1000).fit(rows, target.truth(task.support))
    return _Linear(model, model.decision_function)


@_fit.register
def _fit_ridge(target: Quantity, task: Task, features: Features, rows: Any) -> _Linear:
    penalty = PENALTIES[held_out_errors(task, affordable_inner_tasks(task), features).argmin()]
    model = ridge(rows, target.truth(task.support), [penalty])
    return _Linear(model, lambda new: np.ravel(model.predict(new)))


def linear_values(task: Task, features: Features) -> NDArray[np.float64]:
    """A method's `values`, from a linear model on these features."""
    rows, new = features(task)
    outputs = _fit(task.target, task, features, rows).outputs(new)
    return in_label_order(outputs.reshape(len(outputs), -1)).reshape(outputs.shape)


def linear_weights(task: Task, features: Features, rows: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The same model's weights (features, values) and intercepts (values,), given the support set's rows."""
    model = _fit(task.target, task, features, rows).model
    return in_label_order(np.atleast_2d(model.coef_).T), in_label_order(np.ravel(model.intercept_))


def state_weights(
    task: Task, states: NDArray[np.float32], fit: Callable[[Any, Any], Any]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Weights and intercepts that apply to one block's states as they are. `fit` takes rows and their truth."""
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    # The weights lie in the span of the rows, so the fit needs no more columns than there are transcripts.
    basis, coordinates = np.linalg.qr(scaler.fit_transform(states.astype(np.float64)).T)
    model = fit(coordinates.T, task.target.truth(task.support))
    # One row for two classes or a number, and else one for each class.
    weights = np.array([basis @ row / scaler.scale_ for row in in_label_order(np.atleast_2d(model.coef_).T).T])
    intercepts = in_label_order(np.ravel(model.intercept_)) - [row @ scaler.mean_ for row in weights]
    return weights.squeeze().T, intercepts.squeeze()


def logistic(rows: NDArray[np.float64], truth: NDArray[np.int_]) -> Any:
    """A fitted logistic regression with balanced classes, solved closely. It suits rows with few columns."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-8).fit(rows, truth)

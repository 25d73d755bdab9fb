"""Preprocessing: scikit-learn's steps and a user's own, nested in the usual ways."""

import numpy as np
import pandas as pd
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline

from tests.support.pipelines.columns import pick


def numbers(X):
    return pd.DataFrame(X).to_numpy(dtype=float, na_value=np.nan, copy=True)


def signed_log(X):
    return np.arcsinh(numbers(X))


def halve_in_place(X):
    X *= 0.5
    return X


def centre_batch(X):
    return numbers(X) - np.nanmean(numbers(X), axis=0)


class Cap(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.top_ = np.nanquantile(numbers(X), 0.8, axis=0)
        return self

    def transform(self, X):
        return np.minimum(numbers(X), self.top_)


class FlooredScaler(pre.StandardScaler):
    def transform(self, X, copy=None):
        return np.maximum(super().transform(X), -0.5)


class Exemption(TransformerMixin, BaseEstimator):
    """Mixes columns, but only for one combination: there `name` counts as `value`."""

    def __init__(self, cells, name, value):
        self.cells, self.name, self.value = cells, name, value

    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, X):
        X = X.copy()
        is_exempt = np.all([X[name].isin([cell]) for name, cell in self.cells.items()], axis=0)
        X.loc[is_exempt, self.name] = self.value
        return X


def _rescaler(rng):
    return pick(
        rng,
        pre.StandardScaler(),
        pre.StandardScaler(copy=False),
        pre.MinMaxScaler(pick(rng, (0, 1), (-3, 2)), clip=bool(rng.random() < 0.3)),
        pre.MaxAbsScaler(),
        pre.RobustScaler(),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=6, output_distribution=pick(rng, "uniform", "normal")),
    )


def _own(rng, column):
    functions = [signed_log, halve_in_place, np.negative, np.floor]
    functions += [np.log1p, np.log1p, np.sqrt] if column.values[0] >= 0 else []
    return pick(rng, Cap(), FlooredScaler(), *map(pre.FunctionTransformer, functions))


def _encoder(rng, is_sparse):
    unknown = pick(rng, "error", "ignore", "infrequent_if_exist")
    return pick(
        rng,
        pre.OneHotEncoder(handle_unknown="ignore", sparse_output=is_sparse),
        pre.OneHotEncoder(
            handle_unknown=unknown,
            sparse_output=is_sparse,
            drop=pick(rng, None, "first", "if_binary"),
            max_categories=pick(rng, None, 3),
        ),
        pre.OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=-1,
            encoded_missing_value=pick(rng, -2, np.nan),
        ),
        pre.TargetEncoder(target_type="binary", cv=2),
    )


def _bins(rng, is_sparse):
    encode = pick(rng, "ordinal", "ordinal", "onehot" if is_sparse else "onehot-dense")
    strategy = pick(rng, "uniform", "uniform", "quantile")
    bins = pre.KBinsDiscretizer(rng.integers(2, 7), encode=encode, strategy=strategy)
    return (
        [bins, _encoder(rng, is_sparse)] if encode == "ordinal" and rng.random() < 0.7 else [bins]
    )


def _number_steps(rng, column, is_sparse):
    steps, flags = [], bool(rng.random() < 0.3)
    if column.missing and rng.random() < 0.7:
        strategy = pick(rng, "mean", "median", "most_frequent", "constant")
        steps.append(SimpleImputer(strategy=strategy, add_indicator=flags))
    elif rng.random() < 0.12:  # one of the values is a code
        steps.append(SimpleImputer(missing_values=pick(rng, *column.values), add_indicator=flags))
    if column.kind == "whole" and not steps and rng.random() < 0.1:
        return [_encoder(rng, is_sparse)]
    if rng.random() < 0.2:
        steps.append(_own(rng, column))
    steps += [_rescaler(rng) for _ in range(pick(rng, 0, 1, 1, 1, 2))]
    cut = 0.3 if steps else float(pick(rng, *column.values))
    return steps + pick(
        rng, *[[]] * 5, *[_bins(rng, is_sparse)] * 2, [pre.Binarizer(threshold=cut)]
    )


def _branch(rng, column, is_sparse):
    if column.is_number:
        steps = _number_steps(rng, column, is_sparse)
    else:
        steps = [_encoder(rng, is_sparse)]
        if column.missing and rng.random() < 0.4:
            marker = pick(rng, *column.missing)
            steps.insert(0, SimpleImputer(missing_values=marker, strategy="most_frequent"))
    branch = make_pipeline(*steps) if len(steps) > 1 else steps[0] if steps else "passthrough"
    if column.is_number and rng.random() < 0.12:
        other = MissingIndicator(features="all") if column.missing else _rescaler(rng)
        return FeatureUnion([("first", branch), ("second", other)])
    return branch


def draw_steps(rng, columns, by_name, is_sparse):
    """The steps before an estimator, and the families before which they are read."""
    branches, remainder = [], "drop"
    for k, column in enumerate(columns):
        branch = _branch(rng, column, is_sparse)
        if k == len(columns) - 1 and rng.random() < 0.3:
            remainder = branch
        else:
            branches.append((f"of_{column.name}", branch, [column.name if by_name else k]))
    split = ColumnTransformer(
        [branches[k] for k in rng.permutation(len(branches))],
        remainder=remainder,
        sparse_threshold=float(is_sparse),
        transformer_weights={branches[0][0]: -2.0} if rng.random() < 0.08 else None,
    )
    if (share := rng.random()) < 0.02:
        return [split, pre.PolynomialFeatures()], ()
    if share < 0.12:
        mixing = pick(rng, TruncatedSVD(2, random_state=0), PCA(2), PCA(1, whiten=True))
        return [split, mixing, *pick(rng, [], [pre.StandardScaler()])], ("dense",)
    later = [pre.MaxAbsScaler(), pre.StandardScaler(with_mean=not is_sparse), "passthrough"]
    later += [VarianceThreshold(), SelectKBest(k=2), SimpleImputer()]
    steps = [split, *(pick(rng, *later) for _ in range(pick(rng, 0, 0, 1)))]
    if by_name and rng.random() < 0.15:  # a first step that hands the columns on by name
        first = columns[0]
        impute = [("fill", SimpleImputer(strategy="most_frequent"), [first.name])]
        impute = ColumnTransformer(impute, remainder="passthrough", verbose_feature_names_out=False)
        steps.insert(0, impute.set_output(transform="pandas") if rng.random() < 0.3 else impute)
    return ([make_pipeline(*steps)] if rng.random() < 0.2 else steps), ("trees", "dense")

"""Seeded, random pipelines, fitted on a small table with every kind of column."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble, preprocessing, tree
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gbdtlr_export as gx

NUMBERS = ["price", "age", "count", "hour", "score"]
CATEGORIES = ["site", "device", "user", "hour", "size"]


def raw_table(rows=300, seed=0):
    """A frame, and a number for each row that depends on all its columns."""
    random = np.random.default_rng(seed)

    def with_gaps(values, gap=np.nan):
        return np.where(random.random(rows) < 0.15, gap, values)

    sites = np.array(["", "é", *(f"site {at}" for at in range(10))], object)
    frame = pd.DataFrame(
        {
            "price": with_gaps(random.lognormal(3, 1, rows).round(2)),
            "age": with_gaps(random.integers(18, 70, rows), -1.0),
            "count": with_gaps(random.poisson(1, rows) - 1.0),
            "hour": random.integers(0, 6, rows),
            "score": random.normal(0, 1e-3, rows),
            "site": with_gaps(sites[random.geometric(0.25, rows) % 12]),
            "device": random.choice(["phone", "tablet", "desk"], rows),
            "user": random.integers(0, 8, rows) + 2**60,
            "size": with_gaps(random.choice([0.1, 0.5, 2.0], rows)),
            "empty": np.nan,
        }
    )
    signal = random.normal(0, 0.5, rows)
    for _, column in frame.items():
        ranks = column.rank(method="dense").fillna(0).to_numpy()
        signal += np.sin(ranks * (2 if ranks.max() < 20 else 0.1)) + column.isna().to_numpy()
    return frame, signal


def random_pipeline(seed):
    """A fitted pipeline, and its training rows."""
    random = np.random.default_rng(seed)
    frame, signal = raw_table(seed=seed)
    if random.random() < 0.3:
        short = {"price": "f4", "age": "f4", "count": "f4", "hour": "i1", "size": "f4"}
        frame = frame.astype({name: t for name, t in short.items() if random.random() < 0.7})
    maker = _Maker(random, gives_frames=random.random() < 0.25)
    last, takes_missing, takes_sparse = maker.last_step()
    classes = maker.pick(2, 2, 3) if hasattr(last, "predict_proba") else 0
    y = pd.qcut(signal, classes, labels=False) if classes else signal
    maker.takes_missing, maker.takes_sparse = takes_missing, takes_sparse and not maker.gives_frames

    steps = [maker.column_transformer(depth=1), *maker.closing_steps(), last]
    pipeline = make_pipeline(*steps)
    if maker.gives_frames:
        pipeline[:-1].set_output(transform="pandas")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pipeline.fit(frame, y), frame


class _Maker:
    takes_missing = takes_sparse = True

    def __init__(self, random, gives_frames):
        self.random, self.gives_frames = random, gives_frames

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def some(self, names):
        return self.random.permutation(names)[: self.random.integers(1, len(names))].tolist()

    def last_step(self):
        """An estimator, and whether it takes NaN and sparse matrices."""
        light = {
            "n_estimators": 4,
            "num_leaves": 12,
            "min_child_samples": 4,
            "verbose": -1,
            "n_jobs": 1,
        }
        extreme = {"n_estimators": 4, "max_depth": 4, "n_jobs": 1}
        own = {"n_estimators": 3, "max_depth": 5, "random_state": 0}
        hybrid = gx.GBDTLRClassifier(
            lightgbm.LGBMClassifier(**light), LogisticRegression(), random_state=0
        )
        return self.pick(
            (lightgbm.LGBMClassifier(**light), True, True),
            (lightgbm.LGBMRegressor(**light, zero_as_missing=True), True, True),
            (xgboost.XGBClassifier(**extreme), True, True),
            (xgboost.XGBClassifier(**extreme), True, True),
            (xgboost.XGBRegressor(**extreme, missing=self.pick(0, -1, 1)), True, True),
            (ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5), True, False),
            (ensemble.GradientBoostingClassifier(**own), False, True),
            (ensemble.RandomForestClassifier(**own), True, False),
            (ensemble.ExtraTreesRegressor(**own), False, True),
            (tree.DecisionTreeClassifier(max_depth=7, random_state=0), True, False),
            (hybrid, True, True),
        )

    def column_transformer(self, depth):
        parts = [(self.number_steps(), self.some(NUMBERS)) for _ in range(self.pick(1, 2))]
        parts += [(self.category_steps(), self.some(CATEGORIES)) for _ in range(self.pick(1, 2))]
        parts += [(self.imputer(), ["empty", "price"]), ("drop", ["device"])][: self.pick(0, 1, 2)]
        if depth and self.random.random() < 0.3:
            parts.append((self.column_transformer(depth - 1), slice(None)))
        return ColumnTransformer(
            [(f"part{at}", *part) for at, part in enumerate(parts)],
            sparse_threshold=self.pick(0.3, 1, 1) * self.takes_sparse,
            transformer_weights=self.pick(None, None, {"part0": self.pick(0.3, -2), "part2": -0.7}),
        )

    def closing_steps(self):
        unshifted = preprocessing.StandardScaler(with_mean=False)
        return self.pick([], [], [], [unshifted], [SimpleImputer(add_indicator=True), unshifted])

    def number_steps(self):
        is_binned = self.random.random() < 0.3
        steps = [self.scaler()] * self.pick(0, 0, 0, 1)
        if is_binned or not self.takes_missing or self.random.random() < 0.5:
            steps.append(self.imputer())
            if self.random.random() < 0.3:
                steps.append(self.imputer(self.pick(-1, 0)))
        steps += [self.scaler() for _ in range(self.pick(0, 1, 1, 2))]
        if is_binned:
            encode = self.pick("ordinal", "onehot-dense", *["onehot"] * self.takes_sparse)
            strategy, dtype = self.pick("uniform", "quantile"), self.pick(None, None, np.float32)
            bins = {"encode": encode, "strategy": strategy, "dtype": dtype}
            steps.append(preprocessing.KBinsDiscretizer(self.pick(3, 8), **bins))
        return make_pipeline(*steps) if steps else "passthrough"

    def scaler(self):
        return self.pick(
            preprocessing.StandardScaler(with_mean=self.pick(True, False)),
            preprocessing.MinMaxScaler(self.pick((0, 1), (-1, 3)), clip=self.pick(True, False)),
            preprocessing.RobustScaler(with_centering=self.pick(True, False)),
        )

    def imputer(self, missing_values=np.nan):
        return SimpleImputer(
            missing_values=missing_values,
            strategy=self.pick("mean", "median", "most_frequent", "constant"),
            add_indicator=self.pick(True, False),
            keep_empty_features=self.pick(True, False) or missing_values == missing_values,
        )

    def category_steps(self):
        rare = self.pick({}, {}, {"min_frequency": 30}, {"max_categories": 3})
        unknown = self.pick(-1, 99, *[np.nan] * self.takes_missing)
        ordinal = preprocessing.OrdinalEncoder(
            encoded_missing_value=self.pick(-2, *[np.nan] * self.takes_missing),
            **self.pick({}, {"handle_unknown": "use_encoded_value", "unknown_value": unknown}),
            **rare,
        )
        one_hot = preprocessing.OneHotEncoder(
            drop=self.pick(None, None, "first", "if_binary"),
            handle_unknown=self.pick("error", "ignore", "infrequent_if_exist"),
            sparse_output=self.pick(True, True, False) and self.takes_sparse,
            dtype=self.pick(np.float64, np.float32),
            **rare,
        )
        target = preprocessing.TargetEncoder(cv=2)
        steps = self.pick(
            *([ordinal], [one_hot], [one_hot], [target]),
            *([ordinal, self.scaler()], [target, self.scaler()], [ordinal, one_hot]),
        )
        if self.random.random() < 0.4:
            filler = SimpleImputer(strategy="most_frequent", add_indicator=self.pick(True, False))
            steps = [filler, *steps]
        return make_pipeline(*steps)

"""What a team might train instead. Each function takes rows and a seed, and returns a model."""

import lightgbm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
)

from benchmarks.quality_tables import as_text, split

QUIET = {"verbose": -1, "n_jobs": 0}  # 0 heeds OMP_NUM_THREADS


def catboost(X, y, seed):
    """Its defaults on one thread, stopped on a fifth of the rows, then grown again on all."""
    from catboost import CatBoostClassifier

    options = {"cat_features": list(X.select_dtypes("category")), "random_seed": seed}
    options |= {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    X_fit, X_stop, y_fit, y_stop = split(as_text(X), y, seed)
    trial = CatBoostClassifier(early_stopping_rounds=50, **options)
    trial.fit(X_fit, y_fit, eval_set=(X_stop, y_stop))
    final = CatBoostClassifier(trial.tree_count_, trial.learning_rate_, **options)
    return make_pipeline(FunctionTransformer(as_text), final).fit(X, y)


def stop_early(X, y, seed, leaves=12):
    """LightGBM on four fifths of the rows, stopped on the rest."""
    X_fit, X_stop, y_fit, y_stop = split(X, y, seed)
    trees = lightgbm.LGBMClassifier(
        n_estimators=3000,
        num_leaves=leaves,
        learning_rate=0.05,
        colsample_bytree=0.7,
        early_stopping_round=50,
        random_state=seed,
        **QUIET,
    )
    return trees.fit(X_fit, y_fit, eval_X=X_stop, eval_y=y_stop)


def small_trees(X, y, seed, leaves=12):
    """LightGBM, stopped early and then grown again on all rows."""
    trial = stop_early(X, y, seed, leaves)
    return trial.set_params(n_estimators=trial.best_iteration_, early_stopping_round=0).fit(X, y)


def large_trees(X, y, seed):
    return small_trees(X, y, seed, leaves=63)


def regression(X, y, seed):
    """One-hot categories and binned or scaled numbers, whichever is best of seven penalties."""
    X_fit, X_tune, y_fit, y_tune = split(X, y, seed)
    tried = []
    for numbers in (KBinsDiscretizer(16, quantile_method="inverted_cdf"), StandardScaler()):
        encoder = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore"),
                make_column_selector(dtype_include="category"),
            ),
            remainder=make_pipeline(SimpleImputer(add_indicator=True), numbers),
        )
        fit, tune = encoder.fit_transform(X_fit), encoder.transform(X_tune)
        linear = LogisticRegression(max_iter=500, warm_start=True)
        for C in (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3):
            chances = linear.set_params(C=C).fit(fit, y_fit).predict_proba(tune)
            tried.append((log_loss(y_tune, chances), C, encoder))
    _, C, encoder = min(tried, key=lambda trial: trial[0])
    return make_pipeline(encoder, LogisticRegression(C=C, max_iter=500)).fit(X, y)


def published_recipe(X, y, seed):
    """32 trees of 64 leaves, then a default regression on the leaves of the same rows."""
    trees = lightgbm.LGBMClassifier(n_estimators=32, num_leaves=64, random_state=seed, **QUIET)
    leaves = FunctionTransformer(trees.fit(X, y).predict, kw_args={"pred_leaf": True})
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(leaves, encoder, LogisticRegression()).fit(X, y)

"""Writes the samples that the current format lacks: `python -m tests.artifact.make_samples`.

Each is a small model of the synthetic click log, with rows and the Python model's own scores.
One is made up, so as to use all that keyed tables can hold.
"""

import json
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow
import xgboost
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV

import gbdtlr_export as gx
from gbdtlr_export.artifact import FORMAT_VERSION
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.model import reference
from gbdtlr_export.synthetic import ID_COLUMNS, click_log
from tests.support.random_models import edge_rows, random_model

SMALL = {"n_estimators": 4, "num_leaves": 6, "learning_rate": 0.3, "verbose": -1}
NUMBERS = ["position", "hour", "bid", "age", "past_clicks"]


def samples():
    table, clicks = click_log(3000)
    new = click_log(24, seed=1, day=3)[0]
    numbers, new_numbers = (each.select(NUMBERS).to_pandas().to_numpy() for each in (table, new))

    trees = lightgbm.LGBMClassifier(**SMALL)
    hybrid = gx.GBDTLRClassifier(trees, categorical=ID_COLUMNS, random_state=0)
    hybrid.fit(table, np.array(["no", "yes"])[clicks])
    yield "hybrid", gx.convert(hybrid), new.to_pylist(), hybrid.predict_proba(new)[:, 1]

    coded = lightgbm.LGBMClassifier(**SMALL, sigmoid=1.5, zero_as_missing=True)
    coded.fit(numbers, clicks == 1, categorical_feature=[0])
    model = replace(gx.convert(coded), parent_id=gx.convert(hybrid).id)
    yield "coded", model, new_numbers, coded.predict_proba(new_numbers)[:, 1]

    classes = xgboost.XGBClassifier(n_estimators=2, max_depth=2)
    classes.fit(stored := sparse.csr_matrix(numbers), clicks + (numbers[:, 4] > 2))
    scores = classes.predict_proba(sparse.csr_matrix(new_numbers))
    yield "multiclass", gx.convert(classes, example=stored), new_numbers, scores

    for name, objective in (("counts", "poisson"), ("regression", "l2")):
        regressor = lightgbm.LGBMRegressor(**SMALL, objective=objective).fit(numbers, clicks)
        yield name, gx.convert(regressor), new_numbers, regressor.predict(new_numbers)

    folds = CalibratedClassifierCV(classes, method="isotonic", cv=2)
    folds.fit(numbers, clicks + (numbers[:, 4] > 2))
    yield "isotonic", gx.convert(folds), new_numbers, folds.predict_proba(new_numbers)

    smooth = CalibratedClassifierCV(trees, cv=2, ensemble=False).fit(numbers, clicks)
    yield "sigmoid", gx.convert(smooth), new_numbers, smooth.predict_proba(new_numbers)[:, 1]

    keyed = replace(random_model(0, trees=12, categories=6), sections={"counts": np.arange(3)})
    encoded = np.nan_to_num(edge_rows(keyed, 24), nan=np.nan, posinf=9, neginf=-9)
    rows = pyarrow.table(
        {
            name: pyarrow.array(values, from_pandas=True)
            for name, values in Encoder(keyed.schema).decode(encoded).items()
        }
    )
    yield "keyed", keyed, rows.to_pylist(), reference.predict(keyed, encoded)[:, 0]


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format_{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name, model, rows, scores in samples():
        if (folder / f"{name}.gbdtlr").exists():
            continue
        gx.save(model, folder / f"{name}.gbdtlr", tags={"data": "synthetic"})
        if isinstance(rows, np.ndarray):
            rows = np.where(np.isnan(rows), None, rows).tolist()
        expected = {"id": model.id, "rows": rows, "scores": scores.tolist()}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")

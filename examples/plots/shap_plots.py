"""Draw a click model's contributions with the shap package, into the current folder.

pip install shap matplotlib
"""

import shap
from matplotlib import pyplot

import gbdtlr_export as gx
from gbdtlr_export.synthetic import click_log

classifier = gx.GBDTLRClassifier(categorical=["ad_id"], random_state=0).fit(*click_log(4000))
model = gx.convert(classifier)
rows = click_log(500, day=1)[0].select(model.feature_names).to_pandas()

contributions = gx.Scorer(model).predict_contributions(rows)
reasons = shap.Explanation(
    contributions[:, :-1],
    base_values=contributions[:, -1],
    data=rows.to_numpy(),
    feature_names=list(model.feature_names),
)

for plot, shown in (
    (shap.plots.bar, reasons),
    (shap.plots.beeswarm, reasons),
    (shap.plots.waterfall, reasons[0]),
    (shap.plots.scatter, reasons[:, "bid"]),
):
    plot(shown, show=False)
    pyplot.savefig(f"{plot.__name__}.png", bbox_inches="tight")
    pyplot.close()
    print(f"Wrote {plot.__name__}.png")

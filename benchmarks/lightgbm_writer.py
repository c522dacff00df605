"""A model's trees as a LightGBM file, so that peers can score what LightGBM did not train."""

import numpy as np

_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8


def lightgbm_text(model):
    """One output's trees, on extended rows. Terms and look-ups are left out, to the peers' gain."""
    forest, width = model.forest, model.extended_width
    categorical = {at for at, column in enumerate(model.schema.columns) if column.kind != "numeric"}
    categorical |= set(model.table_columns[:-1].tolist())
    lines = [
        "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0",
        f"max_feature_idx={width - 1}",
        f"objective={'binary sigmoid:1' if model.link == 'sigmoid' else 'regression'}",
        _line("feature_names", (f"x{at}" for at in range(width))),
        _line("feature_infos", ("-1:0:1" if at in categorical else "[0:1]" for at in range(width))),
    ]
    values = model.regression.leaf_weights[:, 0].copy()
    values[: forest.leaf_offsets[1]] += model.regression.bias[0]
    trees = [_tree(forest, tree, values) for tree in range(forest.tree_count)]
    lines += [_line("tree_sizes", map(len, trees)), "", "".join(trees) + "end of trees"]
    return "\n".join(lines) + "\n\npandas_categorical:null\n"


def _line(key, values):
    return f"{key}={' '.join(map(str, values))}"


def _tree(forest, tree, values):
    first, end = forest.split_offsets[tree : tree + 2]
    leaves = slice(*forest.leaf_offsets[tree : tree + 2])
    columns, thresholds, kinds, children, words, bounds = [], [], [], [], [], [0]
    for split in range(first, end):
        feature = forest.features[forest.feature[split]]
        pair = [
            c - first if c >= 0 else c + leaves.start
            for c in (forest.left[split], forest.right[split])
        ]
        columns.append(feature.column)
        if feature.is_categorical:
            bits = np.zeros(-(-feature.size // 32) * 32, bool)
            bits[forest.members_of(split)] = True
            if forest.unseen_left[split]:  # LightGBM always sends unseen and missing values right
                bits[: feature.size], pair = ~bits[: feature.size], pair[::-1]
            words += np.trim_zeros(
                np.packbits(bits, bitorder="little").view("<u4"), "b"
            ).tolist() or [0]
            thresholds.append(len(bounds) - 1)
            bounds.append(len(words))
            kinds.append(_CATEGORICAL | _NAN_IS_MISSING)
        else:
            # lleaves takes no threshold of zero; no float32 lies between that and this one.
            thresholds.append(min(float(forest.threshold[split]), 1e300) or 1e-50)
            kinds.append(_NAN_IS_MISSING | _DEFAULT_LEFT * int(forest.missing_left[split]))
        children.append(pair)

    counts = forest.leaf_counts.astype(int).clip(1)
    below = np.append(0, np.cumsum(counts))
    split_counts = (below[forest.spans.end] - below[forest.spans.first])[first:end]
    fields = {
        "Tree": [tree],
        "num_leaves": [end - first + 1],
        "num_cat": [len(bounds) - 1],
        "split_feature": columns,
        "split_gain": [1] * len(columns),
        "threshold": thresholds,
        "decision_type": kinds,
        "left_child": [pair[0] for pair in children],
        "right_child": [pair[1] for pair in children],
        "leaf_value": values[leaves].tolist(),
        "leaf_weight": counts[leaves],
        "leaf_count": counts[leaves],
        "internal_value": [0] * len(columns),
        "internal_weight": split_counts,
        "internal_count": split_counts,
        **({"cat_boundaries": bounds, "cat_threshold": words} if words else {}),
        "is_linear": [0],
        "shrinkage": [1],
    }
    return "\n".join(_line(*field) for field in fields.items()) + "\n\n\n"

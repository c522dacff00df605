"""A pandas `Categorical` as an Arrow dictionary array, in a time that suits a request.

`pyarrow.array` would make a Series of it first, and convert all its categories on every call.
"""

import weakref
from typing import Any

import numpy as np

# Categories that are Python objects are slow to convert, and the slices of a frame share theirs.
# So each dictionary is kept by the id of its index, for as long as that lives.
_DICTIONARIES: dict[int, Any] = {}


def as_dictionary_array(categorical: Any) -> Any:
    import pyarrow

    codes, dictionary = categorical.codes, _dictionary_of(categorical.categories)
    return pyarrow.DictionaryArray.from_arrays(codes, dictionary, codes < 0, safe=False)


def _dictionary_of(categories: Any) -> Any:
    import pyarrow

    if not isinstance(dtype := categories.dtype, np.dtype):
        found = pyarrow.array(categories.array)
        return found.combine_chunks() if isinstance(found, pyarrow.ChunkedArray) else found
    if not dtype.hasobject:
        return pyarrow.array(categories.values)
    if (key := id(categories)) not in _DICTIONARIES:
        _DICTIONARIES[key] = pyarrow.array(categories.values)
        weakref.finalize(categories, _DICTIONARIES.pop, key, None)
    return _DICTIONARIES[key]

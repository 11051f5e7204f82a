import json

from hypothesis import given
from hypothesis import strategies as st

from turnprint.fingerprints import sort_json, sorted_json

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


@given(VALUES, st.booleans())
def test_the_fast_spelling_is_the_documented_one(value, ascii_only):
    value = [value, "".join(map(chr, range(300))) + "\u2028😀", {}, [], 1e16, 1e-7, -0.0, 2**70, {"\uffff": 1, "😀": 2}]
    assert sort_json(json.dumps(value, ensure_ascii=ascii_only, indent=1).encode()) == sorted_json(value)

import numpy as np

from aeke.evidence.state import load_state, save_state
from aeke.store.location import Location


def test_state_is_mapped_read_only_with_its_types_and_shapes(prepared, tmp_path, monkeypatch):
    monkeypatch.setenv("AEKE_CACHE_DIR", str(tmp_path / "cache"))
    dtypes = "bool", "uint8", "int16", "float16", "int32", "float32", "uint64", "float64"
    expected = {dtype: np.arange(15).reshape(3, 5).astype(dtype) for dtype in dtypes}
    expected |= {"scalar": np.array(1.5), "empty": np.empty((0, 3), np.int64)}
    directory = Location.of(tmp_path)
    files = save_state(directory, {"arrays": expected, "no_arrays": {}})
    state = load_state(prepared.with_running_stage("score", directory, {"state": files}), "state")
    assert (state["no_arrays"], state["arrays"].keys()) == ({}, expected.keys())
    for name, array in state["arrays"].items():
        np.testing.assert_array_equal(array, expected[name], strict=True)
        assert (array.flags.aligned, array.flags.writeable) == (True, False)

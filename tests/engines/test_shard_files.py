import pyarrow as pa

from aeke.engines import shard_files
from aeke.store.location import Location


def test_shard_bytes_do_not_depend_on_batch_boundaries(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_files, "ROW_GROUP_SIZE", 8)
    shards = [0] * 16 + [2] * 21 + [5]
    rows = pa.table({"id": range(38), "name": [f"n{i % 3}" for i in range(38)], "shard": shards})
    files, other_files = (
        shard_files.write_by_shard(rows.to_batches(size), Location.of(tmp_path / str(size)))
        for size in (3, 19)
    )
    assert [file.name for file in files] == ["000000.parquet", "000002.parquet", "000005.parquet"]
    assert [len(file.read_parquet()) for file in files] == [16, 21, 1]
    assert pa.concat_tables(file.read_parquet() for file in files).equals(
        rows.drop_columns("shard")
    )
    assert [file.read_bytes() for file in files] == [file.read_bytes() for file in other_files]

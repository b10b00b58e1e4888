import pyarrow as pa
import pytest

from aeke.store.location import Location
from aeke.workflows.destinations import BATCHES_PER_SHARD, write_shards

BATCH = pa.record_batch({"value": [1]})


def create_reader(batch_count, error=None):
    def generate_batches():
        yield from [BATCH] * batch_count
        if error:
            raise error

    return pa.RecordBatchReader.from_batches(BATCH.schema, generate_batches())


@pytest.mark.parametrize(("batch_count", "expected_count"), [(1, 3), (BATCHES_PER_SHARD + 1, 0)])
def test_a_failed_export_leaves_all_earlier_shards_or_none(tmp_path, batch_count, expected_count):
    directory = Location.of(tmp_path)
    write_shards(create_reader(3 * BATCHES_PER_SHARD), directory, "scores")
    with pytest.raises(OSError, match="disk full"):
        write_shards(create_reader(batch_count, OSError("disk full")), directory, "scores")
    row_counts = [len(file.read_parquet()) for file in directory.list_children()]
    assert row_counts == [BATCHES_PER_SHARD] * expected_count

import pyarrow as pa
from aiokafka.partitioner import murmur2
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe.kafka.partitioner import murmur2_partitions


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=40), min_size=1), st.integers(1, 1000))
def test_keys_get_the_partitions_that_another_client_gives_them(keys, partitions):
    expected = [(murmur2(key) & 0x7FFFFFFF) % partitions for key in keys]
    assert murmur2_partitions(pa.array([b"sliced off", *keys])[1:], partitions).tolist() == expected

"""Our reader of Kafka's record batches, against what aiokafka's writers were given."""

import random
import struct
from contextlib import suppress

import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from aiokafka.structs import TopicPartition

from goowe.worker.faust.unpacking import FetchedBytes, PackedRecords, Unpacked

APPEND_TIME, CONTROL = 8, 32


def batch(records, codec=0, producer=-1, attributes=0):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for offset, time, key, value, headers in records:
        builder.append(offset - records[0][0], time, key, value, list(headers))
    packed = builder.build()
    packed[:8] = records[0][0].to_bytes(8)
    packed[22] |= attributes
    return sealed(packed)


def sealed(packed):
    packed[17:21] = calc_crc32c(bytes(packed[21:])).to_bytes(4)
    return bytes(packed)


def marker(offset, producer, commit):
    return batch([(offset, 0, struct.pack(">hh", 0, commit), bytes(6), ())], 0, producer, CONTROL)


def unpack(data, start=0, aborted=(), room=1 << 30):
    packed, found = PackedRecords(TopicPartition("t", 3), FetchedBytes(data), aborted, start), []
    while not packed.used_up:
        packed.unpack(some := Unpacked(), room)
        raw = some.by_column()
        assert set(raw.partitions) <= {3}
        found += zip(raw.offsets, raw.times, raw.keys, raw.values, raw.headers, strict=True)
    return found, packed.next_fetch_offset


def random_records(chance, offset):
    def blob():
        return chance.choice(
            [None, b"", chance.randbytes(chance.randrange(20)), b"x" * chance.randrange(400)]
        )

    for _ in range(chance.randrange(1, 12)):
        headers = tuple((chance.choice(["", "a", "é"]), blob()) for _ in range(chance.choice([0, 0, 3])))
        yield offset, chance.randrange(1 << 42), blob(), blob(), headers
        offset += chance.choice([1, 1, 200])  # Compaction leaves gaps.


@pytest.mark.parametrize("seed", range(30))
def test_committed_records_come_whole_whatever_the_codec_the_start_and_the_room(seed):
    chance, data, offset, kept, aborted, fates = random.Random(seed), b"", 0, [], [], {}
    for _ in range(25):
        producer = chance.choice([-1, 5, 6])
        if producer in fates and chance.random() < 0.5:
            data, offset = data + marker(offset, producer, fates.pop(producer)), offset + 1
            continue
        if producer >= 0 and producer not in fates:
            fates[producer] = chance.random() < 0.5
            aborted += [] if fates[producer] else [(producer, offset)]
        records = list(random_records(chance, offset))
        data, offset = data + batch(records, chance.randrange(5), producer), records[-1][0] + 1
        kept += records if fates.get(producer, True) else []
    cut_off = batch(list(random_records(chance, offset)))[: chance.randrange(60)]
    start, room = chance.randrange(offset // 4), chance.choice([1, 1000, 1 << 20])
    assert unpack(data + cut_off, start, aborted[::-1], room) == ([r for r in kept if r[0] >= start], offset)


def test_the_brokers_time_replaces_the_producers():
    found, _ = unpack(batch([(0, 5, b"a", b"1", ()), (1, 9, b"b", b"2", ())], attributes=APPEND_TIME))
    assert [time for _, time, *_ in found] == [9, 9]


@pytest.mark.parametrize("codec", [0, 1])
def test_batches_from_before_kafka_0_11_are_read(codec):
    builder = LegacyRecordBatchBuilder(1, codec, 1 << 20)
    for offset in range(3):
        builder.append(offset, 100 + offset, b"k", b"%d" % offset)
    data = builder.build()
    if codec:
        data[:8] = (2).to_bytes(8)  # The broker gives a wrapper its last record's offset.
    assert unpack(bytes(data), 1) == ([(at, 100 + at, b"k", b"%d" % at, ()) for at in (1, 2)], 3)


def test_a_damaged_batch_is_refused_and_says_where_it_ends():
    good, bad = (batch([(at, 0, b"k", b"value", ()), (at + 1, 0, b"k", b"value", ())]) for at in (0, 2))
    packed = PackedRecords(TopicPartition("t", 0), FetchedBytes(good + bad.replace(b"v", b"w")), None, 0)
    with pytest.raises(CorruptRecordException, match="checksum"):
        packed.unpack(Unpacked(), 1 << 20)
    assert (packed.next_fetch_offset, packed.batch_end) == (2, 4)


def test_no_bytes_lead_the_reader_outside_its_batch():
    chance, refused = random.Random(0), 2000
    for _ in range(refused):
        data = bytearray(batch(list(random_records(chance, 0))))
        for _ in range(3):
            data[chance.randrange(57, len(data))] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        with suppress(CorruptRecordException):
            found, _ = unpack(sealed(data))
            assert all((key or b"") in data and (value or b"") in data for _, _, key, value, _ in found)
            refused -= 1
    assert 100 < refused < 1900

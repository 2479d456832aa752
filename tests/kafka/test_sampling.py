from itertools import pairwise

from goowe.kafka.sampling import Plan, Sample
from goowe.kafka.topics import ensure_inputs
from tests.worker.harness import delete_records, send


def test_a_long_topic_is_sampled_evenly_with_its_tail_whole_and_nothing_is_parsed_twice(cluster):
    parsed = []

    def parse(message):
        parsed.append(int(message.value()))
        return parsed[-1]

    def grow(start, end):
        send(cluster, "features", [(None, b"%d" % n + b" " * 50) for n in range(start, end)])

    admin, sample = cluster.admin(), Sample(cluster, "features", parse, Plan(10, 50, 50))
    assert sample.read(admin) == []
    ensure_inputs(cluster)
    assert sample.read(admin) == []
    grow(0, 100_000)
    found = sample.read(admin)
    assert found == [*range(0, 99_950, 16_384), *range(99_950, 100_000)]

    grow(100_000, 100_020)
    delete_records(cluster, "features", 7)
    found = sample.read(admin)
    assert (found[0], found[-50:]) == (7, list(range(99_970, 100_020)))
    assert max(after - before for before, after in pairwise(found)) == 16_384
    assert len(parsed) == len(set(parsed)) == 57 + 21

from goowe.kafka.messages import UNREADABLE_NAME
from goowe.kafka.ranges import read_range
from goowe.kafka.topics import ensure_inputs
from tests.faults.hostile import send_bad_header_name
from tests.worker.harness import send


def test_a_header_name_that_is_not_utf_8_is_marked_even_after_many_plain_records(cluster):
    """By then Python has specialised the calls."""
    ensure_inputs(cluster)
    topic, plain = cluster.topic("features"), [(b"k", b"v")] * 500
    send(cluster, "features", plain)
    send_bad_header_name(cluster.broker, topic, b"k", b"v", [("good", b"2")])
    send(cluster, "features", plain)
    headers = [list(each) for raw in read_range(cluster, topic, 0, 0, 1001) for each in raw.headers]
    assert headers == [[]] * 500 + [[(UNREADABLE_NAME, b"1"), ("good", b"2")]] + [[]] * 500

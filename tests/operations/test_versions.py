"""Which versions are kept, and which one a time or a count stands for."""

import time
from itertools import pairwise

import pytest

from goowe.checkpoints.catalogue import MOST_BYTES, MOST_VERSIONS, Catalogue, Version
from goowe.cli.version_options import Moment
from goowe.errors import GooweError
from goowe.operations.versions import Point, choose


def add(catalogue, time, learned, size=1):
    catalogue.versions.append(
        Version(catalogue.next_id, time, learned, "", "time", {}, catalogue.head, size=size)
    )
    catalogue.head, catalogue.next_id = catalogue.next_id, catalogue.next_id + 1
    catalogue.thin_out(time)
    return catalogue


def test_versions_thin_with_age_within_the_bounds():
    catalogue, minutes = Catalogue(undo=7), 5000
    for minute in range(minutes):
        add(catalogue, 60 * minute, minute)
    ages = [minutes - 1 - version.learned for version in reversed(catalogue.versions)]
    assert (len(ages), ages[:3], ages[-1]) == (MOST_VERSIONS, [0, 1, 2], minutes - 1)
    assert all(older <= 2 * newer for newer, older in pairwise(ages[1:]))
    assert catalogue.find(7) and catalogue.lineage() == catalogue.versions
    for minute in range(minutes, minutes + 20):
        add(catalogue, 60 * minute, minute, size=MOST_BYTES // 8)
        assert sum(version.size for version in catalogue.versions) <= MOST_BYTES
    assert len(add(catalogue, 100 * 86_400, 0).versions) == 4


def test_a_count_or_a_time_means_the_live_models_past_before_an_abandoned_one():
    catalogue = Catalogue()
    for second, learned in enumerate([1000, 2000, 3000, 4000]):
        add(catalogue, second, learned)
    catalogue.head, catalogue.versions[0].restored = 1, 10
    add(catalogue, 20, 1500)

    def chosen(**point):
        return choose({0: catalogue}, Point(**point), 2600)[0].learned

    assert [chosen(learned=count) for count in (1499, 2500, 4000)] == [1000, 1500, 4000]
    assert [chosen(time=second) for second in (1, 9, 15, 20)] == [2000, 4000, 1000, 1500]
    for point in {"learned": 999}, {"time": -1}, {"id": 9}, {"undo": True}:
        with pytest.raises(GooweError):
            chosen(**point)


def test_a_count_of_several_models_is_their_sum_at_one_moment():
    kept = {0: Catalogue(), 1: Catalogue()}
    for second, (number, learned) in enumerate([(0, 1000), (0, 2000), (1, 1000), (0, 3000), (1, 2000)]):
        add(kept[number], second, learned)
    assert [each.learned for each in choose(kept, Point(learned=3999), 5000).values()] == [2000, 1000]


def test_times_as_operators_write_them():
    def read(text):
        return Moment().convert(text, None, None)

    assert read("2027-01-05T15:30+01:00") == read("1799159400") == read("1799159400000") == 1799159400
    assert read("90m") == pytest.approx(time.time() - 5400, abs=60) == read("1.5h ago")
    assert 0 <= time.time() - read("0:00") <= 25 * 3600

import numpy as np

from goowe.learners.adwin import adwin_mean, adwin_width, find_shifts, new_detectors


def errors(*spans, seed=0):
    rates = np.concatenate([np.full(rows, rate) for rows, rate in spans])
    return (np.random.default_rng(seed).random(len(rates)) < rates).astype(float)


def test_a_steady_stream_is_kept_whole():
    values, detector = errors((200_003, 0.1)), new_detectors(1)[0]
    assert find_shifts(detector, values) == []
    assert adwin_width(detector) == len(values)
    assert adwin_mean(detector) == values.mean()


def test_each_shift_is_found_once_soon_and_with_its_means():
    values = errors((5000, 0.1), (5000, 0.4), (5000, 0.1))
    (rise, before, after, since), (fall, *_) = find_shifts(new_detectors(1)[0], values)
    assert 5000 < rise < 5150 and 10_000 < fall < 10_200
    assert abs(before - 0.1) < 0.02
    assert after == values[rise + 1 - since : rise + 1].mean()


def test_detectors_side_by_side_are_independent_and_ignore_how_values_are_cut():
    values, detectors = errors((3000, 0.1), (3000, 0.5)), new_detectors(3)
    find_shifts(detectors[0], values)
    for part in np.array_split(values, 701):
        find_shifts(detectors[2], part)
    assert (detectors[0] == detectors[2]).all() and not detectors[1].any()

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goowe_replay import Rows, SourceError, open_source
from goowe_replay.recipes.named import GROUPS, STREAMS

ALWAYS_FIRST = "(SineGenerator -f 1)"
# With the same seed this has the same points as the stream above, and the other class for each.
REVERSED = "(SineGenerator -f 2)"


def whole(source, **options):
    return Rows.concatenate(list(open_source(source, **options).batches()))


def arrays(source, **options):
    rows = whole(source, **options)
    return [np.asarray(column) for column in rows.features.columns], np.asarray(rows.labels)


def is_reversed(source, **options):
    """For each row of a mixture of the two sine streams, whether it comes from the reversed one."""
    x, labels = arrays(source, **options)
    return (x[1] < np.sin(x[0])) != (labels == "positive")


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_depends_on_its_seed_and_not_on_its_length(name):
    short, longer = whole(name.upper(), limit=300), whole(name, limit=17_000).slice(0, 300)
    assert short.features.equals(longer.features) and short.labels.equals(longer.labels)
    assert not short.features.equals(whole(name, limit=300, seed=2).features)


def test_table_three_has_the_papers_shapes():
    shapes = {}
    for stream in GROUPS["Table III of the GOOWE paper"]:
        source = open_source(stream.name)
        width = next(source.batches()).features.num_columns
        shapes[stream.name] = (source.rows // 100_000, width, len(source.classes), len(source.drifts))
    assert shapes == {
        **{f"RBF-G-{classes}-{pace}": (10, 20, classes, 0) for classes in (4, 10) for pace in "SF"},
        **{f"RBF-A-{classes}-S": (10, 20, classes, 10) for classes in (4, 10)},
        **{f"RBF-A-{classes}-F": (10, 20, classes, 100) for classes in (4, 10)},
        **{"SEA-S": (10, 3, 2, 3), "SEA-F": (20, 3, 2, 9), "HYP-S": (10, 10, 2, 0), "HYP-F": (10, 10, 2, 0)},
        **{
            "TREE-S": (10, 10, 4, 4),
            "TREE-F": (1, 10, 6, 15),
            "LED-M": (10, 24, 10, 3),
            "LED-ND": (100, 24, 10, 0),
        },
    }


def test_sea_changes_its_threshold_at_its_drifts_and_goes_on_past_its_usual_length():
    assert open_source("sea", limit=125_000).drifts == (25_000, 50_000, 75_000, 100_000)
    x, labels = arrays("sea", limit=125_000)
    wrong = (x[0] + x[1] > np.repeat([8, 9, 7, 9.5, 8], 25_000)) != (labels == "groupB")
    assert wrong.reshape(5, -1).mean(axis=1) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("source", "first_class", "share"),
    [
        # The areas under the curves, and the shares of the rules' cases.
        ("SineGenerator -f 1", "positive", 1 - np.cos(1)),
        ("SineGenerator -f 4", "negative", 0.5 + 0.2 / np.pi),
        ("STAGGERGenerator -f 1", "true", 1 / 9),
        ("STAGGERGenerator -f 2", "true", 5 / 9),
        ("AgrawalGenerator -f 1", "groupA", 41 / 61),
        ("AgrawalGenerator -f 2", "groupA", 5 / 13),
        ("moa.streams.generators.SEAGenerator -f 3 -p 0", "groupA", 0.245),
        ("STAGGERGenerator -b", "true", 0.5),
        ("ImbalancedStream -s SEAGenerator -c 0.98;0.02", "groupA", 0.98),
        ("FilteredStream -s STAGGERGenerator -f (AddNoiseFilter -a 0 -c 0.3)", "true", 0.7 / 9 + 0.3 * 8 / 9),
    ],
)
def test_classes_have_the_shares_that_their_rules_imply(source, first_class, share):
    assert np.mean(arrays(source, limit=40_000)[1] == first_class) == pytest.approx(share, abs=0.01)


def test_a_drifting_hyperplane_leaves_its_first_plane_and_a_still_one_does_not():
    def late_accuracy_of_an_early_fit(change):
        x, labels = arrays(f"HyperplaneGenerator -k 10 -n 0 -t {change}", limit=40_000)
        points, side = np.transpose(x) - 0.5, np.where(labels == "class2", 1, -1)
        weights = np.linalg.lstsq(points[:2000], side[:2000])[0]
        return np.mean(np.sign(points[-2000:] @ weights) == side[-2000:])

    assert late_accuracy_of_an_early_fit(0.1) < 0.85 < 0.95 < late_accuracy_of_an_early_fit(0)


def test_a_centroid_moves_at_its_speed_and_bounces_off_the_walls():
    [still], _ = arrays("RandomRBFGenerator -n 1 -a 1", limit=20_000)
    [moving], _ = arrays("RandomRBFGeneratorDrift -n 1 -a 1 -s 0.001", limit=20_000)
    path = moving - still
    assert np.median(abs(np.diff(path))) == pytest.approx(0.001) == abs(np.diff(path)).max()
    assert np.ptp(path) == pytest.approx(1, abs=0.002)


def test_led_drift_moves_segments_to_other_columns():
    def telling_columns(drift):
        x, digits = arrays(f"LEDGeneratorDrift -n 0 -d {drift}", limit=500)
        return [number for number, column in enumerate(x) if set(column[digits == "8"]) == {"1"}]

    assert telling_columns(0) == [0, 1, 2, 3, 4, 5, 6]
    assert telling_columns(3) == [3, 4, 5, 6, 7, 8, 9]


def test_a_random_tree_gives_equal_rows_one_class():
    x, labels = arrays("RandomTreeGenerator -o 3 -u 0 -v 3 -c 5", limit=2000)
    assert len(set(zip(*x, labels, strict=True))) == 27
    assert len(set(labels)) > 2


def test_a_gradual_join_follows_the_sigmoid():
    second = is_reversed(
        f"ConceptDriftStream -s {ALWAYS_FIRST} -d {REVERSED} -p 20000 -w 10000", limit=40_000
    )
    sigmoid = 1 / (1 + np.exp(-4 * (np.arange(40_000) - 20_000) / 10_000))
    assert second.reshape(10, -1).mean(axis=1) == pytest.approx(
        sigmoid.reshape(10, -1).mean(axis=1), abs=0.03
    )


@pytest.mark.parametrize(
    ("source", "drifts"),
    [
        (
            f"ConceptDriftStream -s {ALWAYS_FIRST} "
            f"-d (ConceptDriftStream -s {REVERSED} -d {ALWAYS_FIRST} -p 20000 -w 1) -p 100 -w 1",
            (100, 20_100),
        ),
        (
            f"RecurrentConceptDriftStream -s {ALWAYS_FIRST} -d {REVERSED} -p 1000 -w 1 -x 500 -y 700 -z 2",
            (1000, 1500, 2200, 2700),
        ),
    ],
)
def test_abrupt_drifts_come_at_the_rows_that_the_source_states(source, drifts):
    assert open_source(source).drifts == drifts
    assert tuple(1 + np.flatnonzero(np.diff(is_reversed(source, limit=30_000)))) == drifts


def test_files_join_by_their_columns_names_or_side_by_side(rows_of, save):
    first, second = save("a,b,kind\n1,2,x\n3,4,y\n", "one file.csv"), save("b,c,kind\n5,p,z\n6,q,z\n")
    options = f'-s ({first}) -d (ArffFileStream -f "{second}") -w 1 -p'
    assert rows_of(f"ConceptDriftStream {options} 1") == [
        ({"a": 1, "b": 2, "c": None}, "x"),
        ({"a": None, "b": 5, "c": "p"}, "z"),
        ({"a": None, "b": 6, "c": "q"}, "z"),
    ]
    rows = rows_of(f"ConceptDriftRealStream {options} 1000000000000")
    assert [list(features.values()) for features, _ in rows[1:3]] == [
        [3, 4, None, None],
        [None, None, 5, "p"],
    ]


def test_generators_of_one_shape_share_columns_and_classes_when_joined():
    rows = whole("ConceptDriftStream -s sea-plain -d (HyperplaneGenerator -a 3) -p 500", limit=2000)
    assert rows.features.schema.names == ["attrib1", "attrib2", "attrib3"]
    assert set(rows.labels.to_pylist()) == {"groupA", "groupB"}


def test_the_next_days_move_is_the_label_and_no_feature_sees_that_day(rows_of, save):
    def stream(*closes):
        days = [f"2001-01-0{day},1,2,1,{close},100\n" for day, close in enumerate(closes, 1)]
        newest_first = "Date,Open,High,Low,Close,Volume\n" + "".join(reversed(days))
        return rows_of(f"IBM-EOD ({save(newest_first)})")

    rising, falling = stream(10, 20, 15, 16), stream(10, 20, 15, 14)
    assert [(features["rate_of_change"], label) for features, label in rising] == [(1, "Down"), (-0.25, "Up")]
    assert falling == [rising[0], (rising[1][0], "Down")]


def test_covpokelec_has_the_papers_shape(shared):
    files = (
        shared / "data" / name for name in ("covtype.csv.gz", "poker-lsn.arff.gz", "elecNormNew.arff.gz")
    )
    source = open_source("CovPokElec " + " ".join(f"({file})" for file in files))
    shapes = [(len(rows), rows.features.num_columns) for rows in source.batches()]
    assert sum(length for length, _ in shapes) == source.rows == 1_455_525
    assert ({width for _, width in shapes}, len(source.classes)) == ({72}, 10)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("hyperplane-fats", "did you mean hyperplane-fast"),
        ("absent.csv", "no file or stream called 'absent.csv'"),
        ("it's (absent.csv", "no file or stream"),
        ("sea -f 2", "takes no options"),
        ("SEAGenerator -f 5", "from 1 to 4"),
        ("SEAGenerator -f", "needs a value"),
        ("SEAGenerator -q 1", "no option '-q'"),
        ("ConceptDriftStream -s (SEAGenerator", "does not close"),
        ("ConceptDriftStream -s " + "(" * 5000, "nested at most"),
        ("RandomTreeGenerator -d 60 -f 0 -u 0 -o 9 -v 100", "nodes"),
        ("ImbalancedStream -s led -c 0.5;0.5", "2 shares .* 10 classes"),
        ("ImbalancedStream -c 0.5;0.6", "sum to 1"),
        ("CovPokElec", "three files"),
    ],
    ids=range(13),
)
def test_a_bad_name_or_option_is_refused_with_its_cause(source, cause):
    with pytest.raises(SourceError, match=cause):
        next(open_source(source).batches())


def test_an_option_for_files_is_refused_with_a_generator():
    with pytest.raises(SourceError, match="--target applies to files"):
        open_source("sea", target="attrib1")


WORDS = [
    "ConceptDriftStream",
    "SEAGenerator",
    "ImbalancedStream",
    "-s",
    "-d",
    "-p",
    "-w",
    "-b",
    "(",
    ")",
    '"',
    "0",
    "2",
    "nan",
]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from(WORDS[:3]), st.lists(st.sampled_from(WORDS), max_size=6))
def test_any_option_string_gives_rows_or_a_one_line_error(name, words):
    try:
        assert len(whole(" ".join([name, *words]), limit=5)) == 5
    except SourceError as error:
        assert str(error).isprintable()


def test_the_package_loads_arrow_only_on_use_and_never_numba():
    check = (
        "import sys, goowe_replay; assert 'pyarrow' not in sys.modules;"
        "import goowe_replay.sources, goowe_replay.pacing, goowe_replay.writers;"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check], check=True)

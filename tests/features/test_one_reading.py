"""The same messy records, written in each format's usual way, give the same features and classes."""

import csv
import datetime
import io
import json
import random
from decimal import Decimal

import fastavro
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goowe.estimators import tables
from goowe.estimators.labels import classes_of
from goowe.features.columns import Columns
from goowe.records.decode import features_from_arrow, labels_from_arrow
from goowe.records.options import RecordOptions
from goowe.values import same_class
from goowe_replay import open_source
from tests.records.support import Registry, features, labels

ROWS = 300
START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
TIME = {"type": "long", "logicalType": "timestamp-micros"}
CARD = {"type": "record", "name": "Card", "fields": [{"name": "country", "type": ["null", "string"]}]}
# The Avro type of each field. A field of text may hold anything, as a producer's mistakes do.
TYPES = {
    "amount": "string",
    "zip": "string",
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    "ratio": "double",
    "count": "long",
    "long_id": "long",
    "shop": "long",
    "paid": TIME,
    "born": {"type": "int", "logicalType": "date"},
    "opens": {"type": "int", "logicalType": "time-millis"},
    "is_new": "boolean",
    "raw": "bytes",
    "card": CARD,
    "card_country": "string",
    "scores": {"type": "array", "items": "double"},
    "label": "boolean",
}
OPTIONS = RecordOptions(nominal=("SHOP",), drop=("count*",), target="label")


def make_records(rng):
    for row in range(ROWS):
        record = {
            "amount": "unknown" if row == 0 or rng.random() < 0.05 else f"{rng.uniform(0, 99):.2f}",
            "zip": "10115" if row == 0 else rng.choice(["10115", "SW1A", "02134", "EC1", "NA", "N1"]),
            "price": Decimal(rng.randrange(-999, 99999)).scaleb(-2),
            "ratio": rng.random() * 10 ** rng.randrange(-9, 9),
            "count": row,
            "long_id": 10**17 + rng.randrange(30),
            "shop": 12_345_678_900 + rng.randrange(9),
            "paid": START + datetime.timedelta(milliseconds=rng.randrange(10**10)),
            "born": datetime.date(1950, 1, 1) + datetime.timedelta(rng.randrange(20_000)),
            "opens": datetime.time(rng.randrange(24), rng.randrange(60), rng.randrange(60)),
            "is_new": rng.random() < 0.5,
            "raw": rng.choice([b"ab", "é".encode(), b"x y"]),
            "card": {"country": rng.choice(["DE", "DE ", "Réunion", "Re\u0301union", "n/a", None])},
            "card_country": rng.choice(["a,b", 'say "c"', "1.0", "1", "TRUE", "true"]),
            "scores": [rng.random() for _ in range(rng.randrange(3))],
        }
        kept = {name: None if row and rng.random() < 0.1 else value for name, value in record.items()}
        yield kept | {"label": rng.random() < 0.3}


def spelled(name, value, rng):
    """The value as a writer of text might spell it."""
    if value is None:
        return None if name == "card" else rng.choice([None, "", "n/a", "NULL"])
    if isinstance(value, bool):
        return rng.choice([value, str(value), str(value).upper(), str(value)[0].lower()])
    if isinstance(value, datetime.datetime):
        east = value.astimezone(datetime.timezone(datetime.timedelta(hours=2)))
        return rng.choice([value.isoformat(), east.isoformat(), str(value.replace(tzinfo=None))])
    if isinstance(value, datetime.date):
        return value.strftime(rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y"]))
    if isinstance(value, datetime.time):
        return value.strftime(rng.choice(["%H:%M:%S", "%I:%M:%S %p"]))
    if isinstance(value, Decimal):
        return rng.choice([float(value), str(value)])
    if name == "shop":
        return rng.choice([value, float(value), f"{value}.0"])
    if isinstance(value, int | float):
        return rng.choice([value, repr(value)])
    return value.decode() if isinstance(value, bytes) else value


def as_csv(records):
    out, names = io.StringIO(), [name for name in TYPES if name not in ("card", "scores")]
    writer = csv.writer(out)
    writer.writerow(["card.country", "scores.0", "scores.1", *names])
    for record in records:
        scores = record["scores"] if isinstance(record["scores"], list) else []
        writer.writerow(
            [(record["card"] or {}).get("country"), *[*scores, None, None][:2], *map(record.get, names)]
        )
    return out.getvalue().encode()


def as_avro(schema, record):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return out.getvalue()


def from_file(path):
    batches, classes = [], []
    for rows in open_source(str(path), target="label", nominal=OPTIONS.nominal, drop=OPTIONS.drop).batches():
        none = pa.nulls(len(rows)), np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
        batches.append(features_from_arrow(rows.features, *none, OPTIONS))
        classes += labels_from_arrow(rows.labels, *none).labels.to_pylist()
    return batches, classes


def from_topic(values, registry=None):
    options = {"nominal": OPTIONS.nominal, "drop": OPTIONS.drop, "target": "label"}
    return [features(values, registry, **options)], labels(values, registry, **options).labels.to_pylist()


def from_python(rows, given):
    return list(tables.decode(tables.to_table(rows), OPTIONS)), classes_of(tables.to_list(given), "Row", ())[
        0
    ]


def learners_view(batches, classes):
    """Each row's values by column id, the columns in the end, and each row's class by its code."""
    columns, rows, codes = Columns(OPTIONS), [], {}
    for encoded in map(columns.encode, batches):
        assert not encoded.faults
        rows += [
            {id: x for id, x in zip(encoded.ids.tolist(), row, strict=True) if x == x}
            for row in encoded.x.tolist()
        ]
    kinds = [(profile.name, profile.kind) for profile in columns.describe()]
    return kinds, rows, [codes.setdefault(same_class(name, codes), len(codes)) for name in classes]


@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_the_same_features_and_classes(seed, tmp_path):
    rng = random.Random(seed)
    typed = list(make_records(rng))
    texts = [{name: spelled(name, value, rng) for name, value in record.items()} for record in typed]
    lines = [json.dumps(dict(rng.sample(list(record.items()), len(record)))).encode() for record in texts]
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": n, "type": ["null", t]} for n, t in TYPES.items()],
    }
    registry, parsed = Registry(), fastavro.parse_schema(schema)
    prefix = registry.add(schema)

    (tmp_path / "a.csv").write_bytes(as_csv(texts))
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    pq.write_table(pa.Table.from_pylist(typed), tmp_path / "a.parquet")
    with (tmp_path / "a.avro").open("wb") as file:
        fastavro.writer(file, parsed, typed)
    pandas = pd.read_parquet(tmp_path / "a.parquet", dtype_backend="numpy_nullable")
    polars, strings = (
        pl.read_parquet(tmp_path / "a.parquet"),
        pd.read_csv(tmp_path / "a.csv", dtype=str, na_filter=False),
    )
    dicts = list(map(json.loads, lines))
    ways = {
        **{suffix: from_file(tmp_path / f"a.{suffix}") for suffix in ("csv", "jsonl", "avro", "parquet")},
        "Avro topic": from_topic([prefix + as_avro(parsed, record) for record in typed], registry),
        "typed dicts": from_python(typed, [record["label"] for record in typed]),
        "dicts of text": from_python(dicts, [record["label"] for record in dicts]),
        "pandas": from_python(pandas, pandas["label"]),
        "pandas of text": from_python(strings, strings["label"]),
        "polars": from_python(polars, polars["label"]),
    }

    kinds, rows, classes = learners_view(*from_topic(lines))
    assert dict(kinds) == {
        **dict.fromkeys(["amount", "price", "ratio", "scores.0", "scores.1"], "number"),
        **dict.fromkeys(["zip", "long_id", "shop", "raw", "card.country", "card_country"], "category"),
        **{"paid": "time", "born": "time", "opens": "duration", "is_new": "boolean"},
    }
    assert classes == [int(record["label"] != typed[0]["label"]) for record in typed]
    for way, read in ways.items():
        own_kinds, own_rows, own_classes = learners_view(*read)
        assert (way, own_kinds, own_classes) == (way, kinds, classes)
        for number, (own, row) in enumerate(zip(own_rows, rows, strict=True)):
            assert own == row, (way, texts[number])

"""Tells a file's format by its content, and failing that by its name."""

import re
from collections.abc import Callable
from pathlib import PurePath

from goowe_replay.errors import SourceError
from goowe_replay.files.arff import Arff
from goowe_replay.files.binary import Avro, Feather, Parquet
from goowe_replay.files.delimited import Delimited
from goowe_replay.files.input import Input
from goowe_replay.files.json_lines import JsonLines
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.settings import FileSettings

_READERS: dict[str, Callable[[Input, FileSettings], FormatReader]] = {
    "csv": Delimited,
    "tsv": Delimited,
    "arff": Arff,
    "jsonl": JsonLines,
    "parquet": Parquet,
    "feather": Feather,
    "avro": Avro,
}
_STARTS = {
    "parquet": rb"PAR1[^ -~]",
    "feather": rb"ARROW1\0|\xff\xff\xff\xff",
    "avro": rb"Obj\x01",
    "arff": rb"(?i)(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\s",
    "jsonl": rb'\s*+(?:\{\s*["}]|\[\s*\{)',
}
_NOT_READ = {
    "in LIBSVM's sparse format": rb"(?:#.*\n)*+(?:[-+\d.,]++(?:[ \t]++(?:qid|\d++):[-+\d.eE]++)++ *\r?\n){2}",
    "an Excel workbook": rb"\xd0\xcf\x11\xe0",
    "an SQLite database": rb"SQLite format 3\0",
    "an ORC file": rb"ORC[^ -~]",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "XML or HTML": rb"(?i)\s*+<(?:\?xml|!doctype|html|table)",
}
_SUFFIXES = {".ndjson": "jsonl", ".json": "jsonl", ".arrow": "feather"} | {
    f".{name}": name for name in _STARTS
}
_PACKED = re.compile(r"(?i)\.(gz|bz2|xz|zst|lz4|zip)$")


def unpacked_name(path: str) -> PurePath:
    return PurePath(_PACKED.sub("", path))


def open_reader(file: Input, path: str, settings: FileSettings) -> FormatReader:
    name = (settings.file_format or "").lower()
    if name and name not in _READERS:
        raise SourceError(f"the format must be one of {', '.join(_READERS)}.")
    for what, start in () if name else _NOT_READ.items():
        if re.match(start, file.head[:65_536]):
            raise SourceError(f"it is {what}, which we do not read; save it as CSV or Parquet.")
    name = name or next((name for name, start in _STARTS.items() if re.match(start, file.head)), "")
    return _READERS[name or _SUFFIXES.get(unpacked_name(path).suffix.lower(), "csv")](file, settings)

"""Files as streams."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv

from goowe_replay.rows import Rows, Source


class File(Source):
    def __init__(self, path: str, target: str | None) -> None:
        self.path, self.target, self.name = path, target, Path(path).name.split(".")[0]

    def batches(self) -> Iterator[Rows]:
        import io

        stream = io.BufferedReader(pa.input_stream(self.path))
        if ".arff" in self.path:
            types = {}
            while not (line := stream.readline().decode()).lower().startswith("@data"):
                if line.lower().startswith("@attribute"):
                    types[line.split()[1].strip("'")] = pa.string() if "{" in line else pa.float64()
        else:
            names = stream.readline().decode().strip().split(",")
            first = stream.peek(4096).decode().splitlines()[0].split(",")
            types = {
                n: pa.float64() if re.fullmatch(r"[-+.\deE]+", v) else pa.string()
                for n, v in zip(names, first, strict=True)
            }
        target = self.target or list(types)[-1]
        types[target] = pa.string()
        while block := stream.read(1 << 20) + stream.readline():
            block = block.replace(b",\n", b"\n") if ".arff" in self.path else block
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(block) + 1),
                convert_options=csv.ConvertOptions(column_types=types, null_values=["?", ""]),
            )
            for batch in table.to_batches():
                features = batch.drop_columns([target])
                names = [re.sub(r"^(?=\d)|\W", "_", name) for name in features.schema.names]
                yield Rows(features.rename_columns(names), batch[target])

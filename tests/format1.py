"""Rebuilding safetensors files of format 1 from their stored headers."""

import gzip
import json
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures" / "format1"


def write_format1_file(name, path):
    """Write the header `name` and seeded tensor data to `path`. Return the header."""
    header_bytes = gzip.decompress((FIXTURES / f"{name}.header.json.gz").read_bytes())
    header, rng = json.loads(header_bytes), np.random.default_rng(0)
    entries = [entry for key, entry in header.items() if key != "__metadata__"]
    dtypes = {"F32": np.float32, "F16": np.float16, "I64": np.int64, "I8": np.int8}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(len(header_bytes).to_bytes(8, "little") + header_bytes)
        for entry in sorted(entries, key=lambda entry: entry["data_offsets"]):
            file.write(np.asarray(rng.random(entry["shape"], np.float32) * 0.01, dtypes[entry["dtype"]]).tobytes())
    return header

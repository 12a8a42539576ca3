"""Reads a Parquet file on the calling thread alone.

A thread of Arrow's that frees a Python buffer while Python exits aborts the process (apache/arrow#34314).
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import parquet


def batches(file: BinaryIO, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    yield from parquet.ParquetFile(file, pre_buffer=False).iter_batches(columns=columns, use_threads=False)


def read_rows(file: BinaryIO, columns: list[str] | None) -> list[dict[str, Any]]:
    return [row for batch in batches(file, columns) for row in batch.to_pylist()]

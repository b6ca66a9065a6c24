"""Joins the participants' cached tables into the study's."""

from collections.abc import Iterable
from itertools import batched, groupby
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

BATCH_FILE_COUNT = 16  # Reading more files at once fragments Arrow's heap, which then keeps twice their size.


def concatenate_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`. Empty ones are ignored unless all are empty, so that they do not affect the dtypes."""
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def read_parquet_files(paths: Iterable[Path]) -> list[pd.DataFrame]:
    """Return the rows of the files, in order, as tables for `concatenate_tables`.

    Consecutive files with one schema become one table, since converting a wide table takes longer than reading it.
    """
    return [
        pa.concat_tables(batch).combine_chunks().to_pandas(use_threads=False)
        for _, group in groupby(map(_read_parquet_file, paths), _get_conversion_key)
        for batch in batched(group, BATCH_FILE_COUNT, strict=False)
    ]


def _read_parquet_file(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


def _get_conversion_key(table: pa.Table) -> tuple[pa.Schema, dict[bytes, bytes] | None]:
    """The metadata holds the pandas dtypes, and equality of schemas ignores it."""
    return table.schema, table.schema.metadata

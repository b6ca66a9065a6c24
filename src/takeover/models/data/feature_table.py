"""Converts a user's table of features to a numeric matrix."""

import numpy as np
import pandas as pd
from pandas.api import types

from takeover.common.errors import TakeoverError

MAX_CATEGORY_COUNT = 100
MAX_FLOAT32 = float(np.finfo(np.float32).max)


def encode_feature_table(table: pd.DataFrame) -> np.ndarray:
    """Return float32 of shape (rows, features): each numeric column, and an indicator per category of the others.

    A missing or infinite value is NaN, in each indicator too.
    """
    if table.columns.empty:
        raise TakeoverError("The feature table has no column besides the labels and the participants.")
    return np.column_stack([_encode_column(name, column.infer_objects()) for name, column in table.items()])


def _encode_column(name: object, column: pd.Series) -> np.ndarray:
    if types.is_datetime64_any_dtype(column) or types.is_timedelta64_dtype(column):
        raise TakeoverError(f"The column {name!r} has the dtype {column.dtype}. Convert it to seconds, or drop it.")
    if types.is_string_dtype(column.dtype):
        column = _parse_text(name, column)
    if types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
        return np.where(np.abs(values) <= MAX_FLOAT32, values, np.nan).astype(np.float32)
    codes, categories = pd.factorize(column)
    if len(categories) > MAX_CATEGORY_COUNT:
        raise TakeoverError(
            f"The column {name!r} has {len(categories)} categories, and the limit is {MAX_CATEGORY_COUNT}. "
            "If it is an identifier, drop it."
        )
    indicators = codes[:, None] == np.arange(max(len(categories), 1))
    return np.where(codes[:, None] < 0, np.nan, indicators).astype(np.float32)


def _parse_text(name: object, column: pd.Series) -> pd.Series:
    """Return numbers if every value is one, and else stripped, case-folded text. A blank value is missing."""
    text = column.astype("string").str.strip().replace("", None)
    numbers = pd.to_numeric(text, errors="coerce")
    invalid_values = text[numbers.isna()].dropna()
    if invalid_values.empty:
        return numbers
    is_numeric = pd.to_numeric(text.str.replace(",", "."), errors="coerce").notna()  # Also with a decimal comma.
    if is_numeric.sum() > text.count() / 2:
        raise TakeoverError(
            f"The column {name!r} is mostly numeric, but row {invalid_values.index[0]} has "
            f"{invalid_values.iloc[0]!r}. Replace it with a number or NaN, or give the column the dtype 'category'."
        )
    return text.str.casefold()

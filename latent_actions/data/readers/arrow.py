"""Apache Arrow's files and columns, through pyarrow."""

from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.extras import optional
from latent_actions.data.limits import require_array_size, require_expansion
from latent_actions.errors import InputError


def pyarrow(part: str = "") -> Any:
    return optional(f"pyarrow.{part}".rstrip("."), "tables")


def parquet_file(path: Path) -> Any:
    """Open, and found to be within the limits."""
    file = pyarrow("parquet").ParquetFile(path)
    require_array_size((file.metadata.num_rows, file.metadata.num_columns), 1)
    require_expansion(sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)))
    return file


def is_list(column: Any) -> bool:
    return hasattr(getattr(column.type, "storage_type", column.type), "value_field")


def is_text(column: Any) -> bool:
    return str(column.type) in ("string", "large_string", "string_view")


def is_numeric(column: Any) -> bool:
    """Whether it holds numbers or truth values, or lists of them at any depth."""
    kind, types = getattr(column.type, "storage_type", column.type), pyarrow("types")
    while hasattr(kind, "value_field"):
        kind = kind.value_type
    return types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)


def as_array(column: Any, name: str) -> np.ndarray:
    """A column of numbers or nested lists, with a row for each cell. What is missing becomes NaN."""
    if not is_numeric(column):
        raise InputError(f"`{name}` is of type {column.type}; give numbers.")
    values = column.combine_chunks() if hasattr(column, "chunks") else column
    values = getattr(values, "storage", values)
    if values.null_count and (is_list(values) or str(values.type) == "bool"):
        missing = values.is_null().to_numpy(zero_copy_only=False)
        present = as_array(values.drop_null(), name)
        rows = np.full((len(values), *present.shape[1:]), np.nan)
        rows[~missing] = present
        return rows
    if not is_list(values):
        return values.to_numpy(zero_copy_only=False)
    lengths = np.unique(pyarrow("compute").list_value_length(values).to_numpy())
    if len(lengths) > 1:
        raise InputError(f"`{name}` holds lists of {lengths[0]} and of {lengths[-1]}; give every row the same shape.")
    inner = as_array(values.flatten(), name)
    return inner.reshape(len(values), lengths.max(initial=0), *inner.shape[1:])

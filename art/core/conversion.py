"""Conversion of third-party values, such as arrays, data frames, rows and cursors, to built-in types.

Types are detected by their methods and class names, so that none of those libraries is imported.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Sized, ValuesView
from itertools import islice
from typing import Any

MAX_ITEMS = 1_000_000

_SCALAR_TYPES = frozenset({type(None), bool, int, float, str})


class _Converted:
    """Converted data that keeps the original array or data frame, for a tool whose parameter has that type."""

    original: Any


class _ConvertedList(_Converted, list[Any]):
    def __reduce__(self) -> Any:
        # Pickle without `original`, so that a worker process need not import its library.
        return list, (list(self),)


class _ConvertedDict(_Converted, dict[Any, Any]):
    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def data_of(value: Any) -> Any:
    """Return `value` with built-in types instead of arrays, data frames, rows and views. Iterators are consumed."""
    value_type = type(value)
    if value_type in _SCALAR_TYPES:
        return value
    if value_type in (dict, defaultdict, OrderedDict):
        return {_convert_key(key): data_of(item) for key, item in value.items()}
    if value_type in (list, tuple):
        return value_type(map(data_of, value))
    if value_type in (set, frozenset):
        return value_type(map(_convert_key, value))
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView | deque | range):
        items = list(islice(value, MAX_ITEMS + 1))
        if len(items) > MAX_ITEMS:
            raise ValueError(f"its result has more than {MAX_ITEMS:,} items")
        return data_of(items)
    data = _convert_library_value(value)
    if data is not value and type(data) in (list, dict):
        data = _ConvertedList(data) if type(data) is list else _ConvertedDict(data)
        data.original = value
    return data


def restore_original_types(value: Any) -> Any:
    """Invert `data_of` for arrays, data frames and rows."""
    if isinstance(value, _Converted):
        return value.original
    if type(value) is dict:
        return {key: restore_original_types(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(restore_original_types, value))
    return value


def _convert_key(key: Any) -> Any:
    """Convert `key` unless the result would be unhashable."""
    data = data_of(key)
    return key if isinstance(data, list | dict) else data


def _convert_library_value(value: Any) -> Any:
    value_type = type(value)
    if value_type in (bytearray, memoryview):
        return bytes(value)
    if value_type.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value_type, "to_pydatetime") and not isinstance(value, Iterable):
        return value.to_pydatetime(warn=False)
    if hasattr(value_type, "to_pytimedelta") and not isinstance(value, Iterable):
        return value.to_pytimedelta()
    if hasattr(value_type, "iloc"):
        return _convert_pandas_object(value)
    if hasattr(value_type, "__array_interface__") and hasattr(value_type, "astype"):
        return _convert_numpy_array(value)
    for method in ("to_dicts", "to_pylist", "to_list", "tolist"):  # Polars, Arrow, PyTorch and the array module.
        if hasattr(value_type, method) and isinstance(value, Sized):
            return data_of(getattr(value, method)())
    if value_type.__name__ == "Row" and not isinstance(value, tuple | dict):  # sqlite3 and SQLAlchemy.
        names = getattr(value, "_fields", None) or (value.keys() if hasattr(value_type, "keys") else None)
        if names and isinstance(value, Iterable):
            return _build_record(list(names), value)
    return value


def _convert_numpy_array(array: Any) -> Any:
    if array.dtype.kind in "mM" and array.dtype.name.endswith("[ns]"):  # `tolist` would return nanosecond counts.
        array = array.astype(f"{array.dtype.kind}8[us]")
    elif array.dtype.kind == "f" and array.dtype.itemsize < 8:  # So that 0.1 does not become 0.100000001490116.
        array = array.astype(str).astype(float)
    return data_of(array.tolist()) if array.dtype.kind == "O" else array.tolist()


def _convert_pandas_object(table: Any) -> Any:
    """Convert a data frame to records, and a series to a dict or a list. A default index is omitted."""
    has_custom_index = list(table.index.names) != [None] or table.index.tolist() != list(range(len(table)))
    if table.ndim == 1 and not has_custom_index:
        return _convert_series(table)
    if table.ndim == 1 and table.index.is_unique:
        return dict(zip(map(_convert_key, table.index), _convert_series(table), strict=True))
    frame = table.reset_index(allow_duplicates=True) if has_custom_index else table
    names = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else _convert_key(name) for name in frame.columns
    ]
    columns = [_convert_series(column) for _, column in frame.items()]
    return [_build_record(names, row) for row in zip(*columns, strict=True)]


def _convert_series(series: Any) -> list[Any]:
    cells = _convert_numpy_array(series.to_numpy()) if series.dtype == "float32" else data_of(series.tolist())
    return [None if is_missing else cell for cell, is_missing in zip(cells, series.isna(), strict=True)]


def _build_record(names: list[Any], cells: Iterable[Any]) -> dict[Any, Any] | list[Any]:
    """Return a dict, or a list if `names` has duplicates."""
    return dict(zip(names, cells, strict=True)) if len(set(names)) == len(names) else list(cells)

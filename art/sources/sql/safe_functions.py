"""The functions that a query may call on a server, or where access rules apply.

A read-only transaction does not stop a function that runs SQL from a string, reads a file or ends another session, and
a user-defined function can read any table. So a function must be known to compute only from its arguments.
"""

from collections.abc import Collection

from sqlglot import exp

# The standard functions that sqlglot models are safe, except for these.
_UNSAFE_TYPES = (
    exp.DynamicIdentifier,
    exp.NextValueFor,
    exp.ReadCSV,
    exp.ReadParquet,
    exp.ToFile,
)

# Built-in functions for which sqlglot has no class in some dialect.
_SAFE_NAMES = frozenset(
    """
    adddate addtime age array_dims array_length array_lower array_ndims array_position array_positions array_remove
    array_replace array_to_json array_upper bin bool_and bool_or btrim cardinality century char char_length
    clock_timestamp conv crc32 date date_part datepart date_sub datesub datetime daterange dayname decade elt epoch_ms
    epoch_ns epoch_us field find_in_set format from_days gcd geomean get_format glob histogram hour int4range isfinite
    isodow isoyear json json_agg json_array json_array_elements json_array_elements_text json_array_length
    json_build_array json_build_object json_contains json_each json_each_text json_keys json_length json_object_keys
    json_tree json_typeof json_unquote json_valid json_value jsonb_agg jsonb_array_elements jsonb_array_elements_text
    jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path
    jsonb_extract_path_text jsonb_object_keys jsonb_path_exists jsonb_path_query jsonb_typeof julianday justify_days
    justify_hours justify_interval lcm like list_aggregate list_avg list_sum list_unique localtime localtimestamp mad
    make_date make_interval make_timestamptz makedate mean microsecond mid millisecond minute mod monthname now
    num_nonnulls num_nulls octet_length ord period_add period_diff pg_sleep pg_typeof plainto_tsquery prefix printf
    product regexp_match regexp_matches regexp_split_to_array regexp_split_to_table row row_to_json scale sec_to_time
    second similarity sleep statement_timestamp strcmp strip_accents subdate subtime suffix sysdate time time_format
    time_to_sec timediff timezone to_ascii to_days to_hex to_json to_jsonb to_months to_seconds to_tsquery to_tsvector
    to_weeks to_years total transaction_timestamp trim_scale truncate try_strptime ts_rank tsrange unaccent unicode
    unix_timestamp unixepoch websearch_to_tsquery weekday yearweek all any some
    days_in_month even fsum json_arrayagg json_objectagg jsonb_pretty numrange round_even strftime to_hours to_minutes
    tstzrange
    """.split()  # noqa: SIM905
)

# In a FROM clause, a name can denote another function: DuckDB's `FROM histogram(t, x)` reads all rows of the table `t`.
_SAFE_TABLE_FUNCTION_NAMES = frozenset(
    """
    json_array_elements json_array_elements_text json_each json_each_text json_object_keys json_tree
    jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text jsonb_object_keys jsonb_path_query
    regexp_matches regexp_split_to_table
    """.split()  # noqa: SIM905
)


def find_unsafe_function(tree: exp.Expr, allowed_names: Collection[str] = ()) -> str | None:
    """Return the name of a function in `tree` that is neither known to be safe nor among `allowed_names`."""
    for node in tree.find_all(exp.Func):
        is_anonymous = isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
        name = (node.name if is_anonymous else node.sql_name()).lower()
        if name in allowed_names:
            continue
        schema = _get_schema_qualifier(node)
        if schema not in ("", "pg_catalog"):
            return f"{schema}.{name}"
        safe_names = _SAFE_TABLE_FUNCTION_NAMES if _is_table_function(node) else _SAFE_NAMES
        if isinstance(node, _UNSAFE_TYPES) or (is_anonymous and name not in safe_names):
            return name
    return None


def _is_table_function(function: exp.Expr) -> bool:
    parent = function.parent
    while isinstance(parent, exp.Dot):
        parent = parent.parent
    return isinstance(parent, exp.Table | exp.Lateral)


def _get_schema_qualifier(function: exp.Expr) -> str:
    parent = function.parent
    if isinstance(parent, exp.Dot) and parent.expression is function:
        return str(parent.this.sql()).lower()
    return parent.db.lower() if isinstance(parent, exp.Table) and parent.this is function else ""

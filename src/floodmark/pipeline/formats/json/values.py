"""Rows as JSON objects, and JSON objects as rows. The objects are in a column called `text`."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    DoubleType,
    FloatType,
    StringType,
    StructField,
    StructType,
    TimestampType,
)

from floodmark.pipeline.formats.json import fit
from floodmark.pipeline.formats.json.pattern import surely_fits
from floodmark.pipeline.schema.conversion import converted
from floodmark.pipeline.schema.names import literal, named, with_distinct_names
from floodmark.pipeline.schema.types import is_inferred
from floodmark.pipeline.schema.usage import used_fields, whole

# By default Spark drops null fields, cuts timestamps to milliseconds, and uses the session's zone.
_WRITING = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_READING = {"timeZone": "UTC", "allowSingleQuotes": "false"}
NOT_AN_OBJECT = "not one whole JSON object with distinct field names"
# Spark would read the escape of a surrogate without its partner as a question mark.
_LONE_SURROGATE = r"(?i)\A(?:[^\\]++|\\ud[89ab]..\\ud[c-f]|\\(?!ud[89a-f]).)*+\\ud[89a-f]"
_MAX_SKIPPED_DEPTH = 32
"""After a deeper object, a double in quotes stays so, and does not fit."""
_BARE_WORD = r"(?<=[:,\[\s])({})(?=\s*+[,\]}}])"


def as_json(column: Column) -> Column:
    return functions.to_json(column, _WRITING)


def encode_row(table: DataFrame) -> Column:
    return as_json(functions.struct(*map(named, table.columns)))


def as_standard_json(text: Column) -> Column:
    """Python's `json.dumps` writes a bare NaN for a missing number, and a bare Infinity."""
    # A tab is allowed only outside strings. Should one of these words be replaced inside a string,
    # the parser refuses the object, and so no text is ever changed.
    missing = functions.regexp_replace(text, _BARE_WORD.format("NaN"), "null\t")
    infinite = functions.regexp_replace(missing, _BARE_WORD.format("-?Infinity"), '"$1"\t')
    has_word = text.contains("NaN") | text.contains("Infinity")
    is_mended = (
        has_word
        & functions.try_parse_json(text).isNull()
        & functions.try_parse_json(infinite).isNotNull()
    )
    spaceless = functions.regexp_replace(infinite, r'(null|Infinity")\t', "$1")
    return functions.when(is_mended, spaceless).otherwise(text)


def is_object() -> Column:
    return functions.expr(f"{_malformed('json_object_keys(text)')} IS NULL")


def with_problem(records: DataFrame, schema: StructType | None, name: str) -> DataFrame:
    """Add a column that says why the text is not one object that fits the schema, or is null."""
    if schema is None:
        return records.withColumn(name, functions.expr(_malformed("json_object_keys(text)")))
    return with_rows(records, schema, None, name)


def with_rows(
    records: DataFrame, schema: StructType, usage: StructType | None = None, name: str = "problem"
) -> DataFrame:
    """Add the problem, and what `field_of` reads. Only `usage`, a part of the schema, must fit."""
    usage = usage or whole(schema)
    used = used_fields(usage)
    inferred = {field.name for field in schema if is_inferred(field)}
    problem = f"""coalesce(
        {_malformed("parsed.doubtful.names")},
        {fit.unlisted_field("text", "parsed.doubtful.names", schema, usage)},
        CASE WHEN parsed.row.{_misfit(used)} IS NOT NULL
            THEN {fit.misfit_value("text", "parsed.row", used)} END,
        {fit.changed_value("text", used, inferred)}
    )"""
    # Null for an object that needs no checks. Otherwise it holds the names, which they all share.
    doubtful = f"""CASE WHEN NOT {surely_fits("text", schema)}
        THEN struct(json_object_keys(text) AS names) END AS doubtful"""
    checked = functions.expr(f"CASE WHEN parsed.doubtful IS NOT NULL THEN {problem} END")
    return parsed(records, schema, used, functions.expr(doubtful)).withColumn(name, checked)


def parsed(records: DataFrame, schema: StructType, used: StructType, *more: Column) -> DataFrame:
    """Add the struct `parsed`, with what `field_of` reads and any `more` fields."""
    text = functions.col("text")
    parses = functions.struct(*more, _attempt(_unquoted(text, schema), used).alias("row"))
    return once(records, functions.when(text.isNotNull(), parses), "parsed")


def field_of(schema: StructType, index: int, usage: StructType | None = None) -> Column:
    """Nested names that differ only in case come back distinct. What is not used is null."""
    field, used = schema[index], used_fields(usage or schema)
    kind = with_distinct_names(schema)[index].dataType
    if field.name not in used.names:
        return functions.lit(None).cast(kind)
    row, distinct = functions.col("parsed.row"), with_distinct_names(used)
    if distinct != used:
        row = row.cast(StructType([*distinct, StructField(_misfit(used), StringType())]))
    position = used.names.index(field.name)
    value = converted(row[distinct.names[position]], distinct[position].dataType, kind)
    return _corrected(value, field)


def _unquoted(text: Column, schema: StructType) -> Column:
    """Spark reads "2.50" only as a decimal. An inferred type widens to one, and no other."""
    kinds = (DoubleType(), FloatType())
    names = [
        rf"\Q{f.name}\E"
        for f in schema
        if f.dataType in kinds and not is_inferred(f) and "\\" not in f.name
    ]
    if not names:
        return text
    name, number = rf'"(?:{"|".join(names)})"\s*+:\s*+', r"-?(?:0|[1-9]\d*+)(?:\.\d++)?+"
    # A nested field of that name may be text, so each match steps over whole strings and objects
    # from where the last one ended.
    skipped = rf'(?:(?!{name}"{number}"){_piece(_MAX_SKIPPED_DEPTH)})*+'
    pattern = rf'((?:\A\s*+\{{|\G(?!\A)){skipped}{name})"({number})"'
    return functions.regexp_replace(text, pattern, "$1$2")


def _piece(depth: int) -> str:
    """Return a pattern for one string, one object up to that deep, or what lies between them."""
    nested = rf"|\{{{_piece(depth - 1)}*+\}}" if depth else ""
    return rf'(?:[^"{{}}]++|"(?:[^"\\]++|\\.)*+"{nested})'


def _corrected(value: Column, field: StructField) -> Column:
    """Spark takes a fraction through a double into text, and any number for seconds."""
    given = f"{fit.fields_of('try_parse_json(text)')}[{literal(field.name)}]"
    if field.dataType == StringType():
        may_be_rounded = value.rlike(r"\A-?\d++\.\d++(?:E-?\d++)?\z|\A[\[{].*[\d.]{16}")
        return functions.when(may_be_rounded, functions.expr(f"string({given})")).otherwise(value)
    if field.dataType == TimestampType():
        number = functions.unix_seconds(value)
        is_far = functions.abs(number) >= fit.FIRST_MILLISECOND
        counts_milliseconds = is_far & functions.expr(f"schema_of_variant({given}) = 'BIGINT'")
        return functions.when(counts_milliseconds, functions.timestamp_millis(number)).otherwise(
            value
        )
    return value


def once(records: DataFrame, column: Column, name: str) -> DataFrame:
    """Spark copies an expression into every filter on it, unless it comes out of a generator."""
    return records.select("*", functions.explode(functions.array(column)).alias(name))


def _malformed(names: str) -> str:
    # Spark's parsers ignore whatever follows the first value, except inside an array. That costs
    # another parse, which an object whose only closing brace is its last byte can do without.
    values = "size(try_cast(try_parse_json(concat('[', text, ']')) AS ARRAY<VARIANT>))"
    ends_well = "endswith(btrim(text, {}), '}}')".format(literal(" \t\r\n"))
    backslash = literal("\\")
    is_flat = "octet_length(substring_index(text, '}', 1)) + 1 = octet_length(text)"
    return f"""CASE
        WHEN NOT is_valid_utf8(text) THEN 'not UTF-8 text'
        WHEN contains(text, {backslash}) AND {fit.matches("text", _LONE_SURROGATE)}
            THEN 'a string holds half of a character, such as an emoji that was cut in two'
        WHEN NOT (
            {names} IS NOT NULL AND size(array_distinct({names})) = size({names})
            AND ({is_flat} OR ({ends_well} AND {values} <=> 1))
        ) THEN '{NOT_AN_OBJECT}'
    END"""


def _misfit(schema: StructType) -> str:
    return "_" * max(map(len, schema.names), default=0) + "misfit"


def _attempt(text: Column, schema: StructType) -> Column:
    misfit = _misfit(schema)
    return functions.from_json(
        text,
        StructType([*schema.fields, StructField(misfit, StringType())]),
        _READING | {"columnNameOfCorruptRecord": misfit},
    )

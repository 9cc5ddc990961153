"""The type that a field's values get."""

import pytest
from pyspark.sql.types import (
    DecimalType,
    DoubleType,
    IntegerType,
    LongType,
    NullType,
    TimestampType,
)

from floodmark.pipeline.schema.widening import Values, type_for

FRACTIONS = {"has_numbers": True, "are_longs": False}


@pytest.mark.parametrize(
    ("known", "values", "expected"),
    [
        (IntegerType(), Values(has_numbers=True, whole_digits=9), IntegerType()),
        (IntegerType(), Values(has_numbers=True, whole_digits=10), LongType()),
        (LongType(), Values(**FRACTIONS, scale=1), DoubleType()),
        (LongType(), Values(), LongType()),
        (DoubleType(), Values(has_quoted_numbers=True, scale=2), DecimalType(21, 2)),
        (DecimalType(5, 2), Values(**FRACTIONS, whole_digits=3, scale=1), DecimalType(5, 2)),
        (DecimalType(5, 2), Values(**FRACTIONS, scale=3), DecimalType(22, 3)),
        # A sum of nine-digit amounts keeps its room, whatever the longest fraction.
        (
            NullType(),
            Values(**FRACTIONS, fit_doubles=False, whole_digits=9, scale=30),
            DecimalType(38, 19),
        ),
        (NullType(), Values(are_times=True), TimestampType()),
    ],
)
def test_a_type_grows_no_more_than_it_must(known, values, expected):
    assert type_for(values, known) == expected

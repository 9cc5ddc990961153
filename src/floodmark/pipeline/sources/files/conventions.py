"""How a job's files spell their values, as far as earlier files have settled it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

ALL_COLUMNS = ""
"""Stands where a column's name would, for what the columns agree on."""

Choices: TypeAlias = Mapping[str, Mapping[str, str]]
"""By separator, then by column. Files with other separators come from other programs."""


@dataclass(frozen=True, slots=True)
class Conventions:
    """A checkpoint stores these fields with each batch."""

    decimal_marks: Choices = field(default_factory=dict)
    date_orders: Choices = field(default_factory=dict)
    currencies: Mapping[str, str] = field(default_factory=dict)
    tabs_are_unquoted: bool = False
    ends_in_totals: bool = False

"""A value's form is how it is spelled. A column has few, and they decide its type."""

import enum
import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow.compute

from floodmark.pipeline.sources.files.untyped.numbers import (
    NumberForm,
    number_form,
    without_currency,
)
from floodmark.pipeline.sources.files.untyped.times import TimeForm, time_form


class Word(enum.IntEnum):
    """The forms of whatever is neither a number nor a time."""

    EMPTY = enum.auto()
    MISSING = enum.auto()
    ERROR = enum.auto()  # a spreadsheet's, such as #DIV/0!
    DASH = enum.auto()
    BOOLEAN = enum.auto()
    INFINITY = enum.auto()
    CODE = enum.auto()  # 00501, 12 % and whatever else only looks typed
    TEXT = enum.auto()


Form: TypeAlias = Word | NumberForm | TimeForm

# These stand for no value, but only outside text columns: NA is also Namibia.
NO_VALUE = frozenset({Word.EMPTY, Word.MISSING, Word.ERROR, Word.DASH})
MISSING_WORDS = (
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NULL",
    "null",
    "None",
    "NaN",
    "nan",
    "NaT",
    r"\N",
)
_WORDS = {
    "": Word.EMPTY,
    **dict.fromkeys(MISSING_WORDS, Word.MISSING),
    **dict.fromkeys(["-", "\u2013", "\u2014"], Word.DASH),
    **dict.fromkeys(["true", "True", "TRUE", "false", "False", "FALSE"], Word.BOOLEAN),
    **{sign + word: Word.INFINITY for sign in ("", "-") for word in ("inf", "Inf", "Infinity")},
}
# Spreadsheets translate their errors, as #WERT! for #VALUE!.
_ERROR = re.compile(r"#[¡¿]?[A-Z][A-Z/0]{2,10}[!?]|#NV|#N/D")
_DIGIT = re.compile(r"\d")
_MAX_TYPED_LENGTH = 300
# A time of day is text like any other, since Spark has no type for it.
_LOOKS_TYPED = re.compile(r"(?!\d\d?:[\d:.]+\Z)[-+\d\s.,:/()%eETZ$€£'\u2019\u2212]+")


def form_of(text: str) -> Form:
    text = text.strip()
    if (word := _WORDS.get(text)) is not None:
        return word
    if len(text) > _MAX_TYPED_LENGTH:
        return Word.TEXT
    if text[0] == "#":
        return Word.ERROR if _ERROR.fullmatch(text) else Word.TEXT
    if not _DIGIT.search(text):
        # Accountants write a zero as a dash, beside its currency.
        return Word.DASH if "-" in text and without_currency(text)[0] == "-" else Word.TEXT
    form = time_form(text) if ":" in text else number_form(text) or time_form(text)
    return form or (Word.CODE if _LOOKS_TYPED.fullmatch(text) else Word.TEXT)


@dataclass(slots=True)
class Forms:
    """How often each form occurs among some values, with an example of it."""

    counts: Counter[Form] = field(default_factory=Counter)
    examples: dict[Form, str] = field(default_factory=dict)

    def add(self, cells: Any) -> None:
        texts, counts = pyarrow.compute.value_counts(cells).flatten()
        for text, count in zip(
            texts.to_numpy(zero_copy_only=False), counts.to_numpy().tolist(), strict=True
        ):
            form = form_of(text)
            self.counts[form] += count
            self.examples.setdefault(form, text[:_MAX_TYPED_LENGTH])

    def remove(self, text: str) -> None:
        form = form_of(text)
        self.counts -= Counter([form])
        if form not in self.counts:
            del self.examples[form]

    def without(self, forms: Container[Form]) -> "Forms":
        kept = {form: text for form, text in self.examples.items() if form not in forms}
        return Forms(Counter({form: self.counts[form] for form in kept}), kept)

    def update(self, other: "Forms") -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples

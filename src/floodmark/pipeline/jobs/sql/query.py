"""A query's text: which topics it names, and the forms in which it is run and recorded.

A view cannot have hidden columns. So a query that needs a record's key or offset gets views that
have them, and each `*` over such a view becomes `* EXCEPT (...)`.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pyspark.sql import SparkSession

from floodmark.pipeline.location import is_address
from floodmark.pipeline.schema.types import quoted
from floodmark.pipeline.spark.sql_parser import Syntax, parse_query, tokens


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    syntax: Syntax

    @classmethod
    def parse(cls, spark: SparkSession, text: str) -> Self:
        text = without_semicolon(spark, text)
        syntax = parse_query(spark, text)
        if (anchored := _with_absolute_paths(spark, text, syntax)) != text:
            return cls(anchored, parse_query(spark, anchored))
        return cls(text, syntax)

    def mentions(self, name: str) -> bool:
        return re.search(rf"\b{re.escape(name)}\b", self.text, re.IGNORECASE) is not None

    def hiding(self, hidden: Mapping[str, Sequence[str]]) -> str:
        """Return the text in which no star stands for these columns of each topic."""
        text = self.text
        for start, stop, tables in reversed(self.syntax.stars):
            names = ", ".join(
                f"{quoted(alias)}.{quoted(name)}"
                for alias, topic in tables
                for name in hidden[topic]
            )
            star = text[start:stop]
            if names and (others := re.search(r"\*\s*EXCEPT\s*\(", star, re.IGNORECASE)):
                star = f"{star[: others.end()]}{names}, {star[others.end() :]}"
            elif names:
                star = f"{star} EXCEPT ({names})"
            text = text[:start] + star + text[stop:]
        return text


def without_semicolon(spark: SparkSession, text: str) -> str:
    if ";" in text:
        words = tokens(spark, text)
        while words and words[-1].text == ";":
            text = text[: words.pop().start]
    return text.strip()


def split_statements(spark: SparkSession, text: str) -> tuple[list[str], str]:
    """Return the statements that a semicolon ends, and the start of another if one follows."""
    statements, start, is_empty = list[str](), 0, True
    for token in tokens(spark, text):
        if token.text in ("'", '"', "`"):
            # The lexer gives a quote alone only if it is never closed.
            return statements, text[start:]
        if token.text == ";":
            statements += [] if is_empty else [text[start : token.start]]
            start = token.stop
        is_empty = token.text == ";"
    return statements, "" if is_empty else text[start:]


def normal_form(spark: SparkSession, text: str) -> str:
    """Return the same for queries that differ only in comments and in spaces between tokens."""
    return " ".join(each.text for each in tokens(spark, without_semicolon(spark, text)))


def from_version_1(spark: SparkSession, recorded: str, text: str) -> str:
    """Return the normal form of a query that a version 1 checkpoint recorded on one line.

    That lost the spaces in its strings, and where each `--` comment ended.
    """
    if recorded == " ".join(text.strip().rstrip(";").split()):
        return normal_form(spark, text)
    return recorded if "--" in recorded else normal_form(spark, recorded)


def _with_absolute_paths(spark: SparkSession, text: str, syntax: Syntax) -> str:
    """The shared Spark has a working folder of its own."""
    relative = [each for each in syntax.files if not is_address(each.path) and each.path[:1] != "/"]
    words = tokens(spark, text) if relative else []
    # Spark takes a path as a pattern, and the folder's name is none.
    folder = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", os.getcwd())
    for file in reversed(relative):
        _format, _dot, path, *_ = (each for each in words if each.start >= file.start)
        text = text[: path.start] + quoted(os.path.join(folder, file.path)) + text[path.stop :]
    return text

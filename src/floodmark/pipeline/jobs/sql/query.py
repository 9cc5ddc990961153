"""A query's text: which topics it names, and the forms in which it is run and recorded.

A view cannot have hidden columns. So a query that needs a record's key or offset gets views that
have them, and each `*` over such a view becomes `* EXCEPT (...)`.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.location import is_address
from floodmark.pipeline.schema.names import quoted
from floodmark.pipeline.sinks.topic.columns import SOURCE_KEY
from floodmark.pipeline.sources.topic.reader import View
from floodmark.pipeline.spark.filesystems import as_pattern
from floodmark.pipeline.spark.sql_parser import Syntax, parse_query, tokens


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    syntax: Syntax

    @classmethod
    def parse(cls, spark: SparkSession, text: str) -> Self:
        text = without_semicolon(spark, text)
        syntax = parse_query(spark, text)
        if edits := [*_absolute_paths(spark, text, syntax), *_named_views(spark, text, syntax)]:
            for start, stop, replacement in sorted(edits, reverse=True):
                text = text[:start] + replacement + text[stop:]
            syntax = parse_query(spark, text)
        return cls(text, syntax)

    def with_source_key(self, spark: SparkSession) -> Self | None:
        """Also select each row's key in the first table. It comes last, so ORDER BY 1 holds."""
        assert self.syntax.first_table is not None
        table, start = self.syntax.first_table
        before = {
            each.text.upper(): each for each in tokens(spark, self.text) if each.start < start
        }
        if not {"SELECT", "FROM"} <= before.keys():
            return None
        end = before["FROM"].start
        text = f"{self.text[:end]}, {quoted(table.alias)}.{SOURCE_KEY} {self.text[end:]}"
        return type(self)(text, parse_query(spark, text))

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


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None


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


def topic_and_view(table: str) -> tuple[str, View | None]:
    """`latest(orders)` becomes a table of that very name, which no topic can have."""
    if call := re.fullmatch(r"(latest|history)\((.*)\)", table):
        return call[2], View(call[1])
    return table, None


def _named_views(spark: SparkSession, text: str, syntax: Syntax) -> Iterator[tuple[int, int, str]]:
    calls = [each for each in syntax.functions if each.name in (View.LATEST, View.HISTORY)]
    words = tokens(spark, text) if calls else []
    for call in calls:
        _name, _opening, *rest = (each for each in words if each.start >= call.start)
        count = [each.text for each in rest].index(")")
        topic = "".join(each.text for each in rest[:count]).strip("`'\"")
        if not re.fullmatch(r"[\w.-]+", topic):
            raise UsageError(f"{call.name}() takes the name of one topic")
        after = rest[count + 1].text.upper() if rest[count + 1 :] else ""
        alias = "" if call.has_alias or after == "WATERMARK" else f" AS {quoted(topic)}"
        yield call.start, rest[count].stop, f"{quoted(f'{call.name}({topic})')}{alias} "


def _absolute_paths(
    spark: SparkSession, text: str, syntax: Syntax
) -> Iterator[tuple[int, int, str]]:
    """The shared Spark has a working folder of its own."""
    relative = [each for each in syntax.files if not is_address(each.path) and each.path[:1] != "/"]
    words = tokens(spark, text) if relative else []
    for file in relative:
        _format, _dot, path, *_ = (each for each in words if each.start >= file.start)
        yield path.start, path.stop, quoted(os.path.join(as_pattern(os.getcwd()), file.path))

"""A query's text, as Spark's own parser sees it: which topics it names, and where its stars are.

A view cannot have hidden columns. So a query that needs a record's key or offset gets views that
have them, and each `*` over such a view becomes `* EXCEPT (...)`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from pyspark.errors import ParseException
from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.scala import items
from floodmark.pipeline.schema.types import quoted
from floodmark.pipeline.spark.errors import root_cause

# These choose their own columns, so nothing hidden comes through them.
_SELECTING = {"Project", "Aggregate", "UnresolvedWith"}
_STARS = {"UnresolvedStar", "UnresolvedStarExceptOrReplace"}


class _Table(NamedTuple):
    alias: str
    topic: str


class _Star(NamedTuple):
    start: int
    stop: int
    tables: tuple[_Table, ...]


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    topics: tuple[str, ...]
    stars: tuple[_Star, ...]
    has_natural_join: bool

    @classmethod
    def parse(cls, spark: SparkSession, text: str) -> Self:
        text = text.strip().rstrip(";")
        try:
            plan = spark._jsparkSession.sessionState().sqlParser().parseQuery(text)
        except ParseException as error:
            raise UsageError(
                f"this is not a query that Spark reads: {root_cause(error)}"
            ) from error
        nodes = list(_nodes(plan, frozenset()))
        topics = (_topic_of(node, defined) for node, defined in nodes)
        stars = {star for node, defined in nodes for star in _stars_of(node, defined)}
        joins = (node.joinType().sql() for node, _ in nodes if node.nodeName() == "Join")
        return cls(
            text,
            tuple(dict.fromkeys(filter(None, topics))),
            tuple(sorted(stars)),
            any(kind.startswith("NATURAL") for kind in joins),
        )

    def mentions(self, name: str) -> bool:
        return re.search(rf"\b{re.escape(name)}\b", self.text, re.IGNORECASE) is not None

    def hiding(self, hidden: Mapping[str, Sequence[str]]) -> str:
        """Return the text in which no star stands for these columns of each topic."""
        text = self.text
        for start, stop, tables in reversed(self.stars):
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


def _nodes(node: Any, defined: frozenset[str]) -> Iterator[tuple[Any, frozenset[str]]]:
    """Yield every node, with the names that WITH has defined there."""
    yield node, defined
    is_with = node.nodeName() == "UnresolvedWith"
    for inner in items(node.innerChildren()):
        own = {inner.alias().lower()} if is_with else set()
        yield from _nodes(inner, defined | own if own and node.allowRecursion() else defined)
        defined |= own
    for child in items(node.children()):
        yield from _nodes(child, defined)


def _topic_of(node: Any, defined: frozenset[str]) -> str | None:
    if node.nodeName() != "UnresolvedRelation":
        return None
    # A name in several parts is Spark's own business, as in parquet.`folder`.
    name, *others = items(node.multipartIdentifier())
    return None if others or name.lower() in defined else str(name)


def _tables_in(node: Any, defined: frozenset[str]) -> list[_Table]:
    kind = node.nodeName()
    if topic := _topic_of(node, defined):
        return [_Table(topic, topic)]
    children = [] if kind in _SELECTING else items(node.children())
    if kind == "Join" and node.joinType().sql() in ("LEFT SEMI", "LEFT ANTI"):
        children = children[:1]
    tables = [table for child in children for table in _tables_in(child, defined)]
    return (
        [_Table(node.alias(), each.topic) for each in tables] if kind == "SubqueryAlias" else tables
    )


def _stars_of(node: Any, defined: frozenset[str]) -> Iterator[_Star]:
    if node.nodeName() not in _SELECTING:
        return
    for star in (found for each in items(node.expressions()) for found in _stars_in(each)):
        tables = [each for child in items(node.children()) for each in _tables_in(child, defined)]
        if star.target().isDefined():
            target = ".".join(items(star.target().get())).lower()
            tables = [each for each in tables if each.alias.lower() == target]
        origin = star.origin()
        if origin.startIndex().isDefined():
            yield _Star(origin.startIndex().get(), origin.stopIndex().get() + 1, tuple(tables))


def _stars_in(expression: Any) -> Iterator[Any]:
    kind = expression.nodeName()
    if kind in _STARS:
        yield expression
    elif (
        kind != "UnresolvedFunction"
        or expression.nameParts().mkString().lower() != "count"
        or expression.isDistinct()
    ):
        for child in items(expression.children()):
            yield from _stars_in(child)

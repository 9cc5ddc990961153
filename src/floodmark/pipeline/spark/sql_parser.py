"""A query's text as Spark's own lexer and parser see it, in plain values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pyspark.errors import ParseException
from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.spark.errors import root_cause
from floodmark.pipeline.spark.jvm import items, java_class, session_state

# These choose their own columns, so nothing hidden comes through them.
_SELECTING = {"Project", "Aggregate", "UnresolvedWith"}
_STARS = {"UnresolvedStar", "UnresolvedStarExceptOrReplace"}
_FILE_FORMATS = {"avro", "binaryfile", "csv", "json", "orc", "parquet", "text", "xml"}


class Token(NamedTuple):
    text: str
    start: int
    stop: int


class TableUse(NamedTuple):
    alias: str
    topic: str


class Star(NamedTuple):
    start: int
    stop: int
    tables: tuple[TableUse, ...]


class FileTable(NamedTuple):
    """As in parquet.`folder`."""

    start: int
    path: str


class Syntax(NamedTuple):
    topics: tuple[str, ...]
    stars: tuple[Star, ...]
    files: tuple[FileTable, ...]
    has_natural_join: bool


def tokens(spark: SparkSession, text: str) -> list[Token]:
    """Leave out spaces and comments."""
    package = "org.apache.spark.sql.catalyst.parser"
    characters = java_class(spark, "org.antlr.v4.runtime.CharStreams").fromString(text)
    stream = java_class(spark, f"{package}.UpperCaseCharStream")(characters)
    lexer = java_class(spark, f"{package}.SqlBaseLexer")(stream)
    spans = (
        (each.getStartIndex(), each.getStopIndex() + 1)
        for each in lexer.getAllTokens()
        if not each.getChannel()
    )
    return [Token(text[start:stop], start, stop) for start, stop in spans]


def parse_query(spark: SparkSession, text: str) -> Syntax:
    try:
        plan = session_state(spark).sqlParser().parseQuery(text)
    except ParseException as error:
        raise UsageError(f"this is not a query that Spark reads: {root_cause(error)}") from error
    nodes = list(_nodes(plan, frozenset()))
    topics = (_topic_of(node, defined) for node, defined in nodes)
    stars = {star for node, defined in nodes for star in _stars_of(node, defined)}
    joins = (node.joinType().sql() for node, _ in nodes if node.nodeName() == "Join")
    return Syntax(
        tuple(dict.fromkeys(filter(None, topics))),
        tuple(sorted(stars)),
        tuple(sorted({file for node, _ in nodes if (file := _file_of(node))})),
        any(kind.startswith("NATURAL") for kind in joins),
    )


def _file_of(node: Any) -> FileTable | None:
    if node.nodeName() == "UnresolvedRelation":
        match items(node.multipartIdentifier()):
            case [kind, path] if kind.lower() in _FILE_FORMATS:
                return FileTable(node.origin().startIndex().get(), path)
    return None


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


def _tables_in(node: Any, defined: frozenset[str]) -> list[TableUse]:
    kind = node.nodeName()
    if topic := _topic_of(node, defined):
        return [TableUse(topic, topic)]
    children = [] if kind in _SELECTING else items(node.children())
    if kind == "Join" and node.joinType().sql() in ("LEFT SEMI", "LEFT ANTI"):
        children = children[:1]
    tables = [table for child in children for table in _tables_in(child, defined)]
    return (
        [TableUse(node.alias(), each.topic) for each in tables]
        if kind == "SubqueryAlias"
        else tables
    )


def _stars_of(node: Any, defined: frozenset[str]) -> Iterator[Star]:
    if node.nodeName() not in _SELECTING:
        return
    for star in (found for each in items(node.expressions()) for found in _stars_in(each)):
        tables = [each for child in items(node.children()) for each in _tables_in(child, defined)]
        if star.target().isDefined():
            target = ".".join(items(star.target().get())).lower()
            tables = [each for each in tables if each.alias.lower() == target]
        origin = star.origin()
        if origin.startIndex().isDefined():
            yield Star(origin.startIndex().get(), origin.stopIndex().get() + 1, tuple(tables))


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

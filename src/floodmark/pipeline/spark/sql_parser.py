"""A query's text as Spark's own lexer and parser see it, in plain values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyspark.errors import ParseException
from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.spark.errors import root_cause
from floodmark.pipeline.spark.jvm import items, java_class, session_state, tree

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


class TableFunction(NamedTuple):
    start: int
    name: str
    has_alias: bool


class Watermark(NamedTuple):
    expression: str
    column: str | None
    """Its name, if the expression is nothing but a column."""
    topics: tuple[str, ...]
    is_direct: bool
    """No subquery stands between it and those topics' fields."""


class Window(NamedTuple):
    function: str
    arguments: tuple[str, ...]


class Syntax(NamedTuple):
    topics: tuple[str, ...]
    stars: tuple[Star, ...]
    files: tuple[FileTable, ...]
    functions: tuple[TableFunction, ...]
    watermarks: tuple[Watermark, ...]
    windows: tuple[Window, ...]
    """Only in a query with a watermark."""
    joins: int
    join_columns: frozenset[str]
    """In lower case."""
    has_natural_join: bool
    first_table: tuple[TableUse, int] | None
    """If the query is a plain SELECT: the first table after FROM, and where its name starts."""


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
    by_kind = defaultdict(list)
    for node, defined in nodes:
        by_kind[node.nodeName()].append((node, defined))
    relations, joins = by_kind["UnresolvedRelation"], [node for node, _ in by_kind["Join"]]
    watermarks = tuple(_watermark_of(*each) for each in by_kind["UnresolvedEventTimeWatermark"])
    aliased = {_start(node.child()) for node, _ in by_kind["SubqueryAlias"]}
    return Syntax(
        topics=tuple(dict.fromkeys(filter(None, (_topic_of(*each) for each in relations)))),
        stars=tuple(sorted({star for each in nodes for star in _stars_of(*each)})),
        files=tuple(sorted({file for node, _ in relations if (file := _file_of(node))})),
        functions=tuple(
            sorted(
                {
                    TableFunction(
                        _start(node), node.name().mkString(".").lower(), _start(node) in aliased
                    )
                    for node, _ in by_kind["UnresolvedTableValuedFunction"]
                }
            )
        ),
        watermarks=watermarks,
        windows=tuple(each for node, _ in nodes if watermarks for each in _windows_of(node)),
        joins=len(joins),
        join_columns=frozenset(name.lower() for join in joins for name in _join_columns(join)),
        has_natural_join=any(join.joinType().sql().startswith("NATURAL") for join in joins),
        first_table=_first_table(plan),
    )


def _start(node: Any) -> int:
    start = node.origin().startIndex()
    return int(start.get()) if start.isDefined() else -1


def _watermark_of(node: Any, defined: frozenset[str]) -> Watermark:
    expression = node.eventTimeColExpr()
    if expression.nodeName() in ("Alias", "UnresolvedAlias"):
        expression = expression.child()
    is_column = expression.nodeName() == "UnresolvedAttribute"
    topics = (_topic_of(*each) for each in _nodes(node, defined))
    is_direct = bool(_tables_in(node, defined))
    column = expression.nameParts().last() if is_column else None
    return Watermark(expression.sql(), column, tuple(filter(None, topics)), is_direct)


def _windows_of(node: Any) -> Iterator[Window]:
    for each in (inner for outer in items(node.expressions()) for inner in tree(outer)):
        if each.nodeName() == "UnresolvedFunction":
            name = each.nameParts().mkString().lower()
            if name in ("window", "session_window"):
                yield Window(name, tuple(argument.sql() for argument in items(each.arguments())))


def _join_columns(join: Any) -> list[str]:
    if join.joinType().sql().startswith("USING"):
        return items(join.joinType().usingColumns())
    parts = tree(join.condition().get()) if join.condition().isDefined() else ()
    return [each.nameParts().last() for each in parts if each.nodeName() == "UnresolvedAttribute"]


def _first_table(node: Any) -> tuple[TableUse, int] | None:
    while node.nodeName() in ("Sort", "GlobalLimit", "LocalLimit"):
        node = node.child()
    if node.nodeName() != "Project":
        return None
    node = node.child()
    while node.nodeName() in ("Filter", "Join"):
        node = node.children().head()
    relation = node.child() if node.nodeName() == "SubqueryAlias" else node
    if _topic_of(relation, frozenset()) is None:
        return None
    return _tables_in(node, frozenset())[0], _start(relation)


def _file_of(node: Any) -> FileTable | None:
    match items(node.multipartIdentifier()):
        case [kind, path] if kind.lower() in _FILE_FORMATS:
            return FileTable(_start(node), path)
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

"""Which columns of a query's result tell its groups apart."""

from collections.abc import Collection
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from floodmark.pipeline.spark.jvm import is_connect, items

_WINDOW = "spark.timeWindow"
_PASSING = {"Sort", "SubqueryAlias", "View", "ResolvedHint"}
_DROPPING = {"Filter", "GlobalLimit", "LocalLimit", "Offset"}


class Grouping(NamedTuple):
    columns: tuple[tuple[str, ...], ...]
    """For each grouping expression, the result's columns of which any one determines it."""
    drops_groups: bool
    """As HAVING and LIMIT do, so a group may be in one result and not in the next."""

    def default_key(self) -> tuple[str, ...] | None:
        return tuple(dict.fromkeys(each[0] for each in self.columns)) if all(self.columns) else None

    def is_key(self, names: Collection[str]) -> bool:
        """Return whether these columns are the same within a group, and differ between any two."""
        constant = {name for each in self.columns for name in each}
        return set(names) <= constant and all(set(each) & set(names) for each in self.columns)


def grouping_of(table: DataFrame) -> Grouping | None:
    """Return None unless the result is an aggregate's, perhaps renamed, filtered or sorted."""
    if is_connect(table.sparkSession):
        return None
    node, drops_groups = table._jdf.queryExecution().analyzed(), False
    origins = {each.name(): each.exprId().id() for each in items(node.output())}
    while (kind := node.nodeName()) != "Aggregate":
        if kind == "Project":
            origins = _followed(origins, node.projectList())
        elif kind not in {*_PASSING, *_DROPPING, "WithCTE"}:
            return None
        drops_groups |= kind in _DROPPING
        node = items(node.children())[-1]

    computed = _by_id(node.aggregateExpressions())
    columns = (
        tuple(
            name
            for name, origin in origins.items()
            if _window_or_itself(computed[origin]).semanticEquals(group)
        )
        for group in items(node.groupingExpressions())
    )
    return Grouping(tuple(columns), drops_groups)


def _by_id(expressions: Any) -> dict[int, Any]:
    return {
        each.exprId().id(): each.child() if each.nodeName() == "Alias" else each
        for each in items(expressions)
    }


def _followed(origins: dict[str, int], project_list: Any) -> dict[str, int]:
    computed, below = _by_id(project_list), {}
    for name, origin in origins.items():
        source = _window_or_itself(computed[origin])
        if source.nodeName() == "AttributeReference":
            below[name] = source.exprId().id()
    return below


def _window_or_itself(expression: Any) -> Any:
    """All windows are equally long, so either edge stands for the whole."""
    if expression.nodeName() == "GetStructField":
        window = expression.child()
        if window.nodeName() == "AttributeReference" and window.metadata().contains(_WINDOW):
            return window
    return expression

"""Spark's private names tie code to one version of it, and Spark Connect has none of them."""

import ast
from pathlib import Path

import floodmark

PACKAGE = Path(floodmark.__file__).parent


def private_names(file):
    return [
        f"{file.relative_to(PACKAGE)}:{node.lineno} {node.attr}"
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith(("_j", "_sc", "_gateway", "_plan", "_active", "_origin"))
        and ast.unparse(node.value) != "self"
    ]


def test_only_the_spark_package_uses_them():
    found = [each for file in PACKAGE.rglob("*.py") for each in private_names(file)]
    assert found
    assert [each for each in found if not each.startswith("pipeline/spark/")] == []

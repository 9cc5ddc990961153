"""Compatibility of seeded pairs of Avro schemas, beside Apache Avro's own checker."""

import json
from pathlib import Path
from random import Random

from floodmark.pipeline.spark.jars import SPARK_HOME
from tests.support.java import run_java
from tests.support.registry import decimal, parsed

SIMPLE = [
    "null",
    "boolean",
    "int",
    "long",
    "float",
    "double",
    "bytes",
    "string",
    decimal(9, 2),
    decimal(9, 3),
]


def variant(seed, change_seed):
    """The seed decides the schema. With another change seed, a few of its choices go otherwise."""

    def choose(path, options):
        is_changed = Random(f"{change_seed} {path}").random() < 0.08
        return Random(f"{seed} {path} {change_seed if is_changed else ''}").choice(options)

    def named(path, kind):
        name = choose(f"{path} name", "AB") + path
        return {
            "type": kind,
            "name": name,
            "aliases": choose(f"{path} alias", [[], [f"A{path}"], [f"B{path}"]]),
        }

    def field(path, around):
        name, former = choose(f"{path} field", ["ab", "ba"])
        made = {"name": name + path, "aliases": choose(f"{path} was", [[], [former + path]])}
        if choose(f"{path} optional", [True, False]):
            return made | {"type": ["null", *branches(path, around)], "default": None}
        return made | {"type": schema(path, around)}

    def branches(path, around):
        found = (
            schema(f"{path}{each}", around, in_union=True)
            for each in "xyz"[: choose(f"{path} width", [1, 2, 3])]
        )
        by_name = {
            each if isinstance(each, str) else each.get("name", each["type"]): each
            for each in found
        }
        return [each for name, each in by_name.items() if name != "null"]

    def schema(path, around, in_union=False):
        nested = (
            ["record", "record", "array", "map"] + ["union"] * (not in_union)
            if len(path) < 4
            else []
        )
        match choose(
            path, ["simple", "simple", "enum", "fixed", "again", *nested] if around else ["record"]
        ):
            case "record":
                made = named(path, "record")
                count = choose(f"{path} count", [1, 2, 3])
                return made | {
                    "fields": [
                        field(f"{path}{each}", [*around, made["name"]]) for each in range(count)
                    ]
                }
            case "enum":
                symbols = list(choose(f"{path} symbols", ["P", "PQ", "PQR"]))
                return (
                    named(path, "enum")
                    | {"symbols": symbols}
                    | choose(f"{path} default", [{}, {"default": "P"}])
                )
            case "fixed":
                return named(path, "fixed") | {"size": choose(f"{path} size", [2, 4])}
            case "array":
                return {"type": "array", "items": schema(f"{path}i", around)}
            case "map":
                return {"type": "map", "values": schema(f"{path}v", around)}
            case "union":
                return branches(path, around) or "null"
            case "again":
                return around[-1]
        return choose(f"{path} simple", SIMPLE)

    return json.dumps(schema("r", []))


def test_verdicts_agree_with_apache_avros():
    pairs = [
        (variant(seed, f"reader {seed}"), variant(seed, f"writer {seed}")) for seed in range(2500)
    ]
    pairs = [each for each in pairs if each[0] != each[1]]
    names = (
        "avro-1*",
        "jackson-core-2*",
        "jackson-databind*",
        "jackson-annotations*",
        "slf4j-api*",
    )
    theirs = run_java(
        Path(__file__).with_name("AvroVerdicts.java"),
        standard_input="\n".join(map("\t".join, pairs)),
        jars=[jar for name in names for jar in (SPARK_HOME / "jars").glob(name)],
    ).split()
    ours = [
        "INCOMPATIBLE"
        if parsed("AVRO", reader).incompatibilities(parsed("AVRO", writer))
        else "COMPATIBLE"
        for reader, writer in pairs
    ]
    assert [
        pair for pair, one, other in zip(pairs, ours, theirs, strict=True) if one != other
    ] == []
    assert min(ours.count("COMPATIBLE"), ours.count("INCOMPATIBLE")) > 300

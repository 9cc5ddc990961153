"""Checkpointed results equal DuckDB's, over feeds that are drawn from a seed."""

from contextlib import suppress
from random import Random

import duckdb
import pytest

from floodmark import FloodmarkError
from floodmark.pipeline.sinks.topic.sink import TopicSink
from tests.support.feeds import TABLE
from tests.support.pipeline import fail_once

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

DAYS = 5
REVENUE = (
    "SELECT segment, count(*) AS n, sum(amount) AS total "
    "FROM $orders LEFT JOIN $customers ON customer = id GROUP BY segment"
)
SEGMENTS = "SELECT segment, count(*) AS n, sum(credit) AS total FROM $customers GROUP BY segment"
# Each day is one batch, so a lookup sees its day's changes and no later ones.
AS_OF = """
    SELECT segment, count(*), sum(amount) FROM orders o LEFT JOIN LATERAL (
        SELECT segment FROM changes c WHERE c.id = o.customer AND c.day <= o.day
        ORDER BY number DESC LIMIT 1
    ) ON true GROUP BY segment
"""
CURRENT = "FROM changes QUALIFY number = max(number) OVER (PARTITION BY id) AND segment IS NOT NULL"


def amount(random, day):
    """Quarters add up exactly, even as doubles. The kinds of number grow with the days."""
    whole = random.randrange(1, 100)
    return random.choice([whole, whole + 0.25, f"{whole}.50"][: 1 + day // 2])


def new_fields(random, day):
    return {f"field{random.randrange(day + 1)}": {"day": day}} if random.random() < 0.3 else {}


@pytest.mark.parametrize("seed", range(2))
def test_updates_deletions_new_fields_wider_types_and_restarts(feeds, tmp_path, monkeypatch, seed):
    random, model, number = Random(seed), duckdb.connect(), 0
    model.execute("CREATE TABLE orders (day INT, customer INT, amount DOUBLE)")
    model.execute("CREATE TABLE changes (number INT, day INT, id INT, segment TEXT, credit DOUBLE)")
    feeds.create("$orders", partitions=2)
    feeds.create("$customers", TABLE, partitions=2)

    def totals(topic):
        return {(row["segment"], row["n"], row["total"]) for row in feeds.table(topic).values()}

    for day in range(DAYS):
        for _ in range(random.randrange(1, 6)):
            key, number, credit = random.randrange(5), number + 1, amount(random, day)
            segment = random.choice(["a", "b", "c", None][: 4 if day else 3])
            row = segment and {
                "id": key,
                "segment": segment,
                "credit": credit,
                **new_fields(random, day),
            }
            feeds.send("$customers", (str(key), row))
            model.execute(
                "INSERT INTO changes VALUES (?, ?, ?, ?, ?)", [number, day, key, segment, credit]
            )
        orders = [(random.randrange(6), amount(random, day)) for _ in range(random.randrange(1, 8))]
        feeds.send(
            "$orders", *({"customer": c, "amount": a, **new_fields(random, day)} for c, a in orders)
        )
        model.executemany(f"INSERT INTO orders VALUES ({day}, ?, ?)", orders)

        for query, topic in ((REVENUE, "$revenue"), (SEGMENTS, "$segments")):
            if random.random() < 0.5:
                with monkeypatch.context() as patch, suppress(FloodmarkError):
                    death = FloodmarkError("the driver dies")
                    fail_once(patch, TopicSink, "_commit", death, after=random.random() < 0.5)
                    feeds.into(query, topic)
            feeds.into(query, topic)
        feeds.export("$orders", checkpoint="export")

        assert totals("$revenue") == set(model.sql(AS_OF).fetchall()), day
        segments = f"SELECT segment, count(*), sum(credit) FROM ({CURRENT}) GROUP BY segment"
        assert totals("$segments") == set(model.sql(segments).fetchall()), day
        by_customer = (
            "SELECT customer, sum(amount)::DOUBLE FROM {} GROUP BY customer ORDER BY customer"
        )
        exported = model.sql(by_customer.format(f"'{tmp_path}/out/*.parquet'")).fetchall()
        assert exported == model.sql(by_customer.format("orders")).fetchall(), day

"""The example that ends each command's `--help`."""

from typing import Any

EXAMPLES = {
    "up": "--brokers 5 --set num.partitions=3",
    "node": "server.properties --set broker.rack=east",
    "registry": "--port 8081 -b localhost:9092",
    "sim": "--seed 7 --runs 20",
    "ingest": "orders.csv --topic orders --key order_id",
    "sql": '"SELECT shop, sum(amount) FROM orders GROUP BY shop"',
    "export": "orders --to orders-delta --format delta --checkpoint orders-job",
    "replay": "rejects --topic orders",
    "run": "job.py --temporary",
    "audit": "orders",
    "spark status": "--json",
    "spark stop": "",
    "status": "-b localhost:9092",
    "explain": "orders --partition 0 --history",
    "console": "--port 8080 --read-only",
    "produce": "orders --key-separator : < orders.txt",
    "consume": "orders --last 10 --follow",
    "elect": "orders --partition 0",
    "upgrade": "--yes",
    "topics list": "--all",
    "topics create": "orders --partitions 6 --set retention.ms=86400000",
    "topics describe": "orders",
    "topics alter": "orders --partitions 12 --unset retention.ms",
    "topics delete": "orders --yes",
    "groups list": "--json",
    "groups describe": "billing",
    "groups alter": "workers --set share.auto.offset.reset=earliest",
    "groups reset": "billing --topic orders --to earliest --dry-run",
    "groups delete": "billing",
    "schemas list": "--schema-registry http://localhost:8081",
    "schemas show": "orders-value --version 1",
    "schemas register": "orders-value order.avsc",
    "schemas check": "orders-value order.avsc",
    "schemas delete": "orders-value --version 1",
    "reassign drain": "3 --dry-run",
    "reassign balance": "--throttle 20MB",
    "reassign factor": "orders 3",
    "reassign apply": "plan.json",
    "reassign resume": "--at-once 8",
    "reassign cancel": "",
    "reassign retire": "3",
    "users list": "--command-config admin.properties",
    "users set": "billing < password.txt",
    "users delete": "billing",
    "acls list": "billing",
    "acls add": "billing read --topic orders --group billing",
    "acls remove": "billing --topic orders",
    "quotas list": "--json",
    "quotas set": "producer_byte_rate=1000000 --client-id loader",
    "quotas delete": "producer_byte_rate --client-id loader",
    "quorum list": "--json",
    "quorum add": "4 host4:9093",
    "quorum remove": "1",
}


def add_examples(command: Any, path: str = "") -> None:
    for name, each in getattr(command, "commands", {}).items():
        # A list of commands would otherwise cut this short.
        each.short_help = each.help.partition("\n\n")[0]
        add_examples(each, f"{path} {name}".strip())
    if path in EXAMPLES:
        # The backspace keeps the example from being wrapped.
        command.epilog = f"\b\nExample:\n  floodmark {path} {EXAMPLES[path]}".rstrip()

"""What an operator does with the commands, on Floodmark and on Apache Kafka alike."""

import json

from confluent_kafka import Consumer, Producer, TopicPartition

from tools.rig import wait_for


def a_topics_life(operator, servers):
    operator(
        "topics",
        "create",
        "life",
        "--partitions",
        2,
        "--replication-factor",
        2,
        "--set",
        "retention.ms=9000000",
    )
    assert "already exists" in operator("topics", "create", "life", status=1)
    operator("topics", "create", "life", "--if-not-exists")
    assert {"topic": "life", "partitions": 2, "replicas": 2, "unhealthy": 0} in operator.json(
        "topics", "list"
    )
    operator(
        "topics",
        "alter",
        "life",
        "--partitions",
        3,
        "--unset",
        "retention.ms",
        "--set",
        "segment.ms=8000000",
    )
    wait_for(lambda: len(operator.replicas("life")) == 3, "the third partition")
    assert operator.json("topics", "describe", "life")["settings"] == {"segment.ms": "8000000"}
    assert "life-2 is healthy" in operator("explain", "life")
    assert "Healthy: 3 brokers" in operator("status")
    assert "no topic lief: did you mean life?" in operator("topics", "describe", "lief", status=1)
    assert "give --yes" in operator("topics", "delete", "life", status=2)
    assert "nothing was changed" in operator("topics", "delete", "life", given="n\n", status=1)
    operator("topics", "delete", "life", given="y\n")
    wait_for(lambda: "life" not in operator("topics", "list"), "the topic to go")


def keys_go_where_kafkas_clients_put_them(operator, servers):
    operator("topics", "create", "keyed", "--partitions", 5)
    lines = "".join(f"key{number}=ours={number}\n" for number in range(40))
    assert "Wrote 40 records" in operator("produce", "keyed", "--key-separator", "=", given=lines)
    producer = Producer({"bootstrap.servers": servers, "partitioner": "murmur2"})
    for number in range(40):
        producer.produce("keyed", "theirs", f"key{number}", headers={"name": b"\xff"})
    assert producer.flush(60) == 0
    records = list(map(json.loads, operator("consume", "keyed", "--json").splitlines()))
    assert len(records) == 80 and len({(each["key"], each["partition"]) for each in records}) == 40
    assert records[-1]["headers"] == [["name", {"base64": "/w=="}]]
    assert "key7 ours=7\n" in operator("consume", "keyed", "--key-separator", " ")
    assert operator("consume", "keyed", "--last", 1) == "theirs\n" * 5
    assert len(operator("consume", "keyed", "--follow", "--max-records", 3).splitlines()) == 3


def only_committed_records_are_read(operator, servers):
    operator("topics", "create", "ledger")
    settings = {"transactional.id": "ledger", "compression.type": "zstd"}
    producer = Producer({"bootstrap.servers": servers} | settings)
    producer.init_transactions(60)
    endings = {"kept": producer.commit_transaction, "undone": producer.abort_transaction}
    for value in ("kept", "undone", "kept", "open"):
        producer.begin_transaction()
        producer.produce("ledger", value)
        producer.flush()
        endings.get(value, bool)()
    assert operator("consume", "ledger") == "kept\nkept\n"
    assert operator("consume", "ledger", "--uncommitted") == "kept\nundone\nkept\nopen\n"
    assert "An open transaction holds read_committed consumers at 6" in operator(
        "explain", "ledger"
    )
    producer.abort_transaction()


def a_groups_life(operator, servers, protocol="classic"):
    name = f"billing-{protocol}"
    operator("topics", "create", name)
    operator("produce", name, given="x\n" * 10)
    settings = {
        "group.id": name,
        "group.protocol": protocol,
        "client.id": "till",
        "enable.auto.commit": False,
    }
    consumer = Consumer({"bootstrap.servers": servers, "auto.offset.reset": "earliest"} | settings)
    consumer.subscribe([name])
    assert consumer.poll(60).value() == b"x"
    consumer.commit(offsets=[TopicPartition(name, 0, 4)], asynchronous=False)
    assert name in operator("groups", "list")
    described = operator.json("groups", "describe", name)
    assert described["lag"] == 6
    assert [(each["client_id"], each["assignment"]) for each in described["members"]] == [
        ("till", [[name, 0]])
    ]
    assert f"{name}-0 4 10 6 till" in " ".join(operator("groups", "describe", name).split())
    assert "stop its consumers" in operator("groups", "reset", name, "--to", "latest", status=1)
    consumer.close()

    def reset(target, *options):
        [change] = operator.json("groups", "reset", name, f"--to={target}", *options)
        return change["old"], change["new"]

    assert reset("latest", "--dry-run") == (4, 10)
    targets = ("-1", "99", "2001-01-01T00:00", "2999-01-01", "earliest")
    assert list(map(reset, targets)) == [(4, 3), (3, 10), (10, 0), (0, 10), (10, 0)]
    assert f"did you mean {name}" in operator("groups", "delete", name[1:], status=1)
    operator("groups", "delete", name, "--yes")
    assert name not in operator("groups", "list")


def a_group_of_the_new_protocol(operator, servers):
    a_groups_life(operator, servers, "consumer")


def a_factor_grows(operator, servers):
    operator("topics", "create", "thin", "--partitions", 3, "--replication-factor", 1)
    operator("produce", "thin", given="x\n" * 100)
    assert "Moved 3 partitions" in operator("reassign", "factor", "thin", 3, "--at-once", 2)
    assert list(map(sorted, operator.replicas("thin"))) == [[1, 2, 3]] * 3
    assert operator.json("topics", "describe", "thin")["settings"] == {}
    assert "Nothing to do" in operator("elect", "thin")
    assert operator("consume", "thin") == "x\n" * 100


STORIES = [
    a_topics_life,
    keys_go_where_kafkas_clients_put_them,
    only_committed_records_are_read,
    a_groups_life,
    a_group_of_the_new_protocol,
    a_factor_grows,
]

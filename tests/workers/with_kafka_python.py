from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata
from kafka.errors import KafkaError
from printing import GROUP, MODE, OUTPUT, SERVERS, TOPIC, done, owns

common = {"bootstrap_servers": SERVERS, "reconnect_backoff_max_ms": 200}
if MODE == "transform":
    producer = KafkaProducer(**common, transactional_id=GROUP)
    producer.init_transactions()
consumer = KafkaConsumer(
    TOPIC,
    **common,
    group_id=GROUP,
    enable_auto_commit=False,
    auto_offset_reset="earliest",
    session_timeout_ms=2000,
    heartbeat_interval_ms=200,
)
# Without the topic's metadata it joins twice, and drops its assignment if a poll ends meanwhile.
consumer.partitions_for_topic(TOPIC)

while True:
    found = consumer.poll(100, 20)
    owns(consumer.assignment())
    records = [record for each in found.values() for record in each]
    offsets = {key: OffsetAndMetadata(each[-1].offset + 1, "", -1) for key, each in found.items()}
    if not records:
        continue
    if MODE == "member":
        try:
            consumer.commit(offsets)
        except KafkaError:
            continue
    else:
        producer.begin_transaction()
        producer.send(OUTPUT, b"aborted").get(30)
        producer.abort_transaction()
        producer.begin_transaction()
        for record in records:
            producer.send(OUTPUT, record.value, partition=record.partition)
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()
    done(each.value for each in records)

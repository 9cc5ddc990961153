from confluent_kafka import Consumer, KafkaException, Producer, ShareConsumer
from printing import GROUP, MODE, OUTPUT, SERVERS, TOPIC, VARIANT, done, owns, saw

common = {"bootstrap.servers": SERVERS, "reconnect.backoff.max.ms": 200}
if MODE == "share":
    worker = ShareConsumer(common | {"group.id": GROUP, "max.poll.records": 20})
    worker.subscribe([TOPIC])
    while True:
        if records := [each for each in worker.poll(0.1) if not each.error()]:
            saw(each.value() for each in records)
            errors = {each.partition: error for each, error in worker.commit_sync(5).items()}
            done(each.value() for each in records if errors.get(each.partition(), True) is None)

protocol = {"group.protocol": "consumer"}
if VARIANT != "consumer":
    protocol = {
        "partition.assignment.strategy": VARIANT,
        "session.timeout.ms": 2000,
        "heartbeat.interval.ms": 200,
    }
reading = {"group.id": GROUP, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
consumer = Consumer(common | protocol | reading)
if MODE == "transform":
    producer = Producer(common | {"transactional.id": GROUP})
    producer.init_transactions()
consumer.subscribe([TOPIC])

while True:
    records = [each for each in consumer.consume(20, 0.1) if not each.error()]
    owns(consumer.assignment())
    if not records:
        continue
    if MODE == "member":
        try:
            consumer.commit(asynchronous=False)
        except KafkaException:
            continue
    else:
        producer.begin_transaction()
        producer.produce(OUTPUT, b"aborted")
        producer.flush()
        producer.abort_transaction()
        producer.begin_transaction()
        for record in records:
            producer.produce(OUTPUT, record.value(), partition=record.partition())
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    done(each.value() for each in records)

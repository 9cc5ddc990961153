import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError
from printing import GROUP, MODE, OUTPUT, SERVERS, TOPIC, done, owns


async def main():
    if MODE == "transform":
        producer = AIOKafkaProducer(bootstrap_servers=SERVERS, transactional_id=GROUP)
        await producer.start()
    consumer = AIOKafkaConsumer(
        TOPIC,
        bootstrap_servers=SERVERS,
        group_id=GROUP,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        session_timeout_ms=2000,
        heartbeat_interval_ms=200,
    )
    await consumer.start()

    while True:
        found = await consumer.getmany(timeout_ms=100, max_records=20)
        owns(consumer.assignment())
        records = [record for each in found.values() for record in each]
        offsets = {key: each[-1].offset + 1 for key, each in found.items()}
        if not records:
            continue
        if MODE == "member":
            try:
                await consumer.commit(offsets)
            except KafkaError:
                continue
        else:
            await producer.begin_transaction()
            await producer.send_and_wait(OUTPUT, b"aborted")
            await producer.abort_transaction()
            async with producer.transaction():
                for record in records:
                    await producer.send(OUTPUT, record.value, partition=record.partition)
                await producer.send_offsets_to_transaction(offsets, GROUP)
        done(each.value for each in records)


asyncio.run(main())

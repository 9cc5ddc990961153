const { Kafka, logLevel } = require("kafkajs");

const [mode, servers, groupId, topic] = process.argv.slice(2);
const kafka = new Kafka({ brokers: servers.split(","), logLevel: logLevel.NOTHING });

function fail(error) {
  console.error(error);
  process.exit(1);
}

async function main() {
  const consumer = kafka.consumer({
    groupId, sessionTimeout: 2000, heartbeatInterval: 200, maxWaitTimeInMs: 100,
  });
  const producer = kafka.producer({ transactionalId: groupId, idempotent: true, maxInFlightRequests: 1 });
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) =>
    console.log("owns", ...[...(payload.memberAssignment[topic] ?? [])].sort()));
  consumer.on(consumer.events.CRASH, ({ payload }) => fail(payload.error));

  // One partition a send: see docs/compatibility.md.
  async function begin(values, partition) {
    const transaction = await producer.transaction();
    const messages = values.map((value) => ({ value, partition }));
    await transaction.send({ topic: `${topic}-out`, messages });
    return transaction;
  }

  async function copy(values, partition, offset) {
    await (await begin(["aborted"], partition)).abort();
    const transaction = await begin(values, partition);
    const topics = [{ topic, partitions: [{ partition, offset }] }];
    await transaction.sendOffsets({ consumerGroupId: groupId, topics });
    await transaction.commit();
  }

  if (mode === "transform") await producer.connect();
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachBatch: async ({ batch: { partition, messages } }) => {
      const values = messages.map((each) => String(each.value));
      const offset = String(Number(messages.at(-1).offset) + 1);
      if (mode === "member") await consumer.commitOffsets([{ topic, partition, offset }]);
      else await copy(values, partition, offset).catch(fail);
      values.forEach((value) => console.log("done", value));
    },
  });
}

main().catch(fail);

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Worker {
    static void share(String servers, String group, String topic) {
        var consumer = new KafkaShareConsumer<>(
            Map.of("bootstrap.servers", servers, "group.id", group, "max.poll.records", 20),
            new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        while (true) {
            var records = consumer.poll(Duration.ofMillis(100));
            records.forEach(record -> System.out.println("saw " + record.value()));
            consumer.commitSync(Duration.ofSeconds(5)).forEach((partition, error) -> {
                if (error.isEmpty()) {
                    records.records(partition.topicPartition())
                        .forEach(record -> System.out.println("done " + record.value()));
                }
            });
        }
    }

    public static void main(String[] arguments) throws Exception {
        String mode = arguments[0], servers = arguments[1], group = arguments[2];
        String topic = arguments[3], variant = arguments[4], output = topic + "-out";
        if (mode.equals("share")) {
            share(servers, group, topic);
        }
        Map<String, Object> reading = new HashMap<>(Map.of(
            "bootstrap.servers", servers, "group.id", group, "group.protocol", variant,
            "enable.auto.commit", false, "auto.offset.reset", "earliest", "max.poll.records", 20));
        if (variant.equals("classic")) {
            reading.putAll(Map.of("session.timeout.ms", 2000, "heartbeat.interval.ms", 200));
        }
        KafkaProducer<String, String> producer = null;
        if (mode.equals("transform")) {
            producer = new KafkaProducer<>(
                Map.of("bootstrap.servers", servers, "transactional.id", group),
                new StringSerializer(), new StringSerializer());
            producer.initTransactions();
        }
        var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));

        String owned = "";
        while (true) {
            var records = consumer.poll(Duration.ofMillis(100));
            String line = consumer.assignment().stream().map(each -> " " + each.partition())
                .sorted().reduce("owns", String::concat);
            if (!line.equals(owned)) {
                System.out.println(owned = line);
            }
            if (records.isEmpty()) {
                continue;
            }
            if (producer == null) {
                try {
                    consumer.commitSync();
                } catch (KafkaException error) {
                    continue;
                }
            } else {
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(output, "aborted")).get();
                producer.abortTransaction();
                producer.beginTransaction();
                for (var record : records) {
                    producer.send(new ProducerRecord<>(output, record.partition(), null, record.value()));
                }
                producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                producer.commitTransaction();
            }
            records.forEach(record -> System.out.println("done " + record.value()));
        }
    }
}

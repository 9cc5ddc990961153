import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Arguments: SERVERS CODEC... Writes its input lines to topic java-CODEC, and prints them back. */
public class RoundTrip {
    public static void main(String[] arguments) throws Exception {
        List<String> values = new String(System.in.readAllBytes()).lines().toList();
        for (String codec : List.of(arguments).subList(1, arguments.length)) {
            var partition = new TopicPartition("java-" + codec, 0);
            write(arguments[0], partition, codec, values);
            read(arguments[0], partition, values.size());
        }
    }

    static void write(String servers, TopicPartition partition, String codec, List<String> values)
            throws Exception {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", servers, "enable.idempotence", true, "compression.type", codec);
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(settings, text, text)) {
            var sent = new ArrayList<Future<RecordMetadata>>();
            for (String value : values) {
                sent.add(producer.send(new ProducerRecord<>(partition.topic(), value)));
            }
            for (var each : sent) {
                each.get();
            }
        }
    }

    static void read(String servers, TopicPartition partition, int count) {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers);
        var text = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, text, text)) {
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            while (consumer.position(partition) < count) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(record.value());
                }
            }
        }
    }
}

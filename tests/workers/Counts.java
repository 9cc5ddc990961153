import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/** Counts records by their last digit, through a repartition topic and a changelog, exactly once. */
public class Counts {
    public static void main(String[] arguments) {
        String topic = arguments[3];
        Properties settings = new Properties();
        settings.putAll(Map.of(
            "bootstrap.servers", arguments[1], "application.id", arguments[2], "state.dir", arguments[4],
            "processing.guarantee", "exactly_once_v2", "dsl.store.suppliers.class",
            "org.apache.kafka.streams.state.BuiltInDslStoreSuppliers$InMemoryDslStoreSuppliers",
            "default.key.serde", Serdes.StringSerde.class, "default.value.serde", Serdes.StringSerde.class,
            "statestore.cache.max.bytes", 0, "repartition.purge.interval.ms", 500));
        settings.putAll(Map.of("session.timeout.ms", 2000, "heartbeat.interval.ms", 200));

        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(topic)
            .groupBy((key, value) -> value.substring(value.length() - 1))
            .count()
            .toStream()
            .mapValues((digit, count) -> digit + ":" + count)
            .peek((digit, value) -> System.out.println("done " + value))
            .to(topic + "-out");
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }
}

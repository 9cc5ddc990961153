import java.io.FileInputStream;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Arguments: TOPIC FILE... With each file's settings, prints a record read back, or the error. */
public class SecuredTrip {
    public static void main(String[] arguments) throws Exception {
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            var settings = new Properties();
            settings.load(new FileInputStream(file));
            var out = new StringSerializer();
            var in = new StringDeserializer();
            try (var producer = new KafkaProducer<>(settings, out, out);
                 var consumer = new KafkaConsumer<>(settings, in, in)) {
                producer.send(new ProducerRecord<>(arguments[0], "hello")).get();
                consumer.subscribe(List.of(arguments[0]));
                System.out.println(consumer.poll(Duration.ofMinutes(1)).iterator().next().value());
            } catch (java.util.concurrent.ExecutionException error) {
                System.out.println(error.getCause().getClass().getSimpleName());
            }
        }
    }
}

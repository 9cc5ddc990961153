import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** For each line with a reader's schema, a tab and a writer's, prints Apache Avro's verdict. */
public class AvroVerdicts {
    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] pair = line.split("\t");
            Schema reader = new Schema.Parser().parse(pair[0]);
            Schema writer = new Schema.Parser().parse(pair[1]);
            System.out.println(
                SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType());
        });
    }
}

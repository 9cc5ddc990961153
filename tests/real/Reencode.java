import java.nio.ByteBuffer;
import java.util.HexFormat;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.MessageUtil;

/**
 * For each line KEY,VERSION,REQUEST,RESPONSE, reads both bodies with Kafka's classes and prints
 * them as Kafka writes them. For a line KEY, prints the versions that Kafka serves.
 */
public class Reencode {
    public static void main(String[] arguments) throws Exception {
        for (String line : new String(System.in.readAllBytes()).lines().toList()) {
            String[] fields = line.split(",", -1);
            ApiKeys api = ApiKeys.forId(Integer.parseInt(fields[0]));
            if (fields.length == 1) {
                System.out.println(api.id + "," + api.oldestVersion() + "," + api.latestVersion(false));
                continue;
            }
            short version = Short.parseShort(fields[1]);
            fields[2] = reencode(api.messageType.newRequest(), version, fields[2]);
            fields[3] = reencode(api.messageType.newResponse(), version, fields[3]);
            System.out.println(String.join(",", fields));
        }
    }

    static String reencode(ApiMessage message, short version, String body) {
        message.read(new ByteBufferAccessor(ByteBuffer.wrap(HexFormat.of().parseHex(body))), version);
        ByteBuffer written = MessageUtil.toByteBufferAccessor(message, version).buffer();
        return HexFormat.of().formatHex(MessageUtil.byteBufferToArray(written));
    }
}

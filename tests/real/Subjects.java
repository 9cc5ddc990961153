import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.HexFormat;

/** Prints the subject of each certificate on standard input as Kafka names it, in hex. */
public class Subjects {
    public static void main(String[] arguments) throws Exception {
        for (var each : CertificateFactory.getInstance("X.509").generateCertificates(System.in)) {
            var name = ((X509Certificate) each).getSubjectX500Principal().getName();
            System.out.println(HexFormat.of().formatHex(name.getBytes("UTF-8")));
        }
    }
}

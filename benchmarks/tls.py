"""TLS on every listener, with one throw-away certificate for all nodes."""

import subprocess
from pathlib import Path

from floodmark.cluster.ports import LOOPBACK


def tls_settings(directory: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the nodes' settings, and librdkafka's."""
    key, certificate, both = (directory / name for name in ("key", "certificate", "both"))
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=node"),
            *("-addext", f"subjectAltName=IP:{LOOPBACK}", "-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    both.write_bytes(key.read_bytes() + certificate.read_bytes())
    nodes = {
        "security.inter.broker.protocol": "SSL",
        "listener.security.protocol.map": "CONTROLLER:SSL,SSL:SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(both),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(certificate),
    }
    return nodes, {"security.protocol": "SSL", "ssl.ca.location": str(certificate)}

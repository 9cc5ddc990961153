"""Spells a certificate's subject as Java does, so that Kafka's ACLs carry over."""

import re

from cryptography import x509
from cryptography.x509.oid import NameOID

KEYWORDS = {
    NameOID.COMMON_NAME: "CN",
    NameOID.COUNTRY_NAME: "C",
    NameOID.LOCALITY_NAME: "L",
    NameOID.STATE_OR_PROVINCE_NAME: "ST",
    NameOID.ORGANIZATION_NAME: "O",
    NameOID.ORGANIZATIONAL_UNIT_NAME: "OU",
    NameOID.STREET_ADDRESS: "STREET",
    NameOID.DOMAIN_COMPONENT: "DC",
    NameOID.USER_ID: "UID",
}
"""Those of RFC 2253. Any other attribute, such as an e-mail address, is written in hex."""
ESCAPED = re.compile(r"""\A[ \r]+|[ \r]+\Z|[,=+<>#;"\\]""")


def subject_of(certificate: bytes) -> str:
    subject = x509.load_der_x509_certificate(certificate).subject
    return ",".join("+".join(map(_spell, each)) for each in reversed(subject.rdns))


def _spell(attribute: "x509.NameAttribute[str | bytes]") -> str:
    if attribute.oid not in KEYWORDS or not isinstance(attribute.value, str):
        return f"{attribute.oid.dotted_string}=#{_encoded_value(attribute).hex()}"
    text = ESCAPED.sub(lambda found: "".join(f"\\{each}" for each in found[0]), attribute.value)
    return f"{KEYWORDS[attribute.oid]}=" + text.replace("\0", "\\00")


def _encoded_value(attribute: "x509.NameAttribute[str | bytes]") -> bytes:
    """In DER, a name is a sequence of sets of sequences, each of an object id and a value."""
    encoded = x509.Name([attribute]).public_bytes()
    for _ in range(3):
        length_bytes = encoded[1] & 0x7F if encoded[1] & 0x80 else 0
        encoded = encoded[2 + length_bytes :]
    return encoded[2 + encoded[1] :]

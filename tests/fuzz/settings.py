"""Any settings file gives a node's settings, or an error with no password in it."""

from floodmark.config.node import NodeConfig
from floodmark.config.parsing import parse_node_config
from floodmark.config.properties import format_properties, parse_properties
from floodmark.config.settings import declared
from floodmark.config.tls import TlsConfig
from floodmark.config.topic import BROKER_FORMS
from floodmark.errors import UsageError
from tests.support.generated import mutated
from tests.support.secured import jaas

PASSWORD = "a-long-and-unmistakable-password"
SOUND = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.quorum.voters": "1@localhost:9093",
    "listeners": "SASL_SSL://:9092,CONTROLLER://:9093",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT",
    "security.inter.broker.protocol": "SASL_SSL",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
    "sasl.jaas.config": jaas("SCRAM", "node", PASSWORD),
    "ssl.keystore.location": "node.p12",
    "ssl.keystore.password": PASSWORD,
    "ssl.principal.mapping.rules": "RULE:^CN=(.*?),.*$/$1/L,DEFAULT",
}
NAMES = [*declared(NodeConfig), *declared(TlsConfig), *BROKER_FORMS]
VALUES = [
    "",
    ",",
    "0",
    "-1",
    "1",
    "9" * 19,
    "9" * 5000,
    "true",
    "1e999",
    "nan",
    "a:1",
    "é",
    "PLAIN",
    "A:SSL",
    "RULE:(//",
]


def trial(random):
    values = dict(SOUND)
    if random.randrange(2):
        values[random.choice(NAMES)] = random.choice(VALUES)
    else:
        name = random.choice(list(values))
        values[name] = mutated(values[name].encode(), random).decode(errors="replace")
    try:
        config = parse_node_config(parse_properties(format_properties(values)))
    except UsageError as error:
        assert PASSWORD[:12] not in str(error) and PASSWORD[-12:] not in str(error)
        return "refused"
    assert PASSWORD not in repr((config, config.to_brokers, config.security.serving("CONTROLLER")))
    return "accepted"

"""An operator's requests in scripted scenarios. Each returns the answer for its one item."""

from floodmark.config.describe import ResourceType
from floodmark.controller.elections import PREFERRED
from floodmark.protocol import messages
from floodmark.sim import requests
from tests.support.messages import build


def move(partition, target, through=None):
    request = requests.reassignment(partition.name, {partition.key[1]: target})
    response = partition.sim.ask(messages.ALTER_PARTITION_REASSIGNMENTS, request, through)
    return response.responses[0].partitions[0].error_code


def elect(partition, election_type=PREFERRED, through=None):
    request = requests.election(partition.name, partition.key[1], election_type)
    response = partition.sim.ask(messages.ELECT_LEADERS, request, through)
    return response.replica_election_results[0].partition_result[0].error_code


def delete_records(partition, offset, through=None):
    request = requests.record_deletion(partition.name, partition.key[1], offset)
    response = partition.sim.ask(
        messages.DELETE_RECORDS, request, through or partition.state.leader
    )
    [result] = response.topics[0].partitions
    return result.error_code, result.low_watermark


def configure(sim, topic=None, broker="", **settings):
    """Change a topic, one broker or else the cluster. Settings are spelt with underscores."""
    resource = (ResourceType.TOPIC, topic) if topic else (ResourceType.BROKER, str(broker))
    named = {name.replace("_", "."): value for name, value in settings.items()}
    request = requests.setting_change(*resource, named)
    return sim.ask(messages.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code


def set_quota(sim, key, client_id, rate):
    entry = {
        "entity": [{"entity_type": "client-id", "entity_name": client_id}],
        "ops": [{"key": key, "value": rate}],
    }
    reply = sim.ask(
        messages.ALTER_CLIENT_QUOTAS, build(messages.ALTER_CLIENT_QUOTAS.request, entries=[entry])
    )
    assert not reply.entries[0].error_code
    sim.await_metadata()

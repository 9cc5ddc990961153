"""The requests of quotas. Each sample's client id is named like its topic."""

from floodmark.protocol import messages
from tests.support.messages import build
from tests.support.samples.scene import sample


@sample(messages.ALTER_CLIENT_QUOTAS)
@sample(messages.DESCRIBE_CLIENT_QUOTAS)
def keeps_a_quota_until_it_is_removed(scene):
    def ask(api, **fields):
        request = build(api.request, **fields)
        return scene.ask(request) if api is scene.api else scene.leader.ask(api, request)

    def after(operation):
        entity = [{"entity_type": "client-id", "entity_name": scene.topic}]
        entry = {"entity": entity, "ops": [{"key": "producer_byte_rate", **operation}]}
        assert ask(messages.ALTER_CLIENT_QUOTAS, entries=[entry]).entries[0].error_code == 0
        wanted = [{"entity_type": "client-id", "match": scene.topic}]
        found = ask(messages.DESCRIBE_CLIENT_QUOTAS, components=wanted).entries
        return [(value.key, value.value) for each in found for value in each.values]

    assert after({"value": 1024.0}) == [("producer_byte_rate", 1024.0)]
    assert after({"remove": True}) == []

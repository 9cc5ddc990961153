"""What each sample starts from, and the table of samples."""

from tests.support.wire import batch, encoded

SAMPLES = {}


def sample(api):
    def register(check):
        SAMPLES[api] = check
        return check

    return register


class Scene:
    """A topic of one partition that holds two records, and a connection to its leader."""

    def __init__(self, rig, topic, leader, api, version):
        self.rig, self.topic, self.leader = rig, topic, leader
        self.api, self.version = api, version
        self.topic_id = leader.describe(topic).topic_id
        self.stored = batch(b"first", b"second")
        assert leader.produce(topic, self.stored).error_code == 0
        self.bodies = []
        """Each request and reply, as it travelled."""

    def ask(self, request):
        response = self.leader.ask(self.api, request, self.version)
        self.bodies.append([encoded(self.api, self.version, each) for each in (request, response)])
        return response

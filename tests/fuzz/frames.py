"""Whatever bytes come, in whatever pieces, a connection serves them or closes."""

from base64 import b64encode
from contextlib import closing

from floodmark.config.security import ListenerSecurity
from floodmark.network.limits import Limits
from floodmark.network.request_context import ReadyQueue
from floodmark.network.routes import route
from floodmark.network.sasl.server import Authenticator
from floodmark.network.server import Server
from floodmark.protocol import messages
from floodmark.protocol.credentials import Credential
from tests.fuzz import batches
from tests.support.generated import APIS, generate, mutated
from tests.support.hosts import SimulatedHost, reraise
from tests.support.wire import encoded, framed, request_header

HANDSHAKE, AUTHENTICATE = messages.SASL_HANDSHAKE, messages.SASL_AUTHENTICATE
ORDINARY = [each for each in APIS if each not in (HANDSHAKE, AUTHENTICATE)]
TOKENS = {
    "PLAIN": [b"\0ada\0wrong-and-long"],
    "SCRAM-SHA-256": [
        b"n,,n=ada,r=abc",
        b"c=biws,r=abc" + b"00" * 18 + b",p=" + b64encode(bytes(32)),
    ],
}


class Link:
    congested = False

    def __init__(self):
        self.sent = []

    def peer_host(self):
        return "here"

    def peer_name(self):
        return None

    def send(self, parts):
        self.sent += parts

    def set_reading(self, reading):
        pass

    def close(self):
        pass


class Zeros:
    randbytes = bytes


def frame_of(api, version, request, random):
    payload = request_header(api.key, version, 0, version >= api.flexible_since) + encoded(
        api, version, request
    )
    way = random.randrange(6)
    return (
        framed(mutated(payload, random))
        if way < 2
        else mutated(framed(payload), random)
        if way == 2
        else framed(payload)
    )


def ordinary_frame(random):
    api = random.choice([*ORDINARY, *[messages.PRODUCE] * 9])
    version = random.randint(api.oldest, api.newest)
    request = generate(api.request, version, random)
    for topic in request.topic_data if api is messages.PRODUCE else ():
        for each in topic.partition_data:
            each.records = batches.spoilt(random)
    return frame_of(api, version, request, random)


def login_frames(random):
    mechanism, version = random.choice(list(TOKENS)), random.randrange(2)
    tokens = [mutated(each, random) if random.randrange(2) else each for each in TOKENS[mechanism]]
    yield frame_of(HANDSHAKE, version, HANDSHAKE.request(mechanism=mechanism), random)
    for each in tokens:
        yield (
            frame_of(AUTHENTICATE, 2, AUTHENTICATE.request(auth_bytes=each), random)
            if version
            else framed(each)
        )


def trial(random):
    served, needs_login = [], random.randrange(4) == 0

    async def handle(request, context):
        served.append(context.api)
        encoded(context.api, context.version, request)
        for topic in request.topic_data if context.api is messages.PRODUCE else ():
            for each in topic.partition_data:
                batches.check(each.records or memoryview(b""))
        return context.api.response()

    async def feed():
        passwords = {"PLAIN": {"ada": "right"}, "SCRAM-SHA-256": {}}
        security = ListenerSecurity(None, passwords, None, dict.fromkeys(passwords, 60_000))
        stored = Credential(b"salt", 4096, bytes(32), bytes(32))
        authenticator = (
            Authenticator(security, lambda *_: stored, Zeros, 0, None) if needs_login else None
        )
        server = Server(
            "FUZZ",
            Limits(10**6, 1000, 10**7, 9, 9, {}, 0),
            reraise,
            ReadyQueue(),
            None,
            authenticator,
        )
        server.open([route(api, handle) for api in ORDINARY])
        (connection := server.accept()).connected(Link())
        rest = b"".join(
            [
                *(login_frames(random) if needs_login else ()),
                *(ordinary_frame(random) for _ in "123"),
            ]
        )
        while rest and not connection.closed:
            space = connection.receive_buffer()
            count = min(len(space), len(rest), random.choice([1, 7, 300, 10**6]))
            space[:count], rest = rest[:count], rest[count:]
            connection.received(count)
        server.close()

    with closing(SimulatedHost()) as host:
        host.run(feed())
    assert not needs_login or set(served) <= {messages.API_VERSIONS}
    return "kept out" if needs_login else f"{len(served)} served"

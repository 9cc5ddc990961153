"""Decodes what simulated nodes say to each other, and lets a test stand in for a faulty peer."""

from collections import defaultdict
from dataclasses import dataclass

from floodmark.network.frames import LENGTH
from floodmark.network.headers import REQUEST_HEADER, response_has_tags
from floodmark.protocol.codec import decoder, encoder


@dataclass(eq=False)
class Call:
    source: str
    destination: str
    connection: object
    version: int
    request: object
    sent_at: float
    reply: object = None
    answered_at: float | None = None

    @property
    def asked(self):
        return partitions_in(self.request)

    @property
    def told(self):
        return partitions_in(self.reply) if self.reply else []


def partitions_in(message):
    topics = message.responses if hasattr(message, "responses") else message.topics
    return [each for topic in topics for each in topic.partitions]


class Calls(list):
    """The requests of one kind since this was made, each with its reply once that is sent."""

    def __init__(self, api, wanted, rewrite):
        self._api, self._wanted, self._rewrite = api, wanted, rewrite
        self._unfinished = defaultdict(bytes)
        self._unanswered = {}

    @property
    def answered(self):
        return [call for call in self if call.reply is not None]

    def observe(self, packet):
        client_end = packet.sender if packet.is_request else packet.sender.peer
        if not packet.data or not self._wanted(client_end):
            return
        data, frames = self._unfinished[packet.sender] + packet.data, []
        while len(data) >= LENGTH.size <= (end := LENGTH.size + int.from_bytes(data[:4])):
            if end > len(data):
                break
            frames.append(data[LENGTH.size : end])
            data = data[end:]
        self._unfinished[packet.sender] = data
        if packet.is_request:
            for frame in frames:
                self._note_request(packet, frame)
            return
        frames = [self._note_reply(packet, frame) for frame in frames]
        if self._rewrite:
            packet.data = b"".join(LENGTH.pack(len(frame)) + frame for frame in frames)

    def _note_request(self, packet, frame):
        key, version, correlation_id, client_id_length = REQUEST_HEADER.unpack_from(frame)
        if key == self._api.key:
            body = REQUEST_HEADER.size + client_id_length + (version >= self._api.flexible_since)
            request = decoder(self._api, version, True)(memoryview(frame), body)
            route = (packet.source, packet.destination, packet.sender)
            self.append(Call(*route, version, request, packet.sent_at))
            self._unanswered[packet.sender, correlation_id] = self[-1]

    def _note_reply(self, packet, frame):
        call = self._unanswered.pop((packet.sender.peer, int.from_bytes(frame[:4])), None)
        if call is None:
            return frame
        body = 4 + response_has_tags(self._api, call.version)
        call.reply = decoder(self._api, call.version, False)(memoryview(frame), body)
        call.answered_at = packet.sent_at
        if not self._rewrite:
            return frame
        self._rewrite(call)
        encode = encoder(self._api, call.version, False)
        return b"".join(encode(call.reply, bytearray(frame[:body])))

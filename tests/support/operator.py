"""An operator at a terminal, and clients that keep a cluster busy meanwhile."""

import json
import subprocess
import threading
from contextlib import contextmanager
from itertools import count
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from floodmark.cluster.ports import reserve_ports, try_to_reserve
from tests.support.commands import FLOODMARK


class Operator:
    def __init__(self, servers, *options):
        self.options = ["-b", servers, *map(str, options)]

    def run(self, *arguments, given=b""):
        command = [*FLOODMARK, *map(str, arguments), *self.options]
        given = given.encode() if isinstance(given, str) else given
        return subprocess.run(command, input=given, capture_output=True, timeout=200)

    def __call__(self, *arguments, given=b"", status=0):
        """Return what a command printed, standard error last."""
        done = self.run(*arguments, given=given)
        printed = (done.stdout + done.stderr).decode()
        assert done.returncode == status and "Traceback" not in printed, printed
        return printed

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def replicas(self, topic):
        return [each["replicas"] for each in self.json("topics", "describe", topic)["partitions"]]


@contextmanager
def writing(settings, topic, size=10, pause=0.005):
    """Yield the acknowledged messages and the errors, which grow until the block ends."""
    sent, errors, ending = [], [], threading.Event()
    producer = Producer(settings)

    def report(error, message):
        errors.append(error) if error else sent.append(message)

    def write():
        for number in count():
            value = str(number).ljust(size)
            producer.produce(topic, value, f"key-{number % 50}", on_delivery=report)
            producer.poll(0)
            if ending.wait(pause):
                return

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield sent, errors
    finally:
        ending.set()
        thread.join()
    assert producer.flush(60) == 0


def fetch_page(url, body=None, headers=None):
    """With a body, which is sent as JSON, it is a POST."""
    data = None if body is None else json.dumps(body).encode()
    try:
        reply = build_opener(ProxyHandler({})).open(Request(url, data, headers or {}))
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


def within(console, path):
    """Return the address of one of a console's pages, with its token."""
    root, _, token = console.partition("?")
    return f"{root}{path}{'&' if '?' in path else '?'}{token}"


def ask_console(console, path, body=None):
    status, text = fetch_page(within(console, f"api/{path}"), body)
    assert status == 200, text
    return json.loads(text)


def consecutive_ports(length, held):
    while True:
        [port] = reserve_ports(1, held)
        if all(try_to_reserve(port + each, held) for each in range(1, length)):
            return range(port, port + length)


def scrape(port):
    _, text = fetch_page(f"http://127.0.0.1:{port}/metrics")
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def total(ports, ending, **labels):
    samples = [each for port in ports for each in scrape(port) if each.name.endswith(ending)]
    return sum(each.value for each in samples if labels.items() <= each.labels.items())

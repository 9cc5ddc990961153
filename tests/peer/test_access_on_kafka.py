"""The rights and errors that Floodmark is tested for are Apache Kafka's."""

import pytest

from floodmark.protocol.private import FIRST_PRIVATE_KEY
from tests.support.access_cases import (
    SETTINGS,
    cases,
    logged_in,
    make_the_queue,
    prepare,
    try_rights,
)
from tests.support.single_kafka import single_kafka

pytestmark = pytest.mark.full


def test_kafka_needs_the_same_rights_and_gives_the_same_errors(tmp_path, held):
    protocols = "CONTROLLER:SASL_PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
    kafka = single_kafka(
        tmp_path,
        SETTINGS,
        {"listener.security.protocol.map": protocols},
        lambda address: logged_in(address, "admin"),
    )
    address = held.enter_context(kafka)
    topic_id = prepare(admin := held.enter_context(logged_in(address, "admin")))
    make_the_queue(admin)
    assert (
        try_rights(address, [each for each in cases(topic_id) if each.api.key < FIRST_PRIVATE_KEY])
        == []
    )

import pytest

from floodmark.config.node import NodeConfig
from floodmark.config.security import STANDARD_AUTHORIZER
from floodmark.metadata import records
from floodmark.metadata.authorizer import Authorizer
from floodmark.metadata.image import Changes, Image
from floodmark.protocol.acls import Acl, Operation, Pattern, Permission, Resource
from floodmark.protocol.credentials import Credential


def rule(text):
    permission, user, operation, name, *host = text.split()
    pattern = Pattern.PREFIXED if name.endswith("...") else Pattern.LITERAL
    return Acl(
        Resource.TOPIC,
        name.rstrip("."),
        pattern,
        f"User:{user}",
        "".join(host) or "*",
        Operation[operation.upper()],
        Permission[permission.upper()],
    )


def image_with(*rules, **settings):
    image = Image(
        NodeConfig(authorizer_class_name=STANDARD_AUTHORIZER, super_users="User:root", **settings)
    )
    for record in (
        records.ClusterCreated("id", 1),
        *(records.AclCreated(rule(each)) for each in rules),
    ):
        image.replay(record, Changes())
    return image


def may(authorizer, operation="read", user="ada"):
    return authorizer.allows(
        f"User:{user}", "10.0.0.1", Operation[operation.upper()], Resource.TOPIC, "orders"
    )


@pytest.mark.parametrize(
    ("rules", "operation", "allowed"),
    [
        ([], "read", False),
        (["allow ada read orders 10.0.0.0/8"], "read", True),
        (["allow ada read orders 10.1.0.0/16", "allow ada read orders ::/0"], "read", False),
        (["allow ada read orders", "deny ada read orders 10.0.0.0/30"], "read", False),
        (["allow ada read orders"], "read", True),
        (["allow ada read order", "allow bo read orders", "allow ada write orders"], "read", False),
        (["allow ada read ord..."], "read", True),
        (["allow ada read orders2..."], "read", False),
        (["allow * all *"], "delete", True),
        (["allow ada read orders 10.0.0.1"], "read", True),
        (["allow ada read orders 10.0.0.2"], "read", False),
        (["allow ada all orders", "deny * read o..."], "read", False),
        (["allow ada write orders"], "describe", True),
        (["allow ada describe orders", "deny ada read orders"], "describe", True),
        (["allow ada alter_configs orders"], "describe_configs", True),
        (["allow ada read orders"], "describe_configs", False),
    ],
)
def test_the_rules_are_kafkas(rules, operation, allowed):
    assert may(Authorizer(image_with(*rules)), operation) == allowed


def test_a_super_user_passes_a_denial():
    assert may(Authorizer(image_with("deny * all *")), user="root")


def test_open_by_default_ends_with_the_first_rule_and_needs_the_metadata():
    image = image_with(allow_everyone_if_no_acl_found=True)
    assert may(authorizer := Authorizer(image))
    assert not may(Authorizer(image.empty()))
    image.replay(records.AclCreated(rule("allow bo read orders")), Changes())
    assert not may(authorizer)


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        (["allow ada write a"], True),
        (["allow ada write a...", "deny ada write a"], True),
        (["allow ada write ab...", "deny ada write a..."], False),
        (["allow ada read a", "allow bo write a"], False),
    ],
)
def test_a_right_to_some_topic(rules, allowed):
    authorizer = Authorizer(image_with(*rules))
    assert authorizer.allows_on_some("User:ada", "", Operation.WRITE, Resource.TOPIC) == allowed


def test_rules_and_users_are_in_a_snapshot():
    image = image_with("deny ada read a...")
    image.replay(
        records.CredentialChanged("ada", "SCRAM-SHA-256", Credential(b"s", 4096, b"a", b"b")),
        Changes(),
    )
    restored = image.empty()
    for record in image.copy().as_records():
        restored.replay(records.decode_record(records.encode_record(record)), Changes())
    assert (restored.acls, restored.credentials) == (image.acls, image.credentials)


@pytest.mark.parametrize(
    ("written", "peer"),
    [("0:0:0:0:0:0:0:1", "::1"), ("2001:DB8::0:1", "2001:db8::1"), ("::ffff:10.0.0.1", "10.0.0.1")],
)
def test_a_denial_holds_however_its_address_is_spelled(written, peer):
    authorizer = Authorizer(image_with("allow ada read orders", f"deny ada read orders {written}"))
    decisions = [
        authorizer.allows("User:ada", host, Operation.READ, Resource.TOPIC, "orders")
        for host in (peer, "::2")
    ]
    assert decisions == [False, True]

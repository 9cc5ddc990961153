"""The requests about ACLs and SCRAM users."""

from floodmark.protocol import messages
from floodmark.protocol.acls import ANY, MATCH, Operation, Pattern, Permission, Resource
from tests.support.messages import build
from tests.support.samples.scene import sample


def ask(scene, api, **fields):
    request = build(api.request, **fields)
    return scene.ask(request) if api is scene.api else scene.leader.ask(api, request)


def an_acl_comes_and_goes(scene):
    name = f"acl-{scene.topic}"
    rule = {
        "principal": "User:ada",
        "host": "*",
        "operation": Operation.READ,
        "permission_type": Permission.ALLOW,
    }
    place = {
        "resource_type": Resource.TOPIC,
        "resource_name": name,
        "resource_pattern_type": Pattern.PREFIXED,
    }
    chosen = {
        "resource_type_filter": ANY,
        "resource_name_filter": f"{name}!",
        "pattern_type_filter": MATCH,
    }
    chosen |= {
        "principal_filter": None,
        "host_filter": None,
        "operation": ANY,
        "permission_type": ANY,
    }
    results = ask(
        scene, messages.CREATE_ACLS, creations=[place | rule, place | rule | {"principal": "ada"}]
    ).results
    assert [each.error_code for each in results] == [0, 42]
    [found] = ask(scene, messages.DESCRIBE_ACLS, **chosen).resources
    assert (found.resource_name, [each.principal for each in found.acls]) == (name, ["User:ada"])
    [deleted] = ask(scene, messages.DELETE_ACLS, filters=[chosen]).filter_results
    assert [each.resource_name for each in deleted.matching_acls] == [name]
    assert not ask(scene, messages.DESCRIBE_ACLS, **chosen).resources


def a_user_comes_and_goes(scene):
    user, altering = {"name": scene.topic, "mechanism": 2}, messages.ALTER_USER_SCRAM_CREDENTIALS

    def described():
        [result] = ask(
            scene, messages.DESCRIBE_USER_SCRAM_CREDENTIALS, users=[{"name": scene.topic}]
        ).results
        return result.error_code, [
            (each.mechanism, each.iterations) for each in result.credential_infos
        ]

    for iterations, error in ((1, 93), (5000, 0)):
        wanted = user | {"iterations": iterations, "salt": b"salt", "salted_password": bytes(64)}
        assert ask(scene, altering, upsertions=[wanted]).results[0].error_code == error
    assert described() == (0, [(2, 5000)])
    assert ask(scene, altering, deletions=[user]).results[0].error_code == 0
    assert described() == (91, [])


for api in (messages.CREATE_ACLS, messages.DESCRIBE_ACLS, messages.DELETE_ACLS):
    sample(api)(an_acl_comes_and_goes)
for api in (messages.ALTER_USER_SCRAM_CREDENTIALS, messages.DESCRIBE_USER_SCRAM_CREDENTIALS):
    sample(api)(a_user_comes_and_goes)

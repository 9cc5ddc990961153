"""ACLs and SCRAM users."""

from floodmark.protocol.acls import ANY, MATCH, Operation, Pattern, Permission, Resource
from floodmark.protocol.messages import (
    ALTER_USER_SCRAM_CREDENTIALS,
    CREATE_ACLS,
    DELETE_ACLS,
    DESCRIBE_ACLS,
    DESCRIBE_USER_SCRAM_CREDENTIALS,
)
from tests.support.dialogues.dialogue import script


@script(CREATE_ACLS, DESCRIBE_ACLS, DELETE_ACLS)
def acls(talk):
    name, principal = talk.name("orders"), f"User:{talk.name('ada')}"
    rule = {"resource_type": Resource.TOPIC, "resource_name": name, "principal": principal}
    rule |= {"host": "*", "operation": Operation.READ, "permission_type": Permission.ALLOW}
    prefix = {"resource_name": talk.name("or"), "resource_pattern_type": Pattern.PREFIXED}
    rules = [
        rule,
        rule | prefix,
        rule | {"resource_name": "*"},
        rule | {"operation": Operation.WRITE},
    ]
    talk.ask("create", CREATE_ACLS, creations=rules)
    talk.ask("create again", CREATE_ACLS, creations=[rule])
    for label, change in {
        "no name": {"resource_name": ""},
        "another cluster": {"resource_type": Resource.CLUSTER},
        "a principal without a type": {"principal": "ada"},
        "any operation": {"operation": ANY},
        "a matching pattern": {"resource_pattern_type": MATCH},
    }.items():
        talk.ask(label, CREATE_ACLS, creations=[rule | change])

    every = {"resource_type_filter": ANY, "resource_name_filter": None, "pattern_type_filter": ANY}
    every |= {
        "principal_filter": principal,
        "host_filter": None,
        "operation": ANY,
        "permission_type": ANY,
    }
    talk.until(
        lambda reply: sum(len(each.acls) for each in reply.resources) == 4, DESCRIBE_ACLS, **every
    )
    for label, change in {
        "all": {},
        "by name": {"resource_name_filter": name},
        "that match": {"resource_name_filter": name, "pattern_type_filter": MATCH},
        "prefixed": {"pattern_type_filter": Pattern.PREFIXED},
        "of groups": {"resource_type_filter": Resource.GROUP},
        "denials": {"permission_type": Permission.DENY},
    }.items():
        talk.ask(label, DESCRIBE_ACLS, **every | change)
    talk.ask("delete one", DELETE_ACLS, filters=[every | {"operation": Operation.WRITE}])
    talk.ask("delete none", DELETE_ACLS, filters=[every | {"host_filter": "10.0.0.1"}])
    talk.ask("delete the rest", DELETE_ACLS, filters=[every])


@script(ALTER_USER_SCRAM_CREDENTIALS, DESCRIBE_USER_SCRAM_CREDENTIALS)
def users(talk):
    alter, describe = ALTER_USER_SCRAM_CREDENTIALS, DESCRIBE_USER_SCRAM_CREDENTIALS
    named = {"name": talk.name("ada")}
    user = named | {"mechanism": 1}
    wanted = user | {"iterations": 4096, "salt": b"salt", "salted_password": bytes(32)}
    talk.ask("describe nobody", describe, users=[named])
    talk.ask("delete nobody", alter, deletions=[user])
    for label, change in {
        "few iterations": {"iterations": 4095},
        "many iterations": {"iterations": 16385},
        "no name": {"name": ""},
        "no such mechanism": {"mechanism": 3},
        "set": {},
    }.items():
        talk.ask(label, alter, upsertions=[wanted | change])
    talk.until(lambda reply: not reply.results[0].error_code, describe, users=[named])
    talk.ask("describe", describe, users=[named])
    talk.ask("describe twice", describe, users=[named, named])
    talk.ask("delete", alter, deletions=[user])

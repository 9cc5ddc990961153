"""The requests that read and change settings."""

from floodmark.protocol.messages import alter_configs, describe_configs, list_config_resources
from floodmark.protocol.messages import incremental_alter_configs as incremental
from tests.support.samples.scene import sample
from tools.rig import wait_for

TOPIC = 2
SETTING = "retention.ms"


def describe_request(topic):
    resource = describe_configs.DescribeConfigsResource(
        resource_type=TOPIC, resource_name=topic, configuration_keys=[SETTING]
    )
    return describe_configs.DescribeConfigsRequest(resources=[resource], include_synonyms=True)


@sample(describe_configs.API)
def gives_the_default(scene):
    [result] = scene.ask(describe_request(scene.topic)).results
    assert [(each.name, each.value) for each in result.configs] == [(SETTING, "604800000")]


def changes_a_setting(scene, module):
    def value():
        response = scene.leader.ask(describe_configs.API, describe_request(scene.topic))
        return response.results[0].configs[0].value

    change = module.AlterableConfig(name=SETTING, value="86400000")
    resource = module.AlterConfigsResource(
        resource_type=TOPIC, resource_name=scene.topic, configs=[change]
    )
    assert scene.ask(module.API.request(resources=[resource])).responses[0].error_code == 0
    wait_for(lambda: value() == change.value, "the new value")


@sample(alter_configs.API)
def replaces_the_settings(scene):
    changes_a_setting(scene, alter_configs)


@sample(incremental.API)
def sets_one_setting(scene):
    changes_a_setting(scene, incremental)


@sample(list_config_resources.API)
def lists_topics_where_the_version_can_ask_for_them(scene):
    response = scene.ask(list_config_resources.ListConfigResourcesRequest(resource_types=[TOPIC]))
    names = [each.resource_name for each in response.config_resources]
    assert (response.error_code, scene.topic in names) == (0, scene.version >= 1)

"""`floodmark reassign`, on four brokers."""

import json
import signal

import pytest

from floodmark.admin.snapshot import ongoing_reassignments
from floodmark.protocol.messages import describe_configs
from floodmark.testing import SHORT_TIMEOUTS, Record, compare
from tests.support.commands import finish, started, wait_until
from tests.support.operator import Operator, writing
from tools.rig import Rig, wait_for


@pytest.fixture
def rig():
    with Rig(4, settings=SHORT_TIMEOUTS) as running:
        running.create_topic("orders", 4)
        yield running


@pytest.fixture
def operator(rig):
    operator = Operator(rig.bootstrap_servers)
    lines = "".join(f"{number}:{number:01000}\n" for number in range(8000))
    operator("produce", "orders", "--key-separator", ":", given=lines)
    return operator


def throttles(rig, operator):
    found = list(operator.json("topics", "describe", "orders")["settings"])
    for broker_id, address in rig.addresses.items():
        resource = describe_configs.DescribeConfigsResource(
            resource_type=4, resource_name=str(broker_id), configuration_keys=None
        )
        request = describe_configs.DescribeConfigsRequest(resources=[resource])
        reply = rig.admin.run(
            rig.admin.connections.request_at(address, describe_configs.API, request, 30)
        )
        found += [each.name for each in reply.results[0].configs if each.config_source == 2]
    return found


def test_a_broker_is_drained_under_load_and_no_write_fails(rig, operator):
    defaults = {"bootstrap.servers": rig.bootstrap_servers, "enable.idempotence": True}
    with writing(defaults, "orders") as (sent, errors):
        wait_for(lambda: sent, "the load")
        printed = operator("reassign", "drain", 4, "--throttle", "2MB", "--at-once", 2)
        so_far = len(sent)
        wait_for(lambda: len(sent) > so_far + 50, "more writes")
    assert "Moved 3 partitions" in printed and not errors
    assert list(map(sorted, operator.replicas("orders"))) == [[1, 2, 3]] * 4
    assert throttles(rig, operator) == []
    read = map(json.loads, operator("consume", "orders", "--json").splitlines())
    earlier = [f"{number:01000}" for number in range(8000)]
    assert compare(
        [*earlier, *sent],
        [Record(each["value"], each["partition"], each["offset"]) for each in read],
    )

    assert "is running" in operator("reassign", "retire", 4, status=1)
    rig.stop(4)
    operator("reassign", "retire", 4)
    assert "Healthy: 3 brokers" in operator("status")
    rig.start(4)
    assert "Moved 3 partitions" in operator("reassign", "balance", "--throttle", "none")
    assert [each["replicas"] for each in operator.json("status")["brokers"]] == [3] * 4


@pytest.mark.full
def test_an_interrupted_plan_can_be_cancelled_or_resumed(rig, operator, tmp_path):
    before = operator.replicas("orders")
    plan = operator.json("reassign", "drain", 1, "--dry-run")
    (path := tmp_path / "plan.json").write_text(json.dumps(plan))

    def interrupt():
        slowly = ("--throttle", "1kB", "--at-once", 1, "-b", rig.bootstrap_servers)
        with started("reassign", "apply", path, *slowly) as process:
            wait_until(lambda: rig.admin.run(ongoing_reassignments(rig.admin.connections)), process)
            process.send_signal(signal.SIGINT)
            status, _, errors = finish(process)
        assert status == 1 and "floodmark reassign resume" in errors

    interrupt()
    assert len(throttles(rig, operator)) == 10
    assert "is unfinished" in operator("reassign", "balance", status=1)
    assert "Cancelled 1 move" in operator("reassign", "cancel")
    assert list(map(sorted, operator.replicas("orders"))) == list(map(sorted, before))
    assert throttles(rig, operator) == []

    interrupt()
    assert "Moved 3 partitions" in operator("reassign", "resume")
    after = operator.replicas("orders")
    assert all(after[each["partition"]] == each["replicas"] for each in plan["partitions"])
    assert throttles(rig, operator) == []
    assert "No reassignment is unfinished" in operator("reassign", "resume")

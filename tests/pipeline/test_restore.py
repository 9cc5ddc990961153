"""A job stops when the log that it has read is no longer the topic's."""

import shutil
from contextlib import contextmanager

import pytest

from floodmark import Cluster, FloodmarkError, pipeline
from floodmark.pipeline.jobs.export import ExportJob
from floodmark.pipeline.sources.topic import fingerprints
from floodmark.pipeline.topic import Topic
from tests.support.operator import Operator
from tests.support.pipeline import column, delete_before, produce, run_job
from tools.rig import wait_for


@pytest.mark.full
def test_a_restore_stops_an_export_and_a_stream_to_another_cluster(spark, servers, name, tmp_path):
    @contextmanager
    def source_with(*numbers):
        with Cluster(brokers=1, data_dir=tmp_path / "data") as source:
            produce(source.bootstrap_servers, "orders", [{"n": number} for number in numbers])
            yield source.bootstrap_servers

    def export(source):
        topic, state = Topic.existing(source, "orders"), str(tmp_path / "export")
        run_job(ExportJob(topic, str(tmp_path / "out"), checkpoint=state), spark)

    def copy(source):
        orders = pipeline.read_stream(spark, "orders", bootstrap_servers=source)
        state = tmp_path / "copy"
        pipeline.write_stream(orders, name, checkpoint=state, available_now=True).awaitTermination()

    with source_with(1, 2):
        pass
    shutil.copytree(tmp_path / "data", tmp_path / "backup")
    with source_with(3, 4) as source:
        export(source)
        copy(source)
    shutil.rmtree(tmp_path / "data")
    (tmp_path / "backup").rename(tmp_path / "data")
    with source_with(5, 6, 7) as source:
        for job in (export, copy):
            with pytest.raises(FloodmarkError, match=r"orders-0 has changed .* offset 4: .*backup"):
                job(source)
    assert column(servers, name, "n") == [1, 2, 3, 4]


def test_compaction_and_deletion_are_no_change_and_hide_none(servers, name):
    operator = Operator(servers)
    settings = (
        "cleanup.policy=compact,delete",
        "segment.bytes=1024",
        "min.cleanable.dirty.ratio=0",
    )
    operator("topics", "create", name, *(each for one in settings for each in ("--set", one)))

    def write(*keys):
        for key in keys:
            operator("produce", name, "--key-separator", ":", given=f"{key}:{key * 600}\n")

    topic = Topic.existing(servers, name)
    write("a")
    [first] = fingerprints.take(topic, [1], ())
    write("b", "c")
    [third] = fingerprints.take(topic, [3], ())
    write("c", "d", "e")
    wait_for(lambda: len(operator("consume", name).splitlines()) == 5, "compaction")
    fingerprints.verify(topic, [third])
    # As if the job had read three records of another log, all as old as the first.
    with pytest.raises(FloodmarkError, match="has changed"):
        fingerprints.verify(topic, [third._replace(max_timestamp=first.max_timestamp)])
    delete_before(servers, name, 3)
    fingerprints.verify(topic, [third])

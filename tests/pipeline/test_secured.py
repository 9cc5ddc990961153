"""The pipeline over SASL_SSL, as a user with only the rights that the manual lists."""

import pytest

from floodmark import FloodmarkError, pipeline
from floodmark.errors import UsageError
from floodmark.pipeline.jobs.audit.job import AuditJob
from floodmark.pipeline.sources.topic import connector
from floodmark.pipeline.topic import Topic
from floodmark.testing import SHORT_TIMEOUTS
from tests.support.operator import Operator
from tests.support.secured import SECRET, Authority, sasl_ssl_client, sasl_ssl_nodes, written
from tools.rig import Rig


def test_a_job_runs_and_no_secret_is_in_its_plans(spark, tmp_path, held, monkeypatch):
    authority = Authority(tmp_path)
    rig = held.enter_context(Rig(settings=SHORT_TIMEOUTS | sasl_ssl_nodes(authority)))
    admin = Operator(
        rig.bootstrap_servers,
        "--command-config",
        written(tmp_path / "admin", sasl_ssl_client(authority, "admin")),
    )
    admin("users", "set", "job", given=SECRET)
    topics = ("--topic", "shop-", "--topic", "_floodmark_")
    admin(
        "acls", "add", "job", "read", "write", "create", "describe-configs", *topics, "--prefixed"
    )
    admin(
        "acls",
        "add",
        "job",
        "read",
        "write",
        "delete",
        "--group",
        "floodmark-",
        "--transactional-id",
        "floodmark-",
        "--prefixed",
    )
    monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", rig.bootstrap_servers)
    monkeypatch.setenv(
        "FLOODMARK_COMMAND_CONFIG",
        str(written(tmp_path / "my job.properties", sasl_ssl_client(authority, "job"))),
    )

    assert pipeline.write(spark.range(100), "shop-orders", partitions=2) == 100
    stream = pipeline.read_stream(spark, "shop-orders")
    pipeline.write_stream(
        stream, "shop-copy", checkpoint=tmp_path / "checkpoint", available_now=True
    ).awaitTermination()
    copy = pipeline.read(spark, "shop-copy")
    assert sorted(row.id for row in copy.collect()) == list(range(100))
    assert AuditJob.plan(rig.bootstrap_servers, ["shop-copy"]).run(spark) == []
    with pytest.raises(FloodmarkError, match="no right to describe topic payroll"):
        pipeline.write(spark.range(1), "payroll")

    admin("acls", "add", "job", "read", "--topic", "_floodmark_schemas", "--deny")
    with pytest.raises(FloodmarkError, match="no right to read topic _floodmark_schemas"):
        pipeline.read(spark, "shop-copy")

    plans = "".join(each._jdf.queryExecution().toString() for each in (stream, copy))
    kept = b"".join(
        each.read_bytes() for each in (tmp_path / "checkpoint").rglob("*") if each.is_file()
    )
    assert (
        "sasl.jaas.config" in plans and SECRET[:6] not in plans and SECRET[:6].encode() not in kept
    )


@pytest.mark.parametrize(
    ("name", "encoding", "cause"),
    [("a:b.properties", "utf-8", "without ':'"), ("a.properties", "utf-8-sig", "byte order mark")],
)
def test_a_file_that_java_would_misread_is_refused(
    spark, tmp_path, monkeypatch, name, encoding, cause
):
    (tmp_path / name).write_text("security.protocol=PLAINTEXT\n", encoding)
    monkeypatch.setenv("FLOODMARK_COMMAND_CONFIG", str(tmp_path / name))
    with pytest.raises(UsageError, match=cause):
        connector.read_stream(spark, Topic("127.0.0.1:1", "orders", "id"))

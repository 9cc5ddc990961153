"""S3 servers on loopback, and the variables that keep every client away from Amazon's."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress

import boto3
import pyarrow.parquet
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from floodmark.cluster.ports import reserve_ports
from tools.rig import wait_for

KEY, SECRET = "test-key", "test-secret-8c1f"


def point_at(patch, port):
    for name in [each for each in os.environ if each.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        patch.setenv(f"AWS_{name}", value)


def client():
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    return boto3.Session(KEY, SECRET).client(
        "s3", "us-east-1", endpoint_url=endpoint, config=config
    )


def new_bucket():
    client().create_bucket(Bucket=(name := f"test-{uuid.uuid4().hex}"))
    return f"s3://{name}"


def put(address, content):
    bucket, _, key = address.removeprefix("s3://").partition("/")
    client().put_object(Bucket=bucket, Key=key, Body=content)


def contents(address):
    """Return the bytes of each object under a prefix, by its key."""
    (bucket, _, prefix), s3 = address.removeprefix("s3://").partition("/"), client()
    listed = s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", ())
    return {
        each["Key"]: s3.get_object(Bucket=bucket, Key=each["Key"])["Body"].read() for each in listed
    }


def parquet_column(address, name):
    found = (content for key, content in contents(address).items() if key.endswith(".parquet"))
    tables = (pyarrow.parquet.read_table(pyarrow.BufferReader(each)) for each in found)
    return sorted(value for each in tables for value in each[name].to_pylist())


def moto(port):
    return _serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)])


@contextmanager
def seaweedfs(port, folder):
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not installed")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {
        "name": "test",
        "credentials": credentials,
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    with ExitStack() as held:
        ports = dict(zip([*names, "s3.port.grpc"], reserve_ports(7, held), strict=True))
        flags = ports | {"s3.port": port, "s3.config": folder / "s3.json", "dir": folder}
        flags |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.volumeSizeLimitMB": 16}
        flags |= {"volume.max": 1000, "master.telemetry": "false", "s3.port.iceberg": 0}
        with _serving([weed, "server", "-s3", *(f"-{name}={flags[name]}" for name in flags)]):
            yield


@contextmanager
def _serving(command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:

        def is_ready():
            assert server.poll() is None
            with suppress(BotoCoreError, ClientError):
                put(f"{new_bucket()}/probe", b"x")
                return True
            return False

        try:
            wait_for(is_ready, "the S3 server")
            yield
        finally:
            server.kill()

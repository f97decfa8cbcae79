"""SeaweedFS on loopback, as a real S3 server."""

import json
import os
from contextlib import ExitStack, contextmanager

import boto3
import botocore.config
import botocore.exceptions

from mtpfarm import processes
from mtpfarm.verify.under_test.ports import reserved_port
from tests.support.command import wait_for

BUCKET, PUBLIC_BUCKET = "bucket", "public"
READER = "dummy-reader"
_SERVICES = ("master", "volume", "filer", "s3")


@contextmanager
def seaweed(weed, folder):
    with ExitStack() as stack:
        yield from _serve(weed, folder, [stack.enter_context(reserved_port()) for _ in range(8)])


def _serve(weed, folder, ports):
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    rights = {os.environ["AWS_ACCESS_KEY_ID"]: ["Admin", "Read", "List", "Write"]}
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": secret}], "actions": may}
        for name, may in (rights | {READER: ["Read", "List"]}).items()
    ]
    identities.append({"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}"]})
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    argv = [weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    argv += [f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    argv += ["-master.volumeSizeLimitMB=1024", "-volume.max=40", "-volume.preStopSeconds=0"]
    for service, port, grpc in zip(_SERVICES, ports[:4], ports[4:], strict=True):
        argv += [f"-{service}.port={port}", f"-{service}.port.grpc={grpc}"]
    endpoint = f"http://127.0.0.1:{ports[3]}"
    once = botocore.config.Config(retries={"total_max_attempts": 1})
    client = boto3.client("s3", endpoint_url=endpoint, config=once)

    def takes_a_file():
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return None

    with (
        (folder / "log").open("wb") as log,
        processes.running(argv, output=log, cwd=folder) as server,
    ):
        try:
            wait_for(takes_a_file)
            yield endpoint
        finally:
            server.kill()

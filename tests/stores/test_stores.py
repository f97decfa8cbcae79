"""What every store promises, and what is particular to S3."""

import os
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from botocore.awsrequest import AWSResponse

from mtpfarm.errors import StoreError, UsageError
from mtpfarm.stores.address import open_source, open_store
from mtpfarm.stores.base import MissingError
from tests.support.s3 import BUCKET, PUBLIC_BUCKET


def test_a_swap_needs_the_current_version(address):
    store = open_store(address)
    assert (store.read("doc"), store.swap("doc", b"one", None)) == (None, True)
    first = store.read("doc").version
    assert not store.swap("doc", b"lost", None)
    assert store.swap("doc", b"two", first)
    assert not store.swap("doc", b"lost", first)
    assert store.read("doc").content == b"two"


def test_the_first_claim_stands_and_folders_are_apart(address):
    store = open_store(address)
    claims = [
        store.claim(folder, "claim", content)
        for folder, content in (("a", b"1"), ("a", b"2"), ("ab", b"3"))
    ]
    assert claims == [b"1", b"1", b"3"]
    assert (store.discard("a"), store.discard("a"), store.names("ab")) == (True, False, {"claim"})
    with pytest.raises(MissingError):
        list(store.stream("ab", "absent"))


@pytest.mark.parametrize(
    "wrong", ["s3:/bucket", "github:owner", "gs://bucket", "https://[x", "http://example.invalid/"]
)
def test_a_mistyped_address_is_never_taken_for_a_folder(wrong):
    with pytest.raises(UsageError):
        open_source(wrong)


class Empty:
    def stream(self):
        return [b""]


def answer_first(store, operation, *statuses):
    """Make the server seem to give these statuses before it works."""

    left = list(statuses)

    def respond(request, **_):
        return AWSResponse(request.url, left.pop(0), {}, Empty()) if left else None

    store._client.meta.events.register(f"before-send.s3.{operation}", respond)
    return left


@pytest.mark.real
def test_s3_retries_throttling_and_takes_a_large_file_in_parts(bucket, tmp_path):
    store, path = open_store(bucket), tmp_path / "large"
    path.write_bytes(os.urandom(2**20) * 40)
    left = answer_first(store, "UploadPart", 503, 500)
    store.upload("folder", path)
    assert (b"".join(store.stream("folder", "large")) == path.read_bytes(), left) == (True, [])


@pytest.mark.real
def test_s3_409_is_a_lost_race_and_501_a_server_without_conditions(bucket):
    store = open_store(bucket)
    answer_first(store, "PutObject", 409, 501)
    assert [store.swap("doc", b"one", None) for _ in range(2)] == [False, True]
    answer_first(store, "PutObject", 501)
    assert (store.swap("doc", b"two", None), store.read("doc").content) == (False, b"one")


@pytest.mark.real
def test_s3_listings_go_past_their_first_page(bucket):
    store, names = open_store(bucket), {f"{number}" for number in range(7)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: store.claim("folder", name, b"x"), names))
    event = "provide-client-params.s3.ListObjectsV2"
    store._client.meta.events.register(event, lambda params, **_: params.update(MaxKeys=3))
    assert store.names("folder") == names


@pytest.mark.real
def test_discarding_aborts_an_unfinished_upload(bucket):
    client, key = boto3.client("s3"), f"{bucket.split('/', 3)[3]}/folder/large"
    client.create_multipart_upload(Bucket=BUCKET, Key=key)
    assert client.list_multipart_uploads(Bucket=BUCKET, Prefix=key).get("Uploads")
    open_store(bucket).discard("folder")
    assert not client.list_multipart_uploads(Bucket=BUCKET, Prefix=key).get("Uploads")


@pytest.mark.real
def test_a_wrong_secret_is_named_and_not_shown(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(StoreError, match="SignatureDoesNotMatch") as raised:
        open_store(bucket).read("index.json")
    assert "not-the-secret" not in str(raised.value)


@pytest.mark.real
def test_a_server_that_refuses_a_quoted_if_match(bucket):
    store = open_store(bucket)

    def as_ceph_does(request, **_):
        is_quoted = b'"' in request.headers.get("If-Match", b"")
        return AWSResponse(request.url, 412, {}, Empty()) if is_quoted else None

    store._client.meta.events.register("before-send.s3.PutObject", as_ceph_does)
    store.swap("doc", b"one", None)
    first = store.read("doc").version
    assert (store.swap("doc", b"two", first), store.swap("doc", b"lost", first)) == (True, False)
    assert store.read("doc").content == b"two"


@pytest.mark.real
@pytest.mark.usefixtures("bucket")
def test_a_public_bucket_needs_no_credentials(maintainer, monkeypatch, tmp_path):
    boto3.client("s3").create_bucket(Bucket=PUBLIC_BUCKET)
    maintainer.add_required()
    maintainer.publish(f"s3://{PUBLIC_BUCKET}/llama")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert maintainer.install(f"s3://{PUBLIC_BUCKET}/llama", tmp_path / "prefix").exists()

"""A folder and a bucket that a pipeline writes to, as a reader sees them. Import the fixtures to use them."""

import io
import json
import os

import polars as pl
import pytest

from etl_assets_tests.remote.inboxes import Bucket, moto_server

__all__ = ["folder", "outbox", "s3", "s3_endpoint"]


class Outbox:
    def entry(self, path, more=""):
        """An entry of `load`, in YAML's flow style."""
        return f"{{destination: '{self.url}/{path}', {self.keys}{more}}}"

    def rows(self):
        """Of each CSV file."""
        return {name: pl.read_csv(io.BytesIO(self.read(name))).rows() for name in self.names()}


class OutFolder(Outbox):
    url, keys = "out", ""

    def __init__(self, project_folder):
        self.folder = project_folder / "out"

    def names(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("[!.]*") if path.is_file())

    def read(self, name):
        return (self.folder / name).read_bytes()

    def copy(self, name, to):
        """With its receipt."""
        (self.folder / to).parent.mkdir(parents=True, exist_ok=True)
        os.link(self.folder / name, self.folder / to)

    def delete(self, name):
        (self.folder / name).unlink()

    def strays(self):
        return list(self.folder.rglob(".*"))


class OutBucket(Outbox):
    def __init__(self, endpoint):
        bucket = Bucket(endpoint)
        self.client, self.name, self.options = bucket.client, bucket.name, bucket.options
        self.url, self.keys = f"s3://{self.name}", f"options: {json.dumps(self.options)}, "

    def names(self):
        return [entry["Key"] for entry in self.client.list_objects_v2(Bucket=self.name).get("Contents", ())]

    def read(self, name):
        return self.client.get_object(Bucket=self.name, Key=name)["Body"].read()

    def copy(self, name, to):
        self.client.copy_object(Bucket=self.name, Key=to, CopySource={"Bucket": self.name, "Key": name})

    def delete(self, name):
        self.client.delete_object(Bucket=self.name, Key=name)

    def strays(self):
        return [upload["Key"] for upload in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", ())]


@pytest.fixture(scope="module")
def s3_endpoint():
    with moto_server() as endpoint:
        yield endpoint


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """The environment has made-up credentials, and leads nowhere but to the local server."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    made_up = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
    for name, value in (made_up | {"ENDPOINT_URL": s3_endpoint}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return OutBucket(s3_endpoint)


@pytest.fixture
def folder(tmp_path):
    return OutFolder(tmp_path)


@pytest.fixture(params=["folder", "s3"])
def outbox(request):
    return request.getfixturevalue(request.param)

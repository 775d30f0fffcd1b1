"""Real S3 and SFTP servers on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest


class Bucket:
    def __init__(self, endpoint):
        import boto3

        self.options = {"endpoint_url": endpoint, "key": "dummy-key", "secret": "dummy-secret", "region": "us-east-1"}
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy"
        )
        self.name = uuid.uuid4().hex
        self.client.create_bucket(Bucket=self.name)
        self.url = f"s3://{self.name}/inbox"

    def put(self, name, text, **more):
        self.client.put_object(Bucket=self.name, Key=f"inbox/{name}", Body=text.encode(), **more)


class SftpFolder:
    def __init__(self, server, folder):
        self.port, self.keys = server
        self.folder = folder
        folder.mkdir()
        self.options = {"key_filename": str(self.keys / "user"), "known_hosts": str(self.keys / "known_hosts")}
        self.url = f"sftp://{getpass.getuser()}@127.0.0.1:{self.port}{folder}"

    def put(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)


@contextmanager
def moto_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


@contextmanager
def sshd(keys):
    if not (program := shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("needs OpenSSH's sshd")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    for name in ("host", "user", "other"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name], check=True)
    for kind in ("ecdsa", "rsa"):
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", keys / f"host-{kind}"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (keys / "known_hosts").write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    (keys / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\nPidFile none\n"
        f"HostKey {keys}/host-ecdsa\nHostKey {keys}/host-rsa\n"
        "StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"Subsystem sftp internal-sftp -d {keys}\n"
    )
    log = keys / "log"
    log.touch()
    with subprocess.Popen([program, "-D", "-f", keys / "config", "-E", log]) as server:
        try:
            while "listening" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.02)
            yield port, keys
        finally:
            server.terminate()

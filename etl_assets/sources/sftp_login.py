"""Connects to an SFTP server, checks its host key, and logs in."""

import logging
import threading
import weakref
from pathlib import Path
from typing import Any

from etl_assets.core.model import Model, Seconds, Secret
from etl_assets.sources.known_hosts import KnownHosts

# Without a handler, Python would print paramiko's tracebacks beside our own message.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SftpOptions(Model):
    """Says how to log in to an SFTP server.

    Without a key or a password, the SSH agent and the keys in `~/.ssh` are tried.
    """

    username: str | None = None
    """The user to log in as, if the URL names none."""
    password: Secret | None = None
    """The user's password. Take it from the environment."""
    key_filename: Path | None = None
    """The file with the private key to log in with."""
    passphrase: Secret | None = None
    """The passphrase of that key, if it has one."""
    known_hosts: Path = Path("~/.ssh/known_hosts")
    """The file with the host keys to trust. A host whose key is absent, differs or is `@revoked` is refused. Patterns
    and hashed names work as in OpenSSH, but `@cert-authority` lines are not used."""
    timeout: Seconds = 15
    """The seconds to wait for the server to connect or to answer."""


class Login:
    """Opens connections to one server, which last as long as it does. Paths in `options` start from `root`."""

    def __init__(self, host: str, port: int, options: SftpOptions, root: Path) -> None:
        self._host, self._port, self.options, self._root = host, port, options, root

    def open(self) -> Any:
        """A new paramiko SFTPClient, on which every wait has the timeout."""
        client, timeout = self._connected(), self.options.timeout
        # paramiko waits without end for the subsystem to start and to greet. Closing the connection ends that wait.
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            client.close()

        timer = threading.Timer(timeout, expire)
        timer.start()
        try:
            files = client.open_sftp()
        finally:
            timer.cancel()
            if expired.is_set():
                raise TimeoutError
        files.get_channel().settimeout(timeout)
        return files

    def _connected(self) -> Any:
        import paramiko

        options, client = self.options, paramiko.SSHClient()
        weakref.finalize(self, client.close)
        known = KnownHosts(self._root / options.known_hosts.expanduser(), self._host, self._port)

        class Checked(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
            """The client is given no keys, so it asks this about each one."""

            def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
                if refusal := known.refusal(key.get_base64()):
                    raise paramiko.SSHException(refusal)

        def transport(*arguments: Any, **keywords: Any) -> Any:
            """A server has keys of several types, and shows the first that the client asks for."""
            made = paramiko.Transport(*arguments, **keywords)
            security = made.get_security_options()
            security.key_types = sorted(security.key_types, key=known.has_type, reverse=True)
            return made

        client.set_missing_host_key_policy(Checked)
        by_default = not (options.password or options.key_filename)
        client.connect(
            self._host,
            self._port,
            **options.model_dump(include={"username", "password", "passphrase"}),
            key_filename=options.key_filename and str(self._root / options.key_filename.expanduser()),
            allow_agent=by_default,
            look_for_keys=by_default,
            transport_factory=transport,
            **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), options.timeout),
        )
        return client

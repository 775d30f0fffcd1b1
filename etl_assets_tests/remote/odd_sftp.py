"""An SFTP server on loopback with the habits of managed file transfer products, which OpenSSH does not have."""

import os
import socket
import threading
from contextlib import suppress

import paramiko


class OddServer(paramiko.ServerInterface):
    """A test sets the habits."""

    removes_collected = False
    on_open = None
    left_out = ()
    """Attributes that it does not tell, such as st_mtime."""
    clock_error = 0
    tick = 1
    silent_at = None

    def __init__(self, keys, folder):
        self.folder, self.closing, self.transports = folder, threading.Event(), []
        folder.mkdir()
        self.key = paramiko.Ed25519Key(filename=str(keys / "host"))
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        known = folder.with_name("known_hosts")
        known.write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
        self.url, self.options = f"sftp://u@127.0.0.1:{port}{folder}", {"password": "any", "known_hosts": str(known)}
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        for transport in self.transports:
            transport.close()

    def _serve(self):
        with suppress(OSError):
            while True:
                self.transports.append(transport := paramiko.Transport(self.listener.accept()[0]))
                transport.add_server_key(self.key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _Files)
                transport.start_server(threading.Event(), self)

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        if self.silent_at == "channel":
            self.closing.wait()
        return paramiko.OPEN_SUCCEEDED

    def check_channel_subsystem_request(self, channel, name):
        if self.silent_at == "subsystem":
            self.closing.wait()
        return self.silent_at == "greeting" or super().check_channel_subsystem_request(channel, name)


class _Files(paramiko.SFTPServerInterface):
    def __init__(self, server):
        self.server = server

    def list_folder(self, path):
        return [self.stat(entry.path) for entry in os.scandir(path)]

    def stat(self, path):
        try:
            found = paramiko.SFTPAttributes.from_stat(os.stat(path), path.rpartition("/")[2])  # noqa: PTH116
        except OSError as error:
            return paramiko.SFTPServer.convert_errno(error.errno)
        found.st_mtime = (found.st_mtime + self.server.clock_error) // self.server.tick * self.server.tick
        for name in self.server.left_out:
            setattr(found, name, None)
        return found

    def open(self, path, flags, attr):
        handle = paramiko.SFTPHandle()
        handle.readfile = (file := self.server.folder / path).open("rb")
        if self.server.on_open:
            self.server.on_open()
        if self.server.removes_collected:
            file.unlink()
        return handle

"""An invented profile service for customers.yaml, on loopback.

python pipelines/profile_server.py               serves until Ctrl-C
python pipelines/profile_server.py -- COMMAND    serves while COMMAND runs, and exits with its status
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REGIONS = ("north", "east", "south", "west")
TIERS = ("bronze", "silver", "gold")


class Profiles(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        folder, _, customer = self.path.rpartition("/")
        if folder != "/profiles":
            self.send_error(404)
            return
        number = zlib.crc32(customer.encode())
        body = json.dumps({"region": REGIONS[number % len(REGIONS)], "tier": TIERS[number % len(TIERS)]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8765, help="0 takes any free one; COMMAND finds it in PROFILE_URL")
    parser.add_argument("command", nargs="*")
    arguments = parser.parse_args()
    try:
        server = ThreadingHTTPServer(("127.0.0.1", arguments.port), Profiles)
    except OSError as error:
        sys.exit(f"Cannot serve on port {arguments.port}: {error.strerror}. Choose another with --port.")
    url = f"http://127.0.0.1:{server.server_port}"
    with server, contextlib.suppress(KeyboardInterrupt):
        if not arguments.command:
            print(f"Serving {url}/profiles/ID", flush=True)
            server.serve_forever()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            return subprocess.call(arguments.command, env=os.environ | {"PROFILE_URL": url})
        except OSError as error:
            sys.exit(f"Cannot run {arguments.command[0]}: {error.strerror}.")
        finally:
            server.shutdown()
    return 130


if __name__ == "__main__":
    sys.exit(main())

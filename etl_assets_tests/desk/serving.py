"""The real desk, on a port of its own."""

import html
import re
import socket
import threading
from contextlib import contextmanager

import httpx

from etl_assets.desk.server import server_for
from etl_assets.desk.site import Site

GOOD, BAD = "id,v\n1,a\n2,b\n", "id,v\n1,a\n2,b\n3,c\nfour,d\n"
WHO = {"name": "Ann", "reason": "the sender confirmed it"}
WAITING_STEP = """
import pathlib, time

def wait(frame):
    here = pathlib.Path(__file__).parent
    while len(frame) and (here / "stop").exists():
        time.sleep(0.02)
    return frame
"""


@contextmanager
def serving(folder, **options):
    """Gives a client that posts as the desk's own pages do."""
    listener = socket.create_server(("127.0.0.1", 0))
    server = server_for(site := Site(folder, listener.getsockname()[1], **options))
    (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
    url = f"http://127.0.0.1:{site.port}"
    try:
        with httpx.Client(base_url=url, headers={"Origin": url}, timeout=60, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())

"""The http step beside one shared httpx.AsyncClient: python benchmarks/http_step.py

Both ask a server on loopback, in a process of its own, that answers after 20 ms. The best of three runs counts.
"""

import argparse
import asyncio
import multiprocessing
import time

import httpx

from etl_assets.ops import enrich

DELAY = 0.02
BODY = b'{"region": "north", "tier": "gold"}'
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
REQUESTS = {4: 600, 64: 3000}


class Profiles(asyncio.Protocol):
    """As little server as can be, so that the clients are what is measured."""

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        if self.received.endswith(b"\r\n\r\n"):
            self.received = b""
            asyncio.get_running_loop().call_later(DELAY, self.transport.write, ANSWER)


def serve(ports):
    async def forever():
        server = await asyncio.get_running_loop().create_server(Profiles, "127.0.0.1", 0)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(forever())


def ours(url, count, concurrency):
    step = {"http": {"url": f"{url}/{{id}}", "fields": ["region", "tier"], "concurrency": concurrency}}
    return [row["tier"] for row in enrich([{"id": number} for number in range(count)], [step]).valid]


def shared_client(url, count, concurrency):
    async def ask_all():
        numbers, tiers = iter(range(count)), []

        async def work():
            for number in numbers:
                tiers.append((await client.get(f"{url}/{number}")).json()["tier"])

        async with httpx.AsyncClient(timeout=60) as client:
            await asyncio.gather(*(work() for _ in range(concurrency)))
        return tiers

    return asyncio.run(ask_all())


def per_second(client, url, count, concurrency):
    began = time.perf_counter()
    assert client(url, count, concurrency) == ["gold"] * count
    return count / (time.perf_counter() - began)


def compare(url, repeats):
    print("| at a time | ideal, per second | http step | of the ideal | shared httpx.AsyncClient | step / client |")
    print("|---|---|---|---|---|---|")
    for concurrency, count in REQUESTS.items():
        step, client = (
            max(per_second(each, url, count, concurrency) for _ in range(repeats)) for each in (ours, shared_client)
        )
        ideal = concurrency / DELAY
        cells = (f"{ideal:,.0f}", f"{step:,.0f}", f"{step / ideal:.0%}", f"{client:,.0f}", f"{step / client:.1f}x")
        print(f"| {concurrency} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    ports = processes.Queue()
    server = processes.Process(target=serve, args=[ports], daemon=True)
    server.start()
    try:
        compare(f"http://127.0.0.1:{ports.get(timeout=60)}", arguments.repeats)
    finally:
        server.terminate()

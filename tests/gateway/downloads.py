"""Many slow downloads and a UDP probe, as a program for each end: `serve` or `fetch COUNT`.

A tenth of the connections stay idle until the file `stop` appears. Then each must still deliver,
and the client prints what it has found.
"""

import asyncio
import json
import resource
import sys
import time
from itertools import count
from pathlib import Path

SERVER = "203.0.113.254", 80
STOP = Path("stop")


def block(number):
    return number.to_bytes(8) * 64


async def until_stop():
    while not STOP.exists():
        await asyncio.sleep(0.5)


async def serve():
    async def send(reader, writer):
        if await reader.readline() == b"idle\n":
            await until_stop()
        for number in count():
            is_last = STOP.exists()
            writer.write(block(number))
            if is_last:
                writer.close()
                return
            await asyncio.sleep(0.5)

    class Echo(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            echo.sendto(data, sender)

    echo, _ = await asyncio.get_running_loop().create_datagram_endpoint(Echo, SERVER)
    server = await asyncio.start_server(send, *SERVER, backlog=4096)
    Path("serving").touch()
    await server.serve_forever()


async def fetch(downloads):
    async def is_intact(reader, _writer):
        data = await reader.read()
        return bool(data) and data == b"".join(map(block, range(len(data) // 512)))

    class Probe(asyncio.DatagramProtocol):
        def datagram_received(self, _data, _sender):
            answers.append(time.monotonic())

    answers, connections = [], []
    for number in range(downloads):
        connections.append(await asyncio.open_connection(*SERVER))
        connections[-1][1].write(b"idle\n" if number % 10 == 0 else b"busy\n")
    results = asyncio.gather(*(is_intact(*each) for each in connections), return_exceptions=True)
    probe, _ = await asyncio.get_running_loop().create_datagram_endpoint(Probe, remote_addr=SERVER)
    Path("fetching").touch()
    while not results.done():
        probe.sendto(b"?")
        await asyncio.sleep(0.01)
    gap = max(
        later - earlier
        for earlier, later in zip(answers, [*answers[1:], time.monotonic()], strict=True)
    )
    print(json.dumps({"intact": results.result().count(True), "longest_gap_s": gap}))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    asyncio.run(serve() if sys.argv[1] == "serve" else fetch(int(sys.argv[2])))

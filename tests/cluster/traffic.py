"""Busy TCP connections and numbered UDP through an echo server: `serve`, or `talk COUNT`.

The client talks until the file `stop` appears, and then prints what it has found.
"""

import asyncio
import json
import socket
import sys
import time
from itertools import count, pairwise
from pathlib import Path

SERVER = "192.0.2.100", 7
STOP = Path("stop")
PERIOD_S = 0.02
_SO_RCVBUFFORCE = 33


def udp_socket():
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 8 << 20)
    return made


def source_of(number):
    return f"10.8.0.{100 + number % 16}", 0


async def serve():
    async def echo(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    class Echo(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            udp.sendto(data, sender)

    own = udp_socket()
    own.bind(SERVER)
    udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(Echo, sock=own)
    server = await asyncio.start_server(echo, *SERVER)
    Path("serving").touch()
    await server.serve_forever()


class Numbered(asyncio.DatagramProtocol):
    def __init__(self):
        self.sent, self.numbers, self.times = 0, [], []
        self.is_answered = False

    def datagram_received(self, data, _sender):
        self.is_answered = True
        # A probe has the number 0. Its late echo must not make up for a lost packet.
        if number := int.from_bytes(data):
            self.numbers.append(number)
            self.times.append(time.monotonic())

    async def talk(self, number):
        own = udp_socket()
        own.bind(source_of(number))
        own.connect(SERVER)
        udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, sock=own)
        # The first packets may meet routers that have yet to find their next hops.
        while not self.is_answered:
            udp.sendto(bytes(4))
            await asyncio.sleep(0.2)
        while not STOP.exists():
            for _ in range(3):
                self.sent += 1
                udp.sendto(self.sent.to_bytes(4))
            await asyncio.sleep(PERIOD_S)
        # On a busy machine the server may be seconds behind.
        while self.numbers[-1] != self.sent and time.monotonic() < self.times[-1] + 10:
            await asyncio.sleep(PERIOD_S)


async def is_intact(reader, writer):
    for number in count():
        block = number.to_bytes(8) * 300
        writer.write(block)
        echo = await reader.readexactly(len(block))
        if echo != block or STOP.exists():
            break
        await asyncio.sleep(PERIOD_S)
    return echo == block


async def talk(flows):
    streams = [Numbered() for _ in range(flows)]
    udp = asyncio.gather(*(stream.talk(number) for number, stream in enumerate(streams)))
    ends = [await asyncio.open_connection(*SERVER, local_addr=source_of(n)) for n in range(flows)]
    tcp = asyncio.gather(*(is_intact(*each) for each in ends), return_exceptions=True)
    while not all(stream.numbers for stream in streams):
        await asyncio.sleep(PERIOD_S)
    Path("talking").touch()
    await udp
    result = {
        "intact": (await asyncio.wait_for(tcp, 30)).count(True),
        "sent": sum(stream.sent for stream in streams),
        "lost": sum(stream.sent - len(stream.numbers) for stream in streams),
        "reordered": sum(b < a for each in streams for a, b in pairwise(each.numbers)),
        "longest_gap_s": max(b - a for each in streams for a, b in pairwise(each.times)),
        "silent_at_end": sum(each.numbers[-1] != each.sent for each in streams),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    asyncio.run(serve() if sys.argv[1] == "serve" else talk(int(sys.argv[2])))

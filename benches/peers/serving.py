"""Load `inferry serve` on loopback with single short texts, and check every answer. Linux only.

load      32 callers beside `inferry embed` on the same texts, with merging on and off; and a lone caller
overload  ten times the capacity for a minute
replicas  two servers behind nginx, of which one gets SIGTERM

MODEL is zoo.py's `minilm` folder. The callers share the machine's cores with the server.
"""

import argparse
import asyncio
import base64
import itertools
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

import numpy as np

CALLERS = 32
# Above the default queue, so that the server and not the pool is what refuses.
CONNECTIONS = 600
TOLERANCE = 1e-5
NGINX = """daemon off; pid {folder}/pid; error_log {folder}/log; events {{}}
http {{
  access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream replicas {{ server 127.0.0.1:{first}; server 127.0.0.1:{second}; keepalive 32; }}
  server {{
    listen 127.0.0.1:{port}; keepalive_requests 1000000;
    location / {{
      proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_next_upstream error non_idempotent;
    }}
  }}
}}
"""


def sentences() -> list[str]:
    """Those of 5 to 20 words in Python's language reference."""
    every = (part for topic in topics.values() for part in re.split(r"(?<=\.) ", " ".join(topic.split())))
    return list(dict.fromkeys(text for text in every if 5 <= len(text.split()) <= 20))[:1000]


class Tally:
    """Statuses and times. Answers are kept once each, and compared after the clock has stopped."""

    def __init__(self) -> None:
        self.statuses: Counter[int] = Counter()
        self.seconds: dict[int, list[float]] = {}
        self.answers: set[tuple[int, bytes]] = set()

    def add(self, text: int, status: int, body: bytes, seconds: float) -> None:
        self.statuses[status] += 1
        self.seconds.setdefault(status, []).append(seconds)
        if status == 200:
            self.answers.add((text, body))

    def latency(self, status: int = 200) -> str:
        p50, p99 = np.percentile(self.seconds[status], [50, 99]) * 1000
        return f"p50 {p50:.2f} ms, p99 {p99:.2f} ms"

    def wrong(self, expected: np.ndarray) -> int:
        def is_right(text: int, body: bytes) -> bool:
            vector = np.frombuffer(base64.b64decode(json.loads(body)["data"][0]["embedding"]), np.float32)
            return bool(np.abs(vector - expected[text]).max() <= TOLERANCE)

        return sum(not is_right(*answer) for answer in self.answers)


class Caller(asyncio.Protocol):
    """One connection, with as little work for each request as Python allows. Status 0 is a lost one."""

    def __init__(self, requests: list[bytes], tally: Tally, on_free: Callable[["Caller"], None]) -> None:
        self.requests, self.tally, self.on_free = requests, tally, on_free
        self.received, self.start = b"", 0.0
        self.text: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def ask(self, text: int) -> None:
        self.text, self.start = text, time.perf_counter()
        if self.transport.is_closing():
            self.connection_lost(None)
        else:
            self.transport.write(self.requests[text])

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if self.text is not None and length and body and len(body) >= int(length[1]):
            self.tally.add(self.text, int(head[9:12]), body, time.perf_counter() - self.start)
            self.received, self.text = b"", None
            self.on_free(self)

    def connection_lost(self, error: Exception | None) -> None:
        if self.text is not None:
            self.tally.add(self.text, 0, b"", 0)
            self.text = None


class Bench:
    def __init__(self, inferry: str, model: Path, folder: Path) -> None:
        self.inferry, self.model, self.folder = inferry, model, folder
        self.texts = sentences()
        bodies = [json.dumps({"input": text, "encoding_format": "base64"}).encode() for text in self.texts]
        head = b"POST /v1/embeddings HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n"
        self.requests = [head % len(body) + body for body in bodies]
        self.embed_seconds(1)
        self.expected = np.load(folder / "vectors.npy")

    def embed_seconds(self, repeats: int, *options: str) -> float:
        """The whole process on the texts, so many times over; with 0, on the first text."""
        (self.folder / "texts.txt").write_text("\n".join(self.texts * repeats or self.texts[:1]))
        files = ["--file", str(self.folder / "texts.txt"), "--output", str(self.folder / "vectors.npy")]
        start = time.perf_counter()
        subprocess.run([self.inferry, "embed", "--model", self.model, *files, *options], check=True)
        return time.perf_counter() - start

    def embed_rate(self, *options: str) -> float:
        """Texts a second, without the time to load."""
        return (2 * len(self.texts) - 1) / (self.embed_seconds(2, *options) - self.embed_seconds(0, *options))

    @contextmanager
    def server(self, *options: str) -> Iterator[tuple["subprocess.Popen[str]", int]]:
        addresses = ["--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]
        command = [self.inferry, "serve", f"--model=bench={self.model}", *addresses, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                yield process, int(re.findall(r":(\d+)", process.stderr.readline())[0])
            finally:
                process.terminate()
                process.wait()

    async def connect(self, port: int, count: int, tally: Tally, on_free: Callable[[Caller], None]) -> list[Caller]:
        connect = asyncio.get_running_loop().create_connection
        return [
            (await connect(lambda: Caller(self.requests, tally, on_free), "127.0.0.1", port))[1] for _ in range(count)
        ]

    async def closed_loop(
        self, port: int, callers: int, repeats: int, halfway: Callable[[], None] = lambda: None
    ) -> tuple[Tally, float]:
        """Each caller asks again as soon as it has an answer. Also gives the texts a second."""
        tally, total = Tally(), repeats * len(self.texts)
        turns = iter(range(total))

        def ask(caller: Caller) -> None:
            if (turn := next(turns, None)) is not None:
                caller.ask(turn % len(self.texts))
                if turn == total // 2:
                    halfway()

        pool = await self.connect(port, callers, tally, ask)
        start = time.perf_counter()
        for caller in pool:
            ask(caller)
        await drain(pool)
        return tally, total / (time.perf_counter() - start)

    async def open_loop(self, port: int, rate: float, seconds: int, each_second: Callable[[], None]) -> Tally:
        """Asks at a fixed rate, whatever comes back."""
        tally = Tally()
        # They take turns, because the server closes a connection that is never used.
        free: deque[Caller] = deque()
        pool = await self.connect(port, CONNECTIONS, tally, free.append)
        free += pool
        texts, sent, start = itertools.cycle(range(len(self.texts))), 0, time.perf_counter()
        for second in range(1, seconds + 1):
            while (elapsed := time.perf_counter() - start) < second:
                while free and sent < elapsed * rate:
                    free.popleft().ask(next(texts))
                    sent += 1
                await asyncio.sleep(0.002)
            each_second()
        await drain(pool)
        return tally

    def is_sound(self, tally: Tally, statuses: set[int]) -> bool:
        wrong = tally.wrong(self.expected)
        if wrong or set(tally.statuses) != statuses:
            print(f"FAULT: {wrong} wrong answers; statuses {dict(tally.statuses)}")
        return not wrong and set(tally.statuses) == statuses

    def load(self) -> bool:
        shares, extras, is_sound = [], [], True
        with self.server() as (_, merging), self.server("--max-batch", "1") as (_, single):
            for _ in range(3):
                embed = self.embed_rate()
                on, rate_on = asyncio.run(self.closed_loop(merging, CALLERS, 2))
                off, rate_off = asyncio.run(self.closed_loop(single, CALLERS, 1))
                library_ms = 1000 / self.embed_rate("--window", "1")
                lone, rate_lone = asyncio.run(self.closed_loop(merging, 1, 1))
                shares.append(rate_on / embed)
                extras.append(1000 / rate_lone - library_ms)
                print(f"embed        {embed:5.0f} texts/s; one at a time {library_ms:.2f} ms each")
                print(f"merging on   {rate_on:5.0f} texts/s, {rate_on / embed:.0%}; {on.latency()}")
                print(f"merging off  {rate_off:5.0f} texts/s, {rate_off / embed:.0%}; {off.latency()}")
                print(f"lone caller  {extras[-1]:+.2f} ms each; {lone.latency()}\n")
                is_sound &= all(self.is_sound(tally, {200}) for tally in [on, off, lone])
        print(f"median: {median(shares):.0%} of embed; a lone request costs {median(extras):+.2f} ms")
        return is_sound and median(shares) >= 0.95 and median(extras) < 1

    def overload(self) -> bool:
        with self.server() as (process, port):
            _, capacity = asyncio.run(self.closed_loop(port, CALLERS, 2))
            mib: list[float] = []
            tally = asyncio.run(self.open_loop(port, 10 * capacity, 60, lambda: mib.append(resident_mib(process.pid))))
        factor = tally.statuses.total() / 60 / capacity
        print(f"capacity {capacity:.0f} texts/s; sent {factor:.1f} times that for 60 s")
        for status, count in sorted(tally.statuses.items()):
            print(f"status {status}: {count}; {tally.latency(status)}")
        print("resident MiB at each 10 s:", *(f"{size:.0f}" for size in mib[9::10]))
        return self.is_sound(tally, {200, 429}) and factor >= 9.9 and max(mib[30:]) <= 1.05 * max(mib[:30])

    def replicas(self) -> bool:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with self.server("--threads", "1") as (leaver, first), self.server("--threads", "1") as (_, second):
            config = self.folder / "nginx.conf"
            config.write_text(NGINX.format(folder=self.folder, first=first, second=second, port=port))
            with subprocess.Popen([shutil.which("nginx") or "/usr/sbin/nginx", "-c", config]) as nginx:
                try:
                    time.sleep(1)
                    tally, _ = asyncio.run(self.closed_loop(port, CALLERS, 4, leaver.terminate))
                finally:
                    nginx.terminate()
            status = leaver.wait()
        print(f"statuses {dict(tally.statuses)}; {tally.latency()}; the stopped replica exited with {status}")
        return self.is_sound(tally, {200}) and status == 0


async def drain(pool: list[Caller]) -> None:
    while any(caller.text is not None for caller in pool):
        await asyncio.sleep(0.01)
    for caller in pool:
        caller.transport.close()


def resident_mib(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", choices=["load", "overload", "replicas"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--inferry", default="target/release/inferry", help="the binary to run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        holds = getattr(Bench(args.inferry, args.model, Path(folder)), args.scenario)()
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())

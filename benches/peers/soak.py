"""Overload `inferry serve` with a mix of requests, check every answer, and watch its memory. Linux only.

The mix has embeddings, generations (whole and streamed), tensors, bad requests and dropped connections. Each
kind is first timed alone. Then they arrive at random, at three times the rate that the server can answer.
"""

import argparse
import asyncio
import gzip
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
from serving import resident_mib, sentences

OVERLOAD = 3
REFUSALS = {429, 503, 504}


@dataclass
class Request:
    kind: str
    path: str
    body: bytes
    headers: str = ""
    expected: object = None


def requests() -> list[Request]:
    texts, made = sentences(), []

    def add(kind: str, path: str, **fields: object) -> None:
        made.append(Request(kind, path, json.dumps(fields).encode()))

    for k in range(8):
        add("embedding", "/v1/embeddings", input=texts[k * 20 : k * 20 + 1 + k * 2])
        rows = np.random.default_rng(k).integers(1000, 9000, (3, 1 + k % 3, 4 + 5 * k))
        arrays = {"input_ids": rows[0], "attention_mask": rows[1] * 0 + 1, "token_type_ids": rows[2] * 0}
        inputs = [{"name": name, "datatype": "INT64", "shape": x.shape, "data": x.tolist()} for name, x in arrays.items()]
        add("tensors", "/v2/models/embedder/infer", inputs=inputs)
        chat = [{"role": "user", "content": f"Name {k + 2} islands."}]
        add("generation", "/v1/chat/completions", messages=chat, temperature=0, max_tokens=12, stream=k % 2 == 0)
    add("bad", "/v1/chat/completions", messages=[], tools=[{}])
    add("bad", "/v2/models/embedder/infer", inputs=[{"name": "input_ids", "datatype": "INT64", "shape": [9], "data": [1]}])
    made.append(Request("bad", "/embed", b'{"inputs": ["a'))
    bomb = gzip.compress(b'{"input":[' + b'"a",' * 1_000_000 + b'"a"]}')
    return [*made, Request("bad", "/v1/embeddings", bomb, "Content-Encoding: gzip\r\n")]


def value_of(request: Request, body: bytes) -> object:
    """`None` for a stream that ends in an error."""
    if body.startswith(b"data: "):
        *events, last, _ = body.split(b"\n\n")
        pieces = (json.loads(event[6:])["choices"][0]["delta"]["content"] for event in events)
        return "".join(pieces) if last == b"data: [DONE]" else None
    answer = json.loads(body)
    if request.kind == "generation":
        return answer["choices"][0]["message"]["content"]
    return np.array(answer["outputs"][0]["data"] if request.kind == "tensors" else [row["embedding"] for row in answer["data"]])


async def ask(port: int, request: Request, leave_after: float | None = None) -> tuple[int, bytes]:
    """Status 0 stands for a caller who left, and -1 for a connection that broke."""
    head = f"POST {request.path} HTTP/1.0\r\nContent-Length: {len(request.body)}\r\n{request.headers}\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(head.encode() + request.body)
        reply = await asyncio.wait_for(reader.read(), leave_after)
    except TimeoutError:
        return 0, b""
    except ConnectionError:
        return -1, b""
    finally:
        writer.close()
    return (int(reply[9:12]), reply.partition(b"\r\n\r\n")[2]) if reply else (-1, b"")


async def judge(port: int, request: Request, tally: Counter[str]) -> None:
    status, body = await ask(port, request, random.random() if random.random() < 0.15 else None)
    if status == 200 and request.kind != "bad":
        value = value_of(request, body)
        is_right = value == request.expected if not isinstance(value, np.ndarray) else np.allclose(value, np.asarray(request.expected), atol=1e-4)
        verdict = "right" if is_right else "refused" if value is None else "WRONG"
    elif status in REFUSALS or (request.kind == "bad" and 400 <= status < 500):
        verdict = "refused"
    else:
        verdict = "left" if status == 0 else f"WRONG {status}"
    tally[f"{request.kind} {verdict}"] += 1


async def soak(port: int, pid: int, minutes: int) -> bool:
    mix, tally, mib = requests(), Counter[str](), []
    for request in mix:
        status, body = await ask(port, request)
        assert (status == 200) == (request.kind != "bad"), body
        request.expected = value_of(request, body) if status == 200 else None
    start = time.perf_counter()
    await asyncio.gather(*(ask(port, request) for request in mix * 3))
    capacity = 3 * len(mix) / (time.perf_counter() - start)
    print(f"capacity {capacity:.1f} requests/s; sending {OVERLOAD} times that", flush=True)
    async with asyncio.TaskGroup() as callers:
        due = time.perf_counter()
        for _ in range(minutes):
            end, peak = due + 60, 0.0
            while (due := due + random.expovariate(OVERLOAD * capacity)) < end:
                await asyncio.sleep(due - time.perf_counter())
                callers.create_task(judge(port, random.choice(mix), tally))
                peak = max(peak, resident_mib(pid))
            mib.append(peak)
    print(dict(sorted(tally.items())))
    print("peak resident MiB in each minute:", *(f"{size:.0f}" for size in mib))
    return not any("WRONG" in verdict for verdict in tally) and max(mib) <= 1.05 * max(mib[: (minutes + 1) // 2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embedder", help="zoo.py's minilm")
    parser.add_argument("language_model")
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--inferry", default="target/release/inferry")
    args = parser.parse_args()
    command = [args.inferry, "serve", f"--model=embedder={args.embedder}", f"--model=writer={args.language_model}"]
    with subprocess.Popen([*command, "--http=127.0.0.1:0", "--grpc=127.0.0.1:0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = int(re.findall(r":(\d+)", server.stderr.readline())[0])
            return 0 if asyncio.run(soak(port, server.pid, args.minutes)) else 1
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())

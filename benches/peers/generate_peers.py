#!/usr/bin/env python3
"""Time `inferry generate` beside llama.cpp and ONNX Runtime GenAI on the models of decoders.py, in one run.

Each engine reads a prompt of 256 tokens, and then writes 64. They take turns in processes of their own, and a figure is
the best of the rounds, in tokens a second. A speed-up is over the faster peer at the same precision.
llama.cpp must be built for this CPU, as pip builds llama-cpp-python; conda-forge's build has no AVX2.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
PROMPT, NEW = 256, 64
TOKENS = list(range(100, 100 + PROMPT))
Speeds = tuple[float, float]


def output_of(command: list) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]}: {done.stderr.strip()[-300:]}")
    return done.stdout


def timed(read_prompt: Callable[[], object], write_token: Callable[[], object]) -> Speeds:
    start = time.perf_counter()
    read_prompt()
    first = time.perf_counter()
    for _ in range(NEW):
        write_token()
    return PROMPT / (first - start), NEW / (time.perf_counter() - first)


def genai(root: Path, precision: str, threads: int) -> Iterator[Speeds]:
    import onnxruntime_genai as og

    def read_prompt(run: og.Generator) -> None:
        run.append_tokens(TOKENS)
        run.generate_next_token()

    config = og.Config(str(root / f"onnx-{precision}"))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)
    for _ in range(2):
        options = og.GeneratorParams(model)
        options.set_search_options(do_sample=False, min_length=PROMPT + NEW + 1, max_length=PROMPT + NEW + 1)
        run = og.Generator(model, options)
        yield timed(partial(read_prompt, run), run.generate_next_token)


def llama(root: Path, precision: str, threads: int) -> Iterator[Speeds]:
    """With each of its two kinds of attention."""
    import llama_cpp as ll

    ll.llama_backend_init()
    model = ll.llama_model_load_from_file(bytes(root / f"{precision}.gguf"), ll.llama_model_default_params())
    tokens = (ll.llama_token * PROMPT)(*TOKENS)
    for flash in (0, 1):
        settings = ll.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch, settings.flash_attn_type = 512, threads, threads, flash
        context = ll.llama_init_from_model(model, settings)

        def decode(count: int, context: object = context) -> None:
            if ll.llama_decode(context, ll.llama_batch_get_one(tokens, count)):
                sys.exit("llama.cpp failed")

        decode(2)  # Brings the mapped weights in.
        ll.llama_memory_clear(ll.llama_get_memory(context), True)
        yield timed(partial(decode, PROMPT), partial(decode, 1))


PEERS = {"GenAI": genai, "llama.cpp": llama}


def peer(name: str, root: Path, precision: str, threads: int) -> Speeds:
    return json.loads(output_of([sys.executable, __file__, root, "--as-peer", name, "--precisions", precision, "--threads", threads]).splitlines()[-1])


def inferry(binary: str, model: Path, precision: str, threads: int) -> Speeds:
    """Inferry's own times, which must fit into the time of its whole process."""
    command = [binary, "generate", "--model", model, "--raw", "--json", "--temperature", 0, "--ignore-eos", "--max-new-tokens", NEW + 1]
    start = time.perf_counter()
    row = json.loads(output_of([*command, "--weights", precision, "--threads", threads, "the" + " ferry boat" * (PROMPT // 2 - 1) + " sails"]))
    if (len(row["prompt_tokens"]), len(row["tokens"])) != (PROMPT, NEW + 1) or row["prompt_ms"] + row["generate_ms"] > (time.perf_counter() - start) * 1e3:
        sys.exit("inferry: the counts or times that it reports cannot be right")
    return PROMPT / row["prompt_ms"] * 1e3, NEW / row["generate_ms"] * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--inferry", default="target/release/inferry", help="the binary; '' times the peers alone")
    parser.add_argument("--precisions", nargs="+", default=["stored", "int8", "int4"])
    parser.add_argument("--onnx", action="store_true", help="give Inferry the GenAI folder instead of the checkpoint")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--min-prompt", type=float, default=0, help="least geometric-mean speed-up in reading the prompt")
    parser.add_argument("--min-decode", type=float, default=0, help="the same in writing")
    parser.add_argument("--min-each", type=float, default=0, help="least speed-up in any cell")
    parser.add_argument("--as-peer", choices=PEERS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_peer:
        print(json.dumps([max(speeds) for speeds in zip(*PEERS[args.as_peer](args.models[0], args.precisions[0], args.threads))]))
        return 0

    engines: dict[str, Callable[[Path, str], Speeds]] = {name: partial(peer, name, threads=args.threads) for name in args.peers}
    if args.inferry and args.onnx:
        engines["Inferry"] = lambda root, precision: inferry(args.inferry, root / f"onnx-{precision}", "stored", args.threads)
    elif args.inferry:
        engines["Inferry"] = lambda root, precision: inferry(args.inferry, root / "checkpoint", precision, args.threads)
    print("| model | weights | " + " | ".join(f"{name} prompt, decode" for name in engines) + " |\n" + "| --- " * (2 + len(engines)) + "|")
    gains = []
    for root in args.models:
        for precision in args.precisions:
            rounds = [{name: engine(root, precision) for name, engine in engines.items()} for _ in range(args.rounds)]
            best = {name: [max(one[name][k] for one in rounds) for k in (0, 1)] for name in engines}
            print(f"| {root.name} | {precision} | " + " | ".join(f"{a:.0f}, {b:.1f}" for a, b in best.values()) + " |", flush=True)
            if args.inferry:
                ours = best.pop("Inferry")
                gains.append([ours[k] / max(other[k] for other in best.values()) for k in (0, 1)])
    if not args.inferry:
        return 0
    prompt, decode = map(statistics.geometric_mean, zip(*gains))
    worst = min(map(min, gains))
    print(f"speed-up over the faster peer: {prompt:.2f} on prompts, {decode:.2f} in decoding (geometric means), {worst:.2f} in the worst cell")
    return 0 if prompt >= args.min_prompt and decode >= args.min_decode and worst >= args.min_each else 1


if __name__ == "__main__":
    sys.exit(main())

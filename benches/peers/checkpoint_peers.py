"""Time `inferry embed` on a checkpoint beside sentence-transformers on PyTorch, and compare the vectors.

`throughput` embeds 1,000 paragraphs, also from an ONNX export. Inferry is timed as a whole process, and
sentence-transformers on a model that it has loaded already. `first` times whole processes on one text, and
gives their peak memory. `long` embeds one text at several lengths.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from text_peers import paragraphs, seconds

THREADS = 2
FIRST_ANSWER = "import sys, sentence_transformers as st; st.SentenceTransformer(sys.argv[1], device='cpu').encode([sys.argv[2]])"


def peak_bytes(command: list) -> int:
    """Run a command, and give its peak memory."""
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return usage.ru_maxrss * 1024


def best_times(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    turns = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in jobs}


def throughput(repo: str, model: Path, embed: list, scratch: Path, rounds: int) -> None:
    import torch
    from sentence_transformers import SentenceTransformer
    from zoo import text_encoder

    exported, texts = scratch / "exported", paragraphs()
    exported.mkdir()
    text_encoder(exported, repo)
    shutil.copytree(model, exported, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
    (scratch / "texts.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
    torch.set_num_threads(THREADS)
    peer, expected = SentenceTransformer(str(model), device="cpu"), []
    jobs: dict[str, Callable[[], object]] = {"sentence-transformers": lambda: expected.append(peer.encode(texts))}
    for name, folder in (("onnx", exported), ("checkpoint", model)):
        jobs[name] = partial(peak_bytes, [*embed, folder, "--file", scratch / "texts.txt", "--output", scratch / f"{name}.npy"])
    for name, taken in best_times(jobs, rounds).items():
        print(f"{name}: {len(texts) / taken:.1f} texts/s")
    print(f"largest error {np.abs(np.load(scratch / 'checkpoint.npy') - expected[0]).max():.1e}")


def first(_: str, model: Path, embed: list, __: Path, rounds: int) -> None:
    text = "When is the ferry?"
    commands = {"sentence-transformers": [sys.executable, "-c", FIRST_ANSWER, model, text], "inferry": [*embed, model, "--pooling", "mean", text]}
    for name, taken in best_times({name: partial(peak_bytes, command) for name, command in commands.items()}, rounds).items():
        print(f"{name}: {taken:.2f} s, {peak_bytes(commands[name]) / (model / 'model.safetensors').stat().st_size:.2f} times the file")


def long(_: str, model: Path, embed: list, scratch: Path, rounds: int) -> None:
    from sentence_transformers import SentenceTransformer

    text, peer = " ".join(paragraphs()[:400]), SentenceTransformer(str(model), device="cpu")
    for tokens in (1024, 4096):
        command = [*embed, model, "--pooling", "mean", "--max-tokens", str(tokens), "--output", scratch / f"{tokens}.npy", text[:100_000]]
        peer.max_seq_length = tokens
        times = best_times({"sentence-transformers": partial(peer.encode, [text]), "inferry": partial(peak_bytes, command)}, rounds)
        error = np.abs(np.load(scratch / f"{tokens}.npy") - peer.encode([text])).max()
        print(f"{tokens} tokens: " + ", ".join(f"{name} {taken:.1f} s" for name, taken in times.items()) + f"; largest error {error:.1e}")


def main() -> None:
    measures = {measure.__name__: measure for measure in (throughput, first, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("repo", help="a Hub id")
    parser.add_argument("--inferry", default="target/release/inferry")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    model = Path(snapshot_download(args.repo, allow_patterns=["*.json", "vocab.txt", "model.safetensors"]))
    with tempfile.TemporaryDirectory() as scratch:
        embed = [args.inferry, "embed", "--threads", str(THREADS), "--model"]
        measures[args.measure](args.repo, model, embed, Path(scratch), args.rounds)


if __name__ == "__main__":
    main()

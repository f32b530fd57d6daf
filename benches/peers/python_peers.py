"""Time the Python package in one process: a call on a tiny model beside onnxruntime, and Embedder beside fastembed."""

import argparse
import os
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import inferry
import inferry.onnxruntime
import numpy as np
import onnxruntime
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from text_peers import paragraphs

TINY = Path(__file__).parents[2] / "crates/inferry/examples/models/affine.onnx"


def best_seconds(jobs: dict[str, Callable[[], object]], calls: int, rounds: int) -> dict[str, float]:
    turns = [{name: timeit.timeit(job, number=calls) / calls for name, job in jobs.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in jobs}


def tiny_calls() -> None:
    feeds = {"x": np.ones((1, 2), np.float32)}
    peer, model, session = onnxruntime.InferenceSession(TINY), inferry.Model(TINY), inferry.onnxruntime.InferenceSession(TINY)
    jobs: dict[str, Callable[[], object]] = {
        "onnxruntime": lambda: peer.run(None, feeds),
        "inferry.Model": lambda: model.run(feeds),
        "inferry.onnxruntime": lambda: session.run(None, feeds),
    }
    for name, seconds in best_seconds(jobs, 20_000, 5).items():
        print(f"{name}: {seconds * 1e6:.1f} us a call")


def embedding(folder: Path, rounds: int) -> None:
    name, texts = "local/minilm", paragraphs()
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384, model_file="model.onnx")
    peer = TextEmbedding(name, specific_model_path=str(folder), local_files_only=True)
    limit = peer.model.tokenizer.truncation["max_length"]
    embedder, vectors = inferry.Embedder(folder, max_tokens=limit), dict[str, np.ndarray]()
    jobs: dict[str, Callable[[], object]] = {
        "fastembed": lambda: vectors.update(peer=np.stack(list(peer.embed(texts)))),
        "inferry": lambda: vectors.update(own=embedder.embed(texts)),
    }
    for engine, seconds in best_seconds(jobs, 1, rounds).items():
        print(f"{engine}: {len(texts) / seconds:.0f} texts/s, at up to {limit} tokens")
    print(f"largest difference {np.abs(vectors['peer'] - vectors['own']).max():.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minilm", type=Path, help="zoo.py's folder")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore", inferry.TruncationWarning)
    tiny_calls()
    embedding(args.minilm, args.rounds)


if __name__ == "__main__":
    main()

"""Time Inferry beside TensorFlow, in one run, on a text SavedModel and on StringNGrams.

The SavedModel must take one vector of strings, as guesslang's does. Each engine runs in a process
of its own, in turns. A figure is the best of the rounds' medians. Needs `tensorflow-cpu`, and for a
model with its ops `tensorflow-text`.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

FILE_BYTES = 4000
TOKENS = 1_000_000
ROW = 50


def source_files(count: int) -> list[str]:
    """The starts of modules of Python's standard library."""
    paths = sorted(Path(argparse.__file__).parent.glob("*.py"))
    texts = (path.read_bytes()[:FILE_BYTES] for path in paths)
    return [text.decode() for text in texts if len(text) == FILE_BYTES and text.isascii()][:count]


def paragraphs(count: int) -> list[str]:
    """Prose from Python's own manual."""
    blocks = (" ".join(block.split()) for topic in topics.values() for block in topic.split("\n\n"))
    prose = [block for block in blocks if len(block) >= 200]
    return [prose[index % len(prose)] for index in range(count)]


def as_tensorflow(job: str, model: str, inputs: list[str], runs: int) -> None:
    import tensorflow as tf

    values = [json.loads(Path(path).read_text()) for path in inputs]
    run: Callable[[], object]
    if job == "model":
        if importlib.util.find_spec("tensorflow_text"):
            importlib.import_module("tensorflow_text")
        loaded = tf.saved_model.load(model)
        signature, texts = loaded.signatures["serving_default"], tf.constant(values[0])

        def run() -> object:
            return signature(texts)
    else:

        def ngrams(data: object, splits: object) -> object:
            settings = {"separator": " ", "left_pad": "", "right_pad": "", "pad_width": 0}
            return tf.raw_ops.StringNGrams(
                data=data, data_splits=splits, ngram_widths=[1, 2, 3], preserve_short_sequences=False, **settings
            )

        with tf.Graph().as_default() as graph:
            placeholder = tf.compat.v1.placeholder
            ngrams(placeholder(tf.string, [None], "data"), placeholder(tf.int64, [None], "splits"))
        Path(model).write_bytes(graph.as_graph_def().SerializeToString())
        tensors = tf.constant(values[0]), tf.constant(values[1], tf.int64)

        def run() -> object:
            return ngrams(*tensors)

    run()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    print(json.dumps({"run_ms": times}))


def median_run(command: list[str]) -> float:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return statistics.median(json.loads(done.stdout.splitlines()[-1])["run_ms"])


def whole_process(command: list[str]) -> tuple[float, float]:
    """Milliseconds and peak resident megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return (time.perf_counter() - start) * 1e3, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the SavedModel's folder")
    parser.add_argument("--inferry", default="target/release/inferry")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--paragraphs", type=int, help="time only one run on this many paragraphs")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--input", action="append", help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=0, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        return as_tensorflow(args.job, args.model, [text.split("=")[-1] for text in args.input], args.runs)

    def report(what: str, theirs: float, ours: float) -> None:
        print(f"| {what} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f} |", flush=True)

    def compare(what: str, job: str, model: str, inputs: list[str], runs: int) -> None:
        flags = [model, "--runs", str(runs), *(f"--input={text}" for text in inputs)]
        commands = [sys.executable, __file__, "--job", job, *flags], [args.inferry, "bench", "--json", *flags]
        rounds = [[median_run(command) for command in commands] for _ in range(args.rounds)]
        report(what, *map(min, zip(*rounds)))

    with tempfile.TemporaryDirectory() as scratch:

        def stored(name: str, value: object) -> str:
            Path(scratch, name).write_text(json.dumps(value))
            return str(Path(scratch, name))

        print("| measure | TensorFlow | Inferry | ratio |\n| --- | --- | --- | --- |")
        if args.paragraphs:
            texts = stored("paragraphs.json", paragraphs(args.paragraphs))
            return compare(f"{args.paragraphs} paragraphs, ms", "model", args.model, [texts], 10)
        one = stored("one.json", source_files(1))
        # First, because a child's peak starts from its parent's.
        theirs = whole_process([sys.executable, __file__, args.model, "--job", "model", "--input", one])
        ours = whole_process([args.inferry, "run", args.model, "--input", one])
        report("first answer, whole process, ms", theirs[0], ours[0])
        report("first answer, peak memory, MB", theirs[1], ours[1])
        compare("1 file, ms", "model", args.model, [one], 200)
        compare("64 files, ms", "model", args.model, [stored("many.json", source_files(64))], 20)
        words = " ".join(source_files(64)).split()
        data = stored("data.json", [words[index % len(words)] for index in range(TOKENS)])
        splits = stored("splits.json", list(range(0, TOKENS + 1, ROW)))
        graph = str(Path(scratch, "ngrams.pb"))
        compare("n-grams of a million tokens, ms", "ngrams", graph, [f"data={data}", f"splits={splits}"], 7)


if __name__ == "__main__":
    main()

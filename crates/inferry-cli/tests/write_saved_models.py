"""Writes the cases in `cases/saved-models`, with TensorFlow's own answers.

Run it with the `tensorflow` and `onnx` packages installed.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from onnx import numpy_helper

CASES = Path(__file__).parent / "cases/saved-models"
VECTOR = tf.TensorSpec([None], tf.float32, "x")
WORDS = tf.TensorSpec([None], tf.string, "x")
Tensors = dict[str, tf.Tensor]


def write_data(folder: Path, stem: str, tensors: Tensors) -> None:
    """Writes each tensor as an ONNX `TensorProto`."""
    folder.mkdir(exist_ok=True)
    for k, (name, tensor) in enumerate(tensors.items()):
        proto = numpy_helper.from_array(np.asarray(tensor.numpy()), name)
        (folder / f"{stem}_{k}.pb").write_bytes(proto.SerializeToString())


def finish(name: str, note: str, x: list[float] | list[str], error: str = "") -> None:
    """Adds the input and the answer, or the words of the refusal, to a saved model."""
    case = CASES / name
    (case / "model/fingerprint.pb").unlink(missing_ok=True)
    spec: dict[str, object] = {"note": note, "error": [[error]]}
    write_data(case / "test_data_set_0", "input", {"x": tf.constant(x)})
    if not error:
        model = tf.saved_model.load(str(case / "model"))
        # The second run shows that nothing lasts from the first.
        answers = [model.signatures["serving_default"](x=tf.constant(x)) for _ in range(2)]
        write_data(case / "test_data_set_0", "output", answers[-1])
        spec = {"note": f"{note} Expected outputs from TensorFlow."}
    (case / "case.json").write_text(json.dumps(spec, indent=1) + "\n", encoding="utf-8")


def save(
    name: str, module: tf.Module, spec: tf.TensorSpec, **bodies: Callable[..., object]
) -> None:
    """Saves a signature for each function."""
    signatures = {key: tf.function(f).get_concrete_function(spec) for key, f in bodies.items()}
    tf.saved_model.save(module, str(CASES / name / "model"), signatures)


def variables() -> None:
    """Variables that a run changes."""
    m = tf.Module()
    m.gain, m.total = tf.Variable(1.5), tf.Variable(7.0)

    def scratch(x: tf.Tensor) -> Tensors:
        m.total.assign(0.0)
        for item in x:
            if item > 0:
                m.total.assign_add(item * m.gain)
        before = m.total.read_value()
        m.total.assign_sub(1.0)
        return {"before": before, "after": m.total.read_value()}

    def counted(x: tf.Tensor) -> Tensors:
        m.total.assign_add(1.0)
        return {"y": x * m.gain}

    def train(x: tf.Tensor) -> Tensors:
        tf.raw_ops.ResourceApplyGradientDescent(var=m.gain.handle, alpha=0.1, delta=x[0])
        return {"y": m.gain.read_value()}

    save("scratch_variable", m, VECTOR, serving_default=scratch)
    finish(
        "scratch_variable", "A variable is reset, then changed in a branch in a loop.", [1, -2, 4.0]
    )
    save("unread_counter", m, VECTOR, serving_default=counted, train=train)
    finish("unread_counter", "No output needs the counter; another signature trains.", [2.0])
    save("running_total", m, VECTOR, serving_default=lambda x: {"y": m.total.assign_add(x[0]) + 0})
    finish("running_total", "Each run depends on those before it.", [2.0], "between runs")


def guards() -> None:
    """An Assert in a loop, before the op that it guards."""

    def pick(x: tf.Tensor) -> Tensors:
        total = 0.0
        for item in x:
            tf.Assert(item < 2, ["no such slot", item])
            total += tf.gather([10.0, 20.0], tf.cast(item, tf.int32))
        return {"y": total}

    save("assert_fails", tf.Module(), VECTOR, serving_default=pick)
    finish("assert_fails", "The Assert's message comes before Gather's.", [1, 5.0], "no such slot")


def tables(vocabulary: Path) -> None:
    """An asset and a mutable table in TF2, and an asset in TF1."""

    def from_file() -> tf.lookup.StaticHashTable:
        lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        return tf.lookup.StaticHashTable(lines, -1)

    m = tf.Module()
    m.ids, m.weights = (
        from_file(),
        tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0),
    )
    m.weights.insert(["pear"], [0.25])
    save(
        "tables",
        m,
        WORDS,
        serving_default=lambda x: {"id": m.ids[x], "weight": m.weights.lookup(x)},
    )
    finish(
        "tables", "One table comes from an asset, one from the checkpoint.", ["pear", "fig", "?"]
    )

    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.string, [None])
        rows = v1.Variable([1.0, 2.0, 3.0], use_resource=False)
        y = tf.gather(rows, from_file()[x])
        session.run(rows.assign([5.0, 6.0, 7.0]))
        v1.saved_model.simple_save(
            session, str(CASES / "tf1/model"), {"x": x}, {"y": y}, v1.tables_initializer()
        )
    finish("tf1", "A reference variable differs from its initializer.", ["pear", "fig"])


if __name__ == "__main__":
    shutil.rmtree(CASES, ignore_errors=True)
    variables()
    guards()
    with tempfile.TemporaryDirectory() as scratch_folder:
        words = Path(scratch_folder) / "words.txt"
        words.write_text("fig\nplum\npear\n", encoding="utf-8")
        tables(words)

"""The installed package, on the tiny models of the other crates."""

import json
import os
import pickle
import signal
import tarfile
import threading
from pathlib import Path

import inferry
import inferry.onnxruntime as ort
import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, load_tensor, numpy_helper, parser

CRATES = Path(__file__).parents[2]
MODELS = CRATES / "inferry-pipeline/tests/models"
TEXTS = ["the ferry leaves at noon", "", "noon"]


def model_of(graph):
    return parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph).SerializeToString()


def echo(element):
    ports = [[helper.make_tensor_value_info(name, element, None)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "echo", *ports)
    return inferry.Model(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString())


@pytest.fixture(scope="module")
def embedder():
    return inferry.Embedder(MODELS / "encoder", pooling="mean", max_tokens=8)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdFD", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_every_type_and_layout_comes_back(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    model = echo(helper.np_dtype_to_tensor_dtype(x.dtype))
    for given in [x, x.T, x[:0], x[0, 1, ...]]:
        y = model.run({"x": given})["y"]
        assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, given.shape, given.tobytes())
        assert y.flags.writeable and not np.shares_memory(x, y)


def test_odd_arrays_are_read_by_their_values():
    unaligned = np.frombuffer(b"\0" + np.float32([1, 2]).tobytes(), np.float32, offset=1)
    for x in [unaligned, np.array([1, 2], ">f4"), [1, 2.0]]:
        assert echo(1).run({"x": x})["y"].tolist() == [1, 2]
    assert echo(8).run({"x": ["a\0", "渡"]})["y"].tolist() == ["a\0", "渡"]


@pytest.mark.parametrize(("element", "x"), [(2, [256]), (2, [-1]), (7, [0.5]), (1, [1e300]), (1, ["1"]), (9, [2]), (8, [1])])
def test_a_list_that_would_change_is_refused(element, x):
    with pytest.raises(inferry.InputError, match='"x"'):
        echo(element).run({"x": x})


def test_maps_come_as_dicts():
    case = CRATES / "inferry-cli/tests/cases/sklearn/zip-map-multiclass"
    x = load_tensor(case / "test_data_set_0/input_0.pb")
    [found] = ort.InferenceSession(case / "model.onnx").run(["output_probability"], {x.name: numpy_helper.to_array(x)})
    for row, expected in zip(found, json.loads((case / "case.json").read_text())["maps"], strict=True):
        assert {str(label): score for label, score in row.items()} == pytest.approx(expected, abs=1e-5)


def test_ctrl_c_stops_a_run():
    endless = inferry.Model(model_of("""spin (bool go) => (bool out) {
        out = Loop("", go, go) <body = turn (int64 i, bool c, bool v) => (bool d, bool w) { d = Or(c, c) w = Not(v) }>
    }"""))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell makes its background jobs ignore it.
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless.run({"go": True})
    assert not endless.run({"go": False})["out"]


def test_errors_have_kinds():
    for kind, call in [
        (inferry.FileError, lambda: inferry.Model("absent.onnx")),
        (inferry.ModelError, lambda: inferry.Model(b"\x08\xff")),
        (inferry.InputError, lambda: inferry.Embedder(MODELS / "encoder", max_tokens=8)),
        (inferry.LimitError, lambda: inferry.Model(MODELS / "encoder/model.onnx", max_memory=100)),
        (TypeError, lambda: inferry.Model(MODELS / "encoder/model.onnx", thread=1)),
        (inferry.UnsupportedError, lambda: ort.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1")),
    ]:
        with pytest.raises(kind):
            call()


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_arrow_columns_give_what_lists_do(embedder, kind):
    column, expected = pa.array([None, *TEXTS], kind), embedder.embed(TEXTS)
    for texts in [column[1:], pa.chunked_array([column[1:2], column[2:]])]:
        assert_array_equal(embedder.embed(texts), expected)
    for wrong, words in [(column, "text 0 is null"), (pa.array([1]), "strings"), ("noon", "one str")]:
        with pytest.raises(inferry.InputError, match=words):
            embedder.embed(wrong)


def test_copies_share_one_load(embedder):
    first, second = (pickle.loads(pickle.dumps(embedder)) for _ in range(2))
    assert_array_equal(first.embed(TEXTS), embedder.embed(TEXTS))
    assert first._get() is second._get()


def test_labels_and_ranks():
    classifier = inferry.Classifier(MODELS / "classifier", max_tokens=4)
    with pytest.warns(inferry.TruncationWarning):
        [answer] = classifier.classify(TEXTS[:1])
    assert list(answer.scores) == classifier.labels and answer.scores[answer.label] == max(answer.scores.values())
    reranker = inferry.Reranker(MODELS / "scorer", max_tokens=16)
    assert [index for index, _ in reranker.rank("when", TEXTS)] == np.argsort(-reranker.score("when", TEXTS)).tolist()


def test_a_generator_writes_what_transformers_does(tmp_path):
    with tarfile.open(CRATES / "inferry-cli/tests/decoders.tar.gz") as archive:
        archive.extractall(tmp_path)
    folder = tmp_path / "decoders/gpt2"
    requests, expected = ([*map(json.loads, (folder / name).read_text().split("\n")[:3])] for name in ["requests.jsonl", "expected.jsonl"])
    generator, prompts = inferry.Generator(folder), [request.get("prompt") or request["messages"] for request in requests]
    for answer, reference in zip(generator.generate_many(prompts, max_new_tokens=20, logprobs=True), expected, strict=True):
        assert (answer.tokens, answer.text) == (reference["tokens"], reference["text"])
        assert_allclose(answer.logprobs, reference["logprobs"][-len(answer.tokens) :], atol=1e-3)
    assert "".join(generator.stream(expected[0]["prompt_tokens"], max_new_tokens=20)) == expected[0]["text"]
    assert json.loads(generator.generate("Tea", json_schema={"const": [7]}, max_new_tokens=99).text) == [7]
    with pytest.raises(TypeError, match="tools"):
        generator.generate("Tea", tools=[])


def test_text_ops_and_padding():
    words = inferry.text.split(["a b  c", ""])
    assert inferry.text.ngrams(words, [2], pad=("<", ">"))[0] == ["< a", "a b", "b c", "c >"]
    # From the documentation of tf.strings.to_hash_bucket_fast.
    assert inferry.text.hash_bucket(["Hello", "TensorFlow", "2.x"], 3).tolist() == [0, 2, 2]
    batch, mask = inferry.pad([[7, 8, 9], [5]], 1, multiple=2)
    assert (batch.tolist(), mask.tolist()) == ([[7, 8, 9, 1], [5, 1, 1, 1]], [[1, 1, 1, 0], [1, 0, 0, 0]])

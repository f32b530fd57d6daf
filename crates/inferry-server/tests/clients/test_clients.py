"""Unmodified clients against `inferry serve` on loopback.

INFERRY is the binary. INFERRY_DATA holds zoo/minilm, from benches/peers/zoo.py, and third-party/guesslang,
from guesslang_case.py. minilm_vectors.json has texts with the vectors that sentence-transformers gives them.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import onnx
import openai
import pytest
import tritonclient.grpc
import tritonclient.http
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

CALLERS = 16
MAX_BODY = 1 << 20
DATA = Path(os.environ["INFERRY_DATA"])
CASES = {"minilm": DATA / "zoo/minilm", "guesslang": DATA / "third-party/guesslang"}
MODELS = {
    "minilm": CASES["minilm"],
    "guesslang": CASES["guesslang"] / "model",
    "affine": Path(__file__).parents[3] / "inferry-model/tests/models/affine.onnx",
}
CLI_TESTS = Path(__file__).parents[3] / "inferry-cli/tests"
ZIP_MAP = CLI_TESTS / "cases/sklearn/zip-map-multiclass"
TRANSPORTS = {"grpc": tritonclient.grpc, "http": tritonclient.http}


@contextmanager
def serve(*options, **environment):
    command = [os.environ["INFERRY"], "serve", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            line = server.stderr.readline()
            assert line.startswith("serving"), line
            yield dict(zip(["http", "grpc"], re.findall(r"127\.0\.0\.1:\d+", line)))
        finally:
            server.terminate()
        assert (server.stderr.read(), server.wait()) == ("stopped\n", 0)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoders")
    with tarfile.open(CLI_TESTS / "decoders.tar.gz") as files:
        files.extractall(folder)
    return folder / "decoders/gpt2"


@pytest.fixture(scope="module")
def addresses(decoder):
    models = [f"--model={name}={path}" for name, path in (MODELS | {"tiny": decoder, "zipmap": ZIP_MAP / "model.onnx"}).items()]
    with serve("--max-body", str(MAX_BODY), "--timeout", "300", *models) as addresses:
        yield addresses


@pytest.fixture
def channel(addresses):
    with grpc.insecure_channel(addresses["grpc"]) as channel:
        yield channel


def tensors(folder, stem):
    protos = map(onnx.load_tensor, sorted(folder.glob(f"{stem}_*.pb")))
    arrays = {}
    for proto in protos:
        is_text = proto.data_type == onnx.TensorProto.STRING
        strings = np.array(proto.string_data, object)
        arrays[proto.name] = strings.reshape(proto.dims) if is_text else onnx.numpy_helper.to_array(proto)
    return arrays


def inputs_for(module, arrays):
    inputs = []
    for name, array in arrays.items():
        inputs.append(module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    return inputs


def connect(transport, addresses):
    patience = {"network_timeout": 300} if transport == "http" else {}
    return TRANSPORTS[transport].InferenceServerClient(addresses[transport], **patience)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("model", CASES)
def test_concurrent_callers_get_the_outputs_of_the_cases(addresses, transport, model):
    spec = json.loads((CASES[model] / "case.json").read_text())
    data_sets = sorted(CASES[model].glob("test_data_set_*"))

    def call(caller):
        folder = data_sets[caller % len(data_sets)]
        with connect(transport, addresses) as client:
            result = client.infer(model, inputs_for(TRANSPORTS[transport], tensors(folder, "input")))
        expected = tensors(folder, "output")
        assert expected
        for name, want in expected.items():
            got = result.as_numpy(name)
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, spec.get("rtol", 1e-3), spec.get("atol", 1e-5))
            else:
                np.testing.assert_array_equal(got, want)

    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(call, range(CALLERS)))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_health_metadata_compression_and_errors(addresses, transport):
    module = TRANSPORTS[transport]
    with connect(transport, addresses) as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("minilm")
        assert not client.is_model_ready("other")
        assert "binary_tensor_data" in str(client.get_server_metadata())
        assert "BYTES" in str(client.get_model_metadata("guesslang"))
        option = {"grpc": "compression_algorithm", "http": "request_compression_algorithm"}[transport]
        for algorithm in ["gzip", "deflate"]:
            rows = inputs_for(module, {"x": np.zeros((1000, 2), np.float32)})
            result = client.infer("affine", rows, outputs=[module.InferRequestedOutput("y")], **{option: algorithm})
            assert result.as_numpy("y").tolist() == [[0.5, -0.5]] * 1000
            large = inputs_for(module, {"x": np.zeros((MAX_BODY, 2), np.float32)})
            with pytest.raises(InferenceServerException, match="limit|too large"):
                client.infer("affine", large, **{option: algorithm})
        with pytest.raises(InferenceServerException, match="unknown model"):
            client.infer("other", rows)
        with pytest.raises(InferenceServerException, match="expected float32"):
            client.infer("affine", inputs_for(module, {"x": np.zeros((1, 2), np.int32)}))


def test_typed_contents_get_typed_answers(channel):
    infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [1, 2]}}
    response = infer(service_pb2.ModelInferRequest(model_name="affine", id="7", inputs=[x]))
    assert (response.id, list(response.outputs[0].contents.fp32_contents)) == ("7", [7.5, 9.5])
    assert not response.raw_output_contents

    text = {"name": "inputs", "datatype": "BYTES", "shape": [1], "contents": {"bytes_contents": [b"fn main() {}"]}}
    response = infer(service_pb2.ModelInferRequest(model_name="guesslang", inputs=[text]))
    classes = tensors(CASES["guesslang"] / "test_data_set_0", "output")["classes"]
    assert (response.outputs[0].name, list(response.outputs[0].contents.bytes_contents)) == ("classes", list(classes[0]))

    for fields, code in [
        ({"inputs": [x | {"shape": [2, 2]}]}, grpc.StatusCode.INVALID_ARGUMENT),
        ({"inputs": [x], "raw_input_contents": [bytes(8)]}, grpc.StatusCode.INVALID_ARGUMENT),
        ({"inputs": [x], "model_version": "2"}, grpc.StatusCode.NOT_FOUND),
        ({"inputs": [{}] * 5000}, grpc.StatusCode.RESOURCE_EXHAUSTED),
        ({"inputs": [x], "raw_input_contents": [bytes(MAX_BODY)]}, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ]:
        with pytest.raises(grpc.RpcError) as refusal:
            infer(service_pb2.ModelInferRequest(model_name="affine", **fields))
        assert refusal.value.code() == code


def test_the_standard_health_service(channel):
    for service in ["", "inference.GRPCInferenceService"]:
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert response.status == health_pb2.HealthCheckResponse.SERVING


def test_the_openai_package_gets_the_reference_embeddings(addresses):
    case = json.loads(Path(__file__).with_name("minilm_vectors.json").read_text())
    client = openai.OpenAI(base_url=f"http://{addresses['http']}/v1", api_key="unused", max_retries=0)

    def embed(texts, **options):
        return [item.embedding for item in client.embeddings.create(model="minilm", input=texts, **options).data]

    with ThreadPoolExecutor(CALLERS) as pool:
        singly = [vectors[0] for vectors in pool.map(embed, case["texts"])]
    for vectors in [singly, embed(case["texts"]), embed(case["texts"], encoding_format="float")]:
        np.testing.assert_allclose(vectors, case["expected"], rtol=0, atol=1e-4)
    assert client.embeddings.create(model="text-embedding-3-small", input="a").model == "minilm"


def test_langchain_and_llamaindex_get_them_too(addresses):
    from langchain_openai import OpenAIEmbeddings
    from llama_index.embeddings.text_embeddings_inference import TextEmbeddingsInference

    case, url = json.loads(Path(__file__).with_name("minilm_vectors.json").read_text()), f"http://{addresses['http']}"
    langchain = OpenAIEmbeddings(base_url=f"{url}/v1", api_key="unused", check_embedding_ctx_length=False)
    llamaindex = TextEmbeddingsInference(model_name="minilm", base_url=url)
    for vectors in [langchain.embed_documents(case["texts"]), llamaindex.get_text_embedding_batch(case["texts"])]:
        np.testing.assert_allclose(vectors, case["expected"], rtol=0, atol=1e-4)


def test_chat_clients_get_the_reference_text(addresses, decoder):
    from langchain_openai import ChatOpenAI

    request, expected = (json.loads((decoder / name).read_text().split("\n")[2]) for name in ["requests.jsonl", "expected.jsonl"])
    url = f"http://{addresses['http']}/v1"
    client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0)
    options = {"model": "tiny", "max_completion_tokens": 20, **request}
    whole = client.chat.completions.create(logprobs=True, top_logprobs=3, **options)
    assert (whole.choices[0].message.content, whole.usage.completion_tokens) == (expected["text"], len(expected["tokens"]))
    assert len(whole.choices[0].logprobs.content[0].top_logprobs) == 3
    with client.chat.completions.stream(**options) as stream:
        assert "".join(event.delta for event in stream if event.type == "content.delta") == expected["text"]
    langchain = ChatOpenAI(base_url=url, api_key="unused", max_tokens=20)
    assert langchain.invoke(request["messages"]).content == expected["text"]
    with pytest.raises(openai.BadRequestError, match="tools"):
        client.chat.completions.create(tools=[{"type": "function", "function": {"name": "f"}}], **options)
    assert {model.id for model in client.models.list()} == {"minilm", "tiny"}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_configuration_and_statistics(addresses, transport):
    as_json = {"as_json": True} if transport == "grpc" else {}
    with connect(transport, addresses) as client:
        config = client.get_model_config("guesslang", **as_json)
        config = config.get("config", config)
        assert (config["platform"], config["input"][0]["data_type"]) == ("tensorflow_savedmodel", "TYPE_STRING")
        client.infer("affine", inputs_for(TRANSPORTS[transport], {"x": np.zeros((1, 2), np.float32)}))
        [stats] = client.get_inference_statistics("affine", **as_json)["model_stats"]
        assert int(stats["inference_count"]) == int(stats["inference_stats"]["success"]["count"]) > 0


def test_zipmap_s_probabilities_come_as_a_tensor(addresses):
    with connect("grpc", addresses) as client:
        result = client.infer("zipmap", inputs_for(tritonclient.grpc, tensors(ZIP_MAP / "test_data_set_0", "input")))
    expected = [list(row.values()) for row in json.loads((ZIP_MAP / "case.json").read_text())["maps"]]
    np.testing.assert_allclose(result.as_numpy("output_probability"), expected, atol=1e-5)


def test_kserve_s_clients(addresses):
    subprocess.run([sys.executable, Path(__file__).with_name("kserve_client.py"), addresses["http"], addresses["grpc"]], check=True)


def test_the_api_key_over_grpc():
    with serve(f"--model=affine={MODELS['affine']}", INFERRY_API_KEY="sesame") as addresses, connect("grpc", addresses) as client:
        assert client.is_server_live() and client.is_server_ready()
        rows = inputs_for(tritonclient.grpc, {"x": np.zeros((1, 2), np.float32)})
        for call in [partial(client.get_model_metadata, "affine"), partial(client.infer, "affine", rows)]:
            call(headers={"authorization": "Bearer sesame"})
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                call()

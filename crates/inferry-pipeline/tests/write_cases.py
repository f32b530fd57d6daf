"""Writes tiny random models to `models/`, and to `cases.jsonl` what the Python libraries answer with them.

Needs torch, onnx, transformers and sentence-transformers. A case is a model folder, with `files` written over it.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer, models, pre_tokenizers, processors

HERE = Path(__file__).parent
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "the", "ferry", "leaves", "at", "noon", "when", "query", ":"]
TEXTS = ["The ferry leaves", "", "noon", "the ferry leaves at noon " * 4, "at [SEP] noon", "when the ferry", "at at"]
QUERY = "when the ferry leaves at noon the ferry"
MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 16,
    "initializer_range": 0.6,
    "pad_token_id": 1,
}
BERT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
INPUTS = {"decoder": ["input_ids", "attention_mask", "position_ids"], "unmasked": ["input_ids"]}
TOKENIZER = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 12, "pad_token": "[PAD]"}
TOKENIZER_CONFIG = {**TOKENIZER, "cls_token": "[CLS]", "sep_token": "[SEP]", "model_input_names": BERT_INPUTS}
Json = dict[str, Any]


class Exported(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, inputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs

    def forward(self, *values: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.inputs, values)))[0]


def write_model(name: str, model: Any, folder: Path) -> None:
    """Saves the original in `folder`, and what Inferry reads of it under `models/`."""
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.add_special_tokens(WORDS[:4])
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    special = [("[CLS]", 2), ("[SEP]", 3)]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", special)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    inputs = INPUTS.get(name, BERT_INPUTS)
    config = {**TOKENIZER_CONFIG, "model_input_names": inputs[:2] if name in INPUTS else inputs}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    if name == "encoder":
        (folder / "wide").mkdir()
        (folder / "square").mkdir()
        wide = {"linear.weight": (5, 8), "linear.bias": (5,), "residual.weight": (5, 8)}
        save_file({key: torch.randn(shape) for key, shape in wide.items()}, folder / "wide/model.safetensors")
        save_file({"linear.weight": torch.randn(5, 5).bfloat16()}, folder / "square/model.safetensors")
    kept = HERE / "models" / name
    shutil.copytree(folder, kept, dirs_exist_ok=True)
    (kept / "model.safetensors").unlink()
    output = "logits" if hasattr(model, "classifier") else "last_hidden_state"
    example = torch.tensor([[1, 1, 1], [1, 1, 0]])
    torch.onnx.export(
        Exported(model, inputs).eval(),
        tuple(example.clone() for _ in inputs),
        str(kept / "model.onnx"),
        input_names=inputs,
        output_names=[output],
        dynamic_axes={name: {0: "batch", 1: "sequence"} for name in inputs},
        dynamo=False,
    )


def embedder(pooling: Json, *steps: tuple[str, str]) -> Json:
    entries = [("", "Transformer"), ("pooling", "Pooling"), *steps]
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate(entries)
    ]
    return {"modules.json": modules, "pooling/config.json": {"word_embedding_dimension": 8, **pooling}}


def cases() -> list[Json]:
    def config(model: str, **changes: Any) -> Json:
        return {"config.json": json.loads((HERE / "models" / model / "config.json").read_text()) | changes}

    def case(name: str, task: str, model: str, files: Json, **options: str) -> Json:
        return {"name": name, "task": task, "model": model, "files": files, **options}

    every, mean = embedder({"pooling_mode": MODES}), embedder({"pooling_mode": "mean"})
    switches = embedder({"pooling_mode_lasttoken": True, "pooling_mode_cls_token": True}, ("unit", "Normalize"))
    excluded = embedder({"pooling_mode": MODES, "include_prompt": False})
    dense = embedder({"pooling_mode": "cls"}, ("wide", "Dense"), ("unit", "Normalize"), ("square", "Dense")) | {
        "wide/config.json": {"in_features": 8, "out_features": 5, "use_residual": True},
        "square/config.json": {
            "in_features": 5,
            "out_features": 5,
            "bias": False,
            "use_residual": True,
            "activation_function": "torch.nn.modules.activation.GELU",
        },
    }
    settings = "config_sentence_transformers.json"
    prompts = {settings: {"prompts": {"query": "query : ", "time": "when "}, "default_prompt_name": "time"}}
    lower = {"sentence_bert_config.json": {"max_seq_length": 6, "do_lower_case": True}}
    sides = {"padding_side": "left", "truncation_side": "left"}
    left = {"tokenizer_config.json": TOKENIZER_CONFIG | sides}
    left_decoder = {"tokenizer_config.json": TOKENIZER | sides | {"eos_token": "[SEP]"}}
    identity, tanh = "torch.nn.modules.linear.Identity", "torch.nn.modules.activation.Tanh"
    newest = {
        "modules.json": mean["modules.json"][:1],
        "sentence_bert_config.json": {"transformer_task": "sequence-classification"},
        settings: prompts[settings] | {"model_type": "CrossEncoder", "activation_fn": tanh},
    }
    return [
        case("every mode", "embed", "encoder", every),
        case("switches", "embed", "encoder", switches),
        case("lower case and limit", "embed", "encoder", mean | lower),
        case("dense", "embed", "encoder", dense),
        case("default prompt", "embed", "encoder", mean | prompts),
        case("prompt not pooled", "embed", "encoder", excluded | prompts, prompt_name="query"),
        case("fewer dimensions", "embed", "encoder", switches | {settings: {"truncate_dim": 3}}),
        case("left side, absolute positions", "embed", "encoder", every | left),
        case("left side, rotary positions", "embed", "decoder", excluded | prompts | left_decoder),
        case("no mask", "embed", "unmasked", mean),
        case("softmax", "classify", "classifier", config("classifier", id2label={"0": "z", "1": 'a"', "2": "m"})),
        case("multi-label", "classify", "classifier", config("classifier", problem_type="multi_label_classification")),
        case("regression", "classify", "scorer", config("scorer", problem_type="regression")),
        case("one label", "classify", "scorer", {}),
        case("sigmoid", "rerank", "scorer", {}),
        case("first form", "rerank", "scorer", config("scorer", sbert_ce_default_activation_function=identity)),
        case("second form", "rerank", "scorer", config("scorer", sentence_transformers={"activation_fn": tanh})),
        case("third form", "rerank", "scorer", newest),
    ]


def answers(case: Json, folder: str) -> list[Any]:
    """Each text runs alone, which is the answer that any batch must give."""
    if case["task"] == "embed":
        vectors = SentenceTransformer(folder).encode(TEXTS, prompt_name=case.get("prompt_name"), batch_size=1)
        return [[round(x, 6) for x in vector] for vector in vectors.tolist()]
    if case["task"] == "rerank":
        return list(CrossEncoder(folder).predict([(QUERY, text) for text in TEXTS], batch_size=1).tolist())
    rows = transformers.pipeline("text-classification", folder, top_k=None)(TEXTS, truncation=True)
    return [{entry["label"]: entry["score"] for entry in row} for row in rows]


def main() -> None:
    torch.manual_seed(0)
    sizes: Json = {**SIZES, "attn_implementation": "eager"}
    originals = {
        "encoder": transformers.BertModel(transformers.BertConfig(**sizes)),
        "unmasked": transformers.BertModel(transformers.BertConfig(**sizes)),
        "decoder": transformers.LlamaModel(transformers.LlamaConfig(**sizes, use_cache=False)),
        "classifier": transformers.BertForSequenceClassification(transformers.BertConfig(**sizes, num_labels=3)),
        "scorer": transformers.BertForSequenceClassification(transformers.BertConfig(**sizes, num_labels=1)),
    }
    with tempfile.TemporaryDirectory() as scratch, open(HERE / "cases.jsonl", "w") as out:
        for name, model in originals.items():
            write_model(name, model, Path(scratch, name))
        for number, case in enumerate(cases()):
            folder = shutil.copytree(Path(scratch, case["model"]), Path(scratch, str(number)))
            for name, content in case["files"].items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_text(json.dumps(content))
            query = {"query": QUERY} if case["task"] == "rerank" else {}
            print(json.dumps(case | query | {"texts": TEXTS, "expected": answers(case, str(folder))}), file=out)


if __name__ == "__main__":
    main()

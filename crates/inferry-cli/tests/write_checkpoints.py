"""Write `cases/checkpoints.tar.gz`: tiny checkpoints with random weights, and what transformers makes of them.

Each `config.json` has only the keys listed here, so the architectures' defaults are tested too.
Run it with `benches/peers/requirements-export.txt` installed.
"""

import json
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from onnx import numpy_helper
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

Keys = dict[str, Any]

SIZES = {"vocab_size": 24, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12}
ENCODER = SIZES | {"max_position_embeddings": 44}
DECODER = SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 1, "eos_token_id": 2}
MODERN = SIZES | {"num_hidden_layers": 3, "local_attention": 10} | {f"{role}_token_id": 1 for role in ("pad", "bos", "eos", "cls", "sep")}
GEMMA = DECODER | {"head_dim": 8, "sliding_window": 9, "sliding_window_pattern": 2}
GPT2 = {"vocab_size": 24, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 40, "bos_token_id": 0, "eos_token_id": 2}
DEBERTA = ENCODER | {"relative_attention": True, "pos_att_type": "p2c|c2p", "position_biased_input": False}
SLIDES, FULL = "sliding_attention", "full_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}

# A name starts with the model type. Those in CLASSIFIERS have that head, and get padded batches.
CLASSIFIERS: dict[str, Keys] = {
    "bert": ENCODER,
    "roberta": ENCODER | {"id2label": {"0": "a", "1": "b", "2": "c"}},
    "xlm-roberta": ENCODER | {"pad_token_id": 3, "num_labels": 1},
    "camembert": ENCODER | {"hidden_act": "gelu_new"},
    "electra": ENCODER | {"embedding_size": 8},
    "distilbert": {"vocab_size": 24, "dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "max_position_embeddings": 40},
    "mpnet": ENCODER,
    "deberta-v2": DEBERTA | {"position_buckets": 8, "share_att_key": True, "norm_rel_ebd": "layer_norm", "conv_kernel_size": 3},
    "nomic_bert": SIZES,
    "modernbert": MODERN,
    "modernbert.mean": MODERN | {"classifier_pooling": "mean", "classifier_bias": True, "classifier_activation": "silu"},
    "llama": DECODER,
    "mistral": DECODER | {"sliding_window": 7},
    "qwen3": DECODER | {"head_dim": 8},
    "gemma3_text": GEMMA,
    "gpt2": GPT2 | {"pad_token_id": 1},
    "albert": ENCODER | {"embedding_size": 8, "num_hidden_layers": 3},
}
BARE: dict[str, Keys] = {
    **{f"bert.{name}": ENCODER | {"hidden_act": name, "num_hidden_layers": 1}
       for name in ("quick_gelu", "relu2", "leaky_relu", "mish", "hardswish", "gelu_fast", "linear")},
    "electra.plain": ENCODER | {"embedding_size": 16},
    "mpnet.long": ENCODER | {"max_position_embeddings": 160, "num_hidden_layers": 1},
    "deberta-v2.absolute": ENCODER | {"type_vocab_size": 2, "embedding_size": 8, "pos_att_type": ["c2p"]},
    "deberta-v2.unshared": DEBERTA | {"max_relative_positions": 6, "conv_kernel_size": 5, "conv_groups": 2, "conv_act": "gelu"},
    "deberta-v2.far": DEBERTA | {"position_buckets": 8, "max_relative_positions": 12, "pos_att_type": ["p2c"]},
    "nomic_bert.scaled": SIZES | {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 50.0}},
    "modernbert.biases": MODERN | {"norm_bias": True, "attention_bias": True, "mlp_bias": True, "sliding_window": 3,
                                   "global_attn_every_n_layers": 2, "local_rope_theta": 30.0},
    "modernbert.by_type": MODERN | {"layer_types": [SLIDES, FULL, SLIDES],
                                    "rope_parameters": {FULL: YARN | {"rope_theta": 90.0}, SLIDES: {"rope_type": "default"}}},
    "llama.biases": DECODER | {"attention_bias": True, "mlp_bias": True, "head_dim": 6, "num_key_value_heads": None},
    "llama.bidirectional": DECODER | {"is_causal": False},
    "llama.linear": DECODER | {"rope_theta": 100.0, "rope_scaling": {"type": "linear", "factor": 3.0}},
    "llama.llama3": DECODER | {"head_dim": 16, "rope_theta": 100.0, "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
    "llama.yarn": DECODER | {"head_dim": 16, "rope_parameters": YARN | {"rope_theta": 200.0}},
    "qwen2.yarn": DECODER | {"head_dim": 16, "rope_scaling": YARN | {"beta_fast": 8.0, "truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5}},
    "qwen2.window": DECODER | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "mistral.by_type": DECODER | {"head_dim": 4, "sliding_window": 4, "layer_types": [SLIDES, FULL]},
    "mistral.bidirectional": DECODER | {"sliding_window": 4, "is_causal": False},
    "gemma3_text.bidirectional": GEMMA | {"use_bidirectional_attention": True, "query_pre_attn_scalar": 5},
    "gemma3_text.scaled": GEMMA | {"attention_bias": True, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": DECODER | {"num_attention_heads": 2, "num_key_value_heads": 1, "partial_rotary_factor": 0.5, "sliding_window": 6},
    "gpt2.by_layer": GPT2 | {"scale_attn_by_inverse_layer_idx": True, "n_inner": 12},
}


def write_model(folder: Path, keys: Keys, auto: Any, dtype: torch.dtype, shard_size: str) -> Any:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(keys))
    model = auto.from_config(AutoConfig.from_pretrained(folder))
    for name, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        parameter.data = torch.randn_like(parameter) * 0.3 + is_gain
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "config.json").write_text(json.dumps(keys | {"architectures": [type(model).__name__]}))
    return auto.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()


def write_data(folder: Path, model: Any, mask: torch.Tensor, output: str) -> None:
    pad_id = model.config.pad_token_id or 0
    inputs = {"input_ids": torch.where(mask > 0, torch.randint(0, 24, mask.shape), pad_id), "attention_mask": mask}
    if any("token_type" in name for name, _ in model.named_parameters()):
        inputs["token_type_ids"] = torch.randint(0, 2, mask.shape)
    folder.mkdir()
    for k, (name, values) in enumerate(inputs.items()):
        (folder / f"input_{k}.pb").write_bytes(numpy_helper.from_array(values.numpy(), name).SerializeToString())
    (folder / "output_0.pb").write_bytes(numpy_helper.from_array(model(**inputs)[output].numpy(), output).SerializeToString())


def write_case(case: Path, name: str, keys: Keys, number: int) -> None:
    classifies, model_type = name in CLASSIFIERS, name.split(".")[0]
    auto = AutoModelForSequenceClassification if classifies else AutoModel
    dtype = [torch.bfloat16, torch.float16, torch.bfloat16, torch.float32][number % 4]
    model = write_model(case / "model", keys | {"model_type": model_type}, auto, dtype, "3KB" if name == "llama" else "1GB")
    masks = [torch.ones(1, 150 if name.endswith("long") else 39, dtype=torch.int64)]
    if classifies:
        masks.append((torch.arange(36) < torch.tensor([[36], [1], [17]])).long())
        masks.append(torch.tensor([[1, 1, 0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 1, 1], [1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0]]))
    for k, mask in enumerate(masks):
        write_data(case / f"test_data_set_{k}", model, mask, "logits" if classifies else "last_hidden_state")
    spec: Keys = {"rtol": 1e-4, "atol": 5e-5, "note": f"Expected outputs from transformers {transformers.__version__}."}
    if model_type == "albert":
        spec["error"] = [["albert"], ["modernbert"]]
    (case / "case.json").write_text(json.dumps(spec) + "\n")


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, keys) in enumerate((CLASSIFIERS | BARE).items()):
            torch.manual_seed(number)
            write_case(Path(scratch, name), name, keys, number)
        with tarfile.open(Path(__file__).parent / "cases/checkpoints.tar.gz", "w:gz") as archive:
            archive.add(scratch, "checkpoints", filter=lambda info: info.replace(mtime=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    main()

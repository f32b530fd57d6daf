#!/usr/bin/env python3
"""Build two language models in every engine's form, for generate_peers.py. What is there is kept.

DEST/NAME/checkpoint is the Hugging Face folder, DEST/NAME/PRECISION.gguf is llama.cpp's form, and DEST/NAME/onnx-PRECISION is
what ONNX Runtime GenAI's builder writes. `smollm2` is published. `wide` has four layers of a one-billion-parameter Llama,
with random weights, so that it is far larger than any cache.
"""

import argparse
import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import gguf
import llama_cpp
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

WIDE = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 4, "num_attention_heads": 32, "num_key_value_heads": 8}
GGUF_TYPES = {"int8": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "int4": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}
ONNX_OPTIONS = {"stored": ("fp32",), "int8": ("int8",), "int4": ("int4", "op_types_to_quantize=MatMul/Gather")}


def write_checkpoint(name: str, folder: Path) -> None:
    snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=folder, allow_patterns=["*.json", "model.safetensors"])
    if name == "wide":
        config = json.loads((folder / "config.json").read_text()) | WIDE
        torch.manual_seed(0)
        transformers.LlamaForCausalLM(transformers.LlamaConfig(**config | {"initializer_range": 0.02})).bfloat16().save_pretrained(folder)
        (folder / "config.json").write_text(json.dumps(config, indent=1))


def write_gguf(folder: Path, path: Path) -> None:
    """Float16, which llama.cpp runs faster than bfloat16. It has no vocabulary, since only speed is measured."""
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), (weight.half() if weight.ndim == 2 else weight.float()).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantise(source: Path, target: Path, kind: int) -> None:
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = kind
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)):
        sys.exit(f"llama.cpp could not write {target}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dest", type=Path)
    args = parser.parse_args()
    for name in ("smollm2", "wide"):
        root, checkpoint = args.dest / name, args.dest / name / "checkpoint"
        if (root / "complete").exists():
            continue
        shutil.rmtree(root, ignore_errors=True)
        write_checkpoint(name, checkpoint)
        write_gguf(checkpoint, root / "stored.gguf")
        for precision, kind in GGUF_TYPES.items():
            quantise(root / "stored.gguf", root / f"{precision}.gguf", kind)
        for precision, (kind, *options) in ONNX_OPTIONS.items():
            command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", checkpoint, "-o", root / f"onnx-{precision}"]
            command += ["-c", root / "scratch", "-p", kind, "-e", "cpu", "--extra_options", "hf_token=false", "prune_lm_head=true", *options]
            subprocess.run(command, check=True, capture_output=True)
        (root / "complete").touch()
        print(f"{name}: built", flush=True)


if __name__ == "__main__":
    main()

"""Write `decoders.tar.gz`: tiny language models with random weights, and what transformers writes with them.

Run it with `benches/peers/requirements-export.txt` installed.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedTokenizerFast
from write_checkpoints import DECODER, GEMMA, GPT2, LLAMA3, YARN, Keys, write_model

STORY = "The old ferry left the pier at dawn, and the café on deck sold tea to a few cold people. "
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}\n<{{ message.role }}>{{ message.content | trim }}{{ eos_token }}\n"
    "  {% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"
)
REQUESTS: list[Keys] = [
    {"prompt": "The ferry"},
    {"prompt": STORY * 3},
    {"messages": [{"role": "system", "content": "Be brief. "}, {"role": "user", "content": "Tea? ⛴ {{ 1 }}"}]},
]
NEW_TOKENS = 20
TOKENS = {"vocab_size": 288, "bos_token_id": 0, "max_position_embeddings": 512}

# A name starts with the model type.
MODELS: dict[str, Keys] = {
    "llama": DECODER | {"head_dim": 20, "rope_theta": 100.0, "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
    "mistral": DECODER | {"sliding_window": 70},
    "qwen2": DECODER | {"head_dim": 16, "tie_word_embeddings": True, "rope_scaling": YARN},
    "qwen3": DECODER | {"head_dim": 8, "num_key_value_heads": 1},
    "gemma3_text": GEMMA | {"final_logit_softcapping": 3.0},
    "phi3": DECODER | {"num_attention_heads": 2, "partial_rotary_factor": 0.5},
    "gpt2": GPT2 | {"n_positions": 512},
}
EXPORTED = ["mistral", "gpt2"]
WITH_BYTE_FALLBACK = ["llama", "gemma3_text"]


def write_tokenizer(folder: Path, has_byte_fallback: bool) -> Any:
    special = ["<s>", "<pad>", "</s>"]
    if has_byte_fallback:
        pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abcdefhiklnoprstwy", "▁t", "he", "er", "▁the"]
        merges = [("▁", "t"), ("h", "e"), ("e", "r"), ("▁t", "he")]
        tokenizer = Tokenizer(models.BPE({piece: k for k, piece in enumerate(pieces)}, merges, byte_fallback=True))
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
        tokenizer.decoder = decoders.Sequence(steps)
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=280, special_tokens=special, initial_alphabet=alphabet, show_progress=False)
        tokenizer.train_from_iterator([STORY], trainer)
    roles = dict(zip(("bos_token", "pad_token", "eos_token"), special))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE, **roles).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


def answer(model: Any, tokenizer: Any, request: Keys) -> Keys:
    if "prompt" in request:
        prompt = tokenizer(request["prompt"]).input_ids
    else:
        prompt = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True).input_ids
    given = torch.tensor([prompt])
    ids = model.generate(given, attention_mask=torch.ones_like(given), max_new_tokens=NEW_TOKENS, do_sample=False)
    logprobs = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].tolist()
    tokens = ids[0, len(prompt) :].tolist()
    text = tokenizer.decode(tokens, skip_special_tokens=True)
    return {"prompt_tokens": prompt, "tokens": tokens, "text": text, "logprobs": [round(value, 5) for value in logprobs]}


class WithPast(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, past: list[torch.Tensor]) -> Any:
        cache = DynamicCache(list(zip(past[::2], past[1::2])))
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(model: Any, checkpoint: Path, folder: Path) -> None:
    """With attention spelled out, and a cache that grows by Concat."""
    shutil.copytree(checkpoint, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    ids = torch.ones(2, 3, dtype=torch.int64)
    layers = model(torch.ones(2, 5, dtype=torch.int64), past_key_values=DynamicCache()).past_key_values.layers
    past = [part.contiguous() for layer in layers for part in (layer.keys, layer.values)]
    names = [f"{layer}.{kind}" for layer in range(len(layers)) for kind in ("key", "value")]
    rows = {0: "batch", 1: "sequence"}
    program = torch.onnx.export(
        WithPast(model).eval(),
        (ids, torch.ones(2, 8, dtype=torch.int64), ids.cumsum(1) + 4, past),
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=(rows, {0: "batch", 1: "total"}, rows, [{0: "batch", 2: "past"}] * len(past)),
        verbose=False,
    )
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces.
    program.save(folder / "model.onnx")


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, keys) in enumerate(MODELS.items()):
            torch.manual_seed(number)
            folder = Path(scratch, name)
            model = write_model(folder, keys | TOKENS | {"model_type": name}, AutoModelForCausalLM, torch.bfloat16, "1GB")
            tokenizer = write_tokenizer(folder, name in WITH_BYTE_FALLBACK)
            model.generation_config.repetition_penalty = 1.4
            model.generation_config.save_pretrained(folder)
            for file, rows in (("requests", REQUESTS), ("expected", [answer(model, tokenizer, it) for it in REQUESTS])):
                (folder / f"{file}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            if name in EXPORTED:
                export(model, folder, Path(scratch, f"{name}.onnx"))
        with tarfile.open(Path(__file__).parent / "decoders.tar.gz", "w:gz") as archive:
            archive.add(scratch, "decoders", filter=lambda info: info.replace(mtime=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    main()

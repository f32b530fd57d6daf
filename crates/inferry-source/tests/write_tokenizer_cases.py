"""Writes tiny tokenizers to `tokenizer_cases.jsonl`, with the tokens that transformers gives under many settings.

Needs transformers. A line is a `tokenizer.json`, and cases that each put some `files` beside it.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

Json = dict[str, Any]
CORPUS = ["The Ferry leaves the café at 12, the ferry's cafe 渡船。 a  b ``quay'' aaaa 1234\n"] * 4
TEXTS = [" The  Ferry's café\n渡船 ``at'' 12 ", "a [SEP] b <mask> </s>the quay <new> at noon é?"]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]


def trained(model: Any, trainer: Any, normalizer: Any, pre_tokenizer: Any) -> Json:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(CORPUS, trainer)
    frame = [("[CLS]", 6), ("[SEP]", 7)]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", frame)
    return dict(json.loads(tokenizer.to_str()))


def case(name: str | None, arguments: Json | None = None, files: Json | None = None, **keys: Any) -> Json:
    named = {"tokenizer_class": name} if name else {}
    return {"files": {"tokenizer_config.json": named | keys, **(files or {})}, "arguments": arguments or {}}


def variants(name: str, **switches: bool) -> list[Json]:
    return [case(name), *(case(name, None, None, **{key: value}) for key, value in switches.items())]


def word_piece_cases() -> list[Json]:
    def of_type(model_type: str, **keys: str) -> Json:
        return {"config.json": {"model_type": model_type, **keys}}

    generic = "PreTrainedTokenizerFast"
    switches = {"do_lower_case": False, "strip_accents": False, "tokenize_chinese_chars": False}
    detailed = {"__type": "AddedToken", "content": "</s>"}
    decoder = {"7": {"content": "[SEP]", "special": True}, "900": {"content": "at noon", "normalized": True}}
    return [
        *variants("BertTokenizer", **switches, split_special_tokens=True),
        *variants("MPNetTokenizer", do_lower_case=False),
        *variants(generic, do_lower_case=True, split_special_tokens=True, add_eos_token=True),
        case("DistilBertTokenizerFast"),
        case("ElectraTokenizer", do_lower_case=False, strip_accents=True),
        case("BertTokenizer", model_input_names=["input_ids", "attention_mask"]),
        case("BertTokenizer", cls_token="<s>", sep_token=detailed, unk_token="<unk>"),
        case("BertTokenizer", added_tokens_decoder=decoder),
        case("BertTokenizer", {"do_lower_case": False}, do_lower_case=True),
        case("BertTokenizer", files={"special_tokens_map.json": {"cls_token": "<s>"}}, cls_token="[CLS]"),
        case("BertTokenizer", files={"added_tokens.json": {"<new>": 900}}),
        case("BertTokenizer", files=of_type("modernbert")),
        case(None, files=of_type("bert")),
        case(None, files=of_type("bert", tokenizer_class="MPNetTokenizer")),
        case(generic, files=of_type("bert"), model_input_names=["input_ids", "token_type_ids"]),
        case(generic, added_tokens_decoder=decoder),
        case(generic, additional_special_tokens=["<new>"]),
        case(generic, extra_special_tokens={"new_token": "<new>"}),
        case(generic, {"add_eos_token": True}, eos_token="</s>", bos_token="<s>"),
    ]


def groups() -> list[tuple[Json, list[Json]]]:
    options: Json = {"special_tokens": SPECIAL, "show_progress": False}
    cased = normalizers.BertNormalizer(lowercase=False)
    word_piece = models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer(vocab_size=90, **options)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    byte_level = models.BPE(), trainers.BpeTrainer(vocab_size=310, initial_alphabet=alphabet, **options)
    unigram = models.Unigram(), trainers.UnigramTrainer(vocab_size=70, unk_token="<unk>", **options)
    merges = models.BPE(unk_token="<unk>"), trainers.BpeTrainer(vocab_size=70, **options)
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    with_bytes = trained(*merges, marks, None)
    vocabulary = with_bytes["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    return [
        (trained(*word_piece, cased, pre_tokenizers.BertPreTokenizer()), word_piece_cases()),
        (
            trained(*byte_level, None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
            [
                *variants("RobertaTokenizer", add_prefix_space=True),
                *variants("GPT2Tokenizer", add_prefix_space=True),
                *(case(f"{name}Tokenizer") for name in ["Deberta", "GPTNeoX", "Qwen2", "Llama"]),
            ],
        ),
        (
            trained(*unigram, normalizers.NFKC(), pre_tokenizers.Metaspace()),
            [
                *variants("XLMRobertaTokenizer", add_prefix_space=False),
                *variants("DebertaV2Tokenizer", do_lower_case=True, add_prefix_space=False),
                *variants("AlbertTokenizer", do_lower_case=False, keep_accents=True),
                *(case(name) for name in ["CamembertTokenizer", "T5Tokenizer", "TokenizersBackend"]),
            ],
        ),
        (
            with_bytes,
            [
                *variants("LlamaTokenizer", legacy=True, add_prefix_space=False),
                *(case(name) for name in ["GemmaTokenizer", "TokenizersBackend"]),
            ],
        ),
    ]


def answer(definition: Json, settings: Json) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (settings["files"] | {"tokenizer.json": definition}).items():
            Path(folder, name).write_text(json.dumps(content))
        tokenizer = AutoTokenizer.from_pretrained(folder, **settings["arguments"])
    pair = tokenizer(*TEXTS)
    return {"single": tokenizer(TEXTS[0])["input_ids"], "pair": pair["input_ids"], "types": pair.get("token_type_ids")}


def main() -> None:
    with open(Path(__file__).with_name("tokenizer_cases.jsonl"), "w") as out:
        for definition, cases in groups():
            answered = [settings | answer(definition, settings) for settings in cases]
            line = {"tokenizer": definition, "texts": TEXTS, "cases": answered}
            print(json.dumps(line, separators=(",", ":")), file=out)


if __name__ == "__main__":
    main()

//! transformers' tokenizer classes.
//!
//! Most classes take little but the vocabulary from `tokenizer.json`. They build their own steps
//! from keys of `tokenizer_config.json`, and from their own defaults where a key is absent.

use serde_json::{Value, json};

use super::config::{TokenizerConfig, is_set};
use super::cuts::QWEN2_WORDS;
use super::definition::Definition;
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    /// No file names a class or a model type, so `tokenizer.json` is all that there is to go by.
    Unstated,
    /// transformers runs `tokenizer.json` as it is.
    Generic,
    /// A class that is not listed here. Its `tokenizer.json` stands for it, unless a key disagrees.
    Other,
    Albert,
    Bert,
    Camembert,
    Deberta,
    DebertaV2,
    DistilBert,
    Gemma,
    Gpt2,
    GptNeoX,
    Llama,
    MpNet,
    Qwen2,
    Roberta,
    T5,
    XlmRoberta,
}

/// Each class, its names without `Tokenizer`, and the model types that imply it.
#[rustfmt::skip]
const CLASSES: [(Class, &[&str], &[&str]); 16] = [
    (Class::Generic, &["PreTrained", "TokenizersBackend", "PythonBackend"], &[]),
    (Class::Albert, &["Albert"], &["albert", "yoso"]),
    (Class::Bert,
        &["Bert", "ConvBert", "Electra", "LayoutLM", "Lxmert", "MobileBert", "SqueezeBert",
            "DPRContextEncoder", "DPRQuestionEncoder"],
        &["bert", "convbert", "distilbert", "electra", "ernie", "layoutlm", "megatron-bert",
            "mobilebert", "nomic_bert", "squeezebert"]),
    (Class::Camembert, &["Camembert"], &["camembert"]),
    (Class::Deberta, &["Deberta"], &["deberta"]),
    (Class::DebertaV2, &["DebertaV2"], &["deberta-v2"]),
    (Class::DistilBert, &["DistilBert"], &[]),
    (Class::Gemma, &["Gemma"], &["gemma", "gemma2", "gemma3", "gemma3_text"]),
    (Class::Gpt2, &["GPT2"], &["gpt2", "gpt_neo", "gptj", "opt", "phi"]),
    (Class::GptNeoX, &["GPTNeoX"], &["gpt_neox", "mpt", "olmo"]),
    (Class::Llama, &["Llama"], &[]),
    (Class::MpNet, &["MPNet"], &["mpnet"]),
    (Class::Qwen2, &["Qwen2"], &["qwen2", "qwen2_moe", "qwen3", "qwen3_moe"]),
    (Class::Roberta, &["Roberta", "Bart", "LED", "Longformer", "Mvp"],
        &["roberta", "bart", "data2vec-text", "ibert", "longformer", "roberta-prelayernorm"]),
    (Class::T5, &["T5"], &["t5", "mt5"]),
    (Class::XlmRoberta, &["XLMRoberta"], &["xlm-roberta", "gte", "jina_embeddings_v3", "xmod"]),
];

/// For these model types transformers disregards the class that the files name.
const DECIDED_BY_MODEL_TYPE: [&str; 9] = [
    "granite",
    "mistral",
    "mixtral",
    "modernbert",
    "modernbert-decoder",
    "nystromformer",
    "phi3",
    "qwen2",
    "xlm-roberta-xl",
];

/// What SentencePiece writes for a space.
const SPACE_MARK: &str = "▁";

impl Class {
    /// The class that `AutoTokenizer` chooses.
    pub(super) fn of(config: &TokenizerConfig, definition: &Definition<'_>) -> Class {
        let class = Class::named_by(config);
        let is_byte_level = definition.step("pre_tokenizer", "ByteLevel").is_some();
        if class == Class::Llama && is_byte_level { Class::Generic } else { class }
    }

    /// The class that the settings name or imply.
    pub(super) fn named_by(config: &TokenizerConfig) -> Class {
        let model_type = config.model_type.as_deref();
        let is_decided = model_type.is_some_and(|name| DECIDED_BY_MODEL_TYPE.contains(&name));
        match (config.tokenizer_class.as_deref().filter(|_| !is_decided), model_type) {
            (Some(name), _) => {
                let name = name.trim_end_matches("Fast").trim_end_matches("Tokenizer");
                let row = CLASSES.iter().find(|(_, names, _)| names.contains(&name));
                row.map_or(Class::Other, |row| row.0)
            }
            (None, Some(model_type)) => {
                let row = CLASSES.iter().find(|(_, _, types)| types.contains(&model_type));
                row.map_or(if is_decided { Class::Generic } else { Class::Other }, |row| row.0)
            }
            (None, None) => Class::Unstated,
        }
    }

    pub(super) fn is_rebuilt(self) -> bool {
        !matches!(self, Class::Unstated | Class::Generic | Class::Other)
    }

    /// Whether `model_input_names` has `token_type_ids` by default.
    pub(super) fn gives_token_types(self) -> bool {
        matches!(self, Class::Unstated | Class::Bert | Class::Deberta | Class::DebertaV2)
    }

    /// The special tokens that hold where the settings name none.
    #[rustfmt::skip]
    pub(super) fn default_tokens(self) -> &'static [(&'static str, &'static str)] {
        use Class::*;
        const END: &str = "<|endoftext|>";
        match self {
            Unstated | Generic | Other => &[],
            Bert | DistilBert => &[("unk_token", "[UNK]"), ("sep_token", "[SEP]"),
                ("pad_token", "[PAD]"), ("cls_token", "[CLS]"), ("mask_token", "[MASK]")],
            Deberta | DebertaV2 => &[("bos_token", "[CLS]"), ("eos_token", "[SEP]"),
                ("unk_token", "[UNK]"), ("sep_token", "[SEP]"), ("pad_token", "[PAD]"),
                ("cls_token", "[CLS]"), ("mask_token", "[MASK]")],
            Albert => &[("bos_token", "[CLS]"), ("eos_token", "[SEP]"), ("unk_token", "<unk>"),
                ("sep_token", "[SEP]"), ("pad_token", "<pad>"), ("cls_token", "[CLS]"),
                ("mask_token", "[MASK]")],
            MpNet => &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "[UNK]"),
                ("sep_token", "</s>"), ("pad_token", "<pad>"), ("cls_token", "<s>"),
                ("mask_token", "<mask>")],
            Camembert | Roberta | XlmRoberta => &[("bos_token", "<s>"), ("eos_token", "</s>"),
                ("unk_token", "<unk>"), ("sep_token", "</s>"), ("pad_token", "<pad>"),
                ("cls_token", "<s>"), ("mask_token", "<mask>")],
            Gemma => &[("bos_token", "<bos>"), ("eos_token", "<eos>"), ("unk_token", "<unk>"),
                ("pad_token", "<pad>"), ("mask_token", "<mask>")],
            Gpt2 => &[("bos_token", END), ("eos_token", END), ("unk_token", END)],
            GptNeoX => &[("bos_token", END), ("eos_token", END), ("unk_token", END),
                ("pad_token", "<|padding|>")],
            Qwen2 => &[("eos_token", END), ("unk_token", END), ("pad_token", END)],
            Llama => &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")],
            T5 => &[("eos_token", "</s>"), ("unk_token", "<unk>"), ("pad_token", "<pad>")],
        }
    }

    /// Puts this class's normaliser, pre-tokeniser and model options in place of the file's.
    pub(super) fn rebuild(
        self,
        definition: &mut Definition<'_>,
        config: &TokenizerConfig,
    ) -> Result<()> {
        let Some(model) = self.model(config, definition) else {
            return if self == Class::Generic {
                Ok(())
            } else {
                check_agreement(definition, config)
            };
        };
        if model["type"] != definition.model_type() {
            return Err(error::unsupported(format!(
                "it has a {} model, but the tokenizer_class, {self:?}, builds a {}; \
                 the class TokenizersBackend runs the file as it is",
                definition.model_type(),
                model["type"]
            )));
        }
        definition.model.options = model;
        let normalizers = self.normalizers(config, definition.step("normalizer", "Precompiled"));
        definition.steps["normalizer"] = sequence("normalizers", normalizers);
        definition.steps["pre_tokenizer"] = sequence("pretokenizers", self.pre_tokenizers(config)?);
        // The newer form of the file keeps a part of the pre-tokeniser here.
        definition.steps.as_object_mut().and_then(|steps| steps.remove("piece_normalizer"));
        Ok(())
    }

    fn model(self, config: &TokenizerConfig, definition: &Definition<'_>) -> Option<Value> {
        use Class::*;
        let unknown = config.token("unk_token", self).map(|token| token.content);
        let unknown_id = || definition.unigram_id(unknown.as_deref()?);
        let unigram =
            |unk_id| json!({ "type": "Unigram", "unk_id": unk_id, "byte_fallback": false });
        Some(match self {
            Unstated | Generic | Other => return None,
            Bert | DistilBert | MpNet => json!({
                "type": "WordPiece",
                "unk_token": unknown,
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
            }),
            Albert => unigram(1),
            T5 => unigram(2),
            XlmRoberta => unigram(3),
            Camembert => unigram(unknown_id().unwrap_or(0)),
            DebertaV2 => unigram(unknown_id().unwrap_or(1)),
            Deberta | Gpt2 | GptNeoX | Qwen2 | Roberta => json!({ "type": "BPE" }),
            Gemma | Llama => json!({
                "type": "BPE",
                "unk_token": unknown.filter(|_| self == Gemma),
                "fuse_unk": true,
                "byte_fallback": true,
            }),
        })
    }

    /// `charsmap` is the file's table of SentencePiece's replacements.
    fn normalizers(self, config: &TokenizerConfig, charsmap: Option<&Value>) -> Vec<Value> {
        use Class::*;
        let is_on = |key, default| config.switch(key).unwrap_or(default);
        let replace = |pattern, by| json!({ "type": "Replace", "pattern": pattern, "content": by });
        let strip_end = json!({ "type": "Strip", "strip_left": false, "strip_right": true });
        let mut steps = Vec::new();
        match self {
            Bert | DistilBert | MpNet => steps.push(json!({
                "type": "BertNormalizer",
                "clean_text": true,
                "handle_chinese_chars": is_on("tokenize_chinese_chars", true),
                "strip_accents": config.switch("strip_accents"),
                "lowercase": is_on("do_lower_case", true),
            })),
            Albert => {
                steps.extend(["``", "''"].map(|quote| replace(json!({ "String": quote }), "\"")));
                if !is_on("keep_accents", false) {
                    steps.extend([step("NFKD"), step("StripAccents")]);
                }
                steps.extend(is_on("do_lower_case", true).then(|| step("Lowercase")));
                steps.extend(charsmap.cloned());
            }
            DebertaV2 => {
                steps.extend(is_on("do_lower_case", false).then(|| step("Lowercase")));
                steps.extend(match charsmap {
                    Some(charsmap) => [charsmap.clone(), strip_end, replace(regex(" {2,}"), " ")],
                    None => [replace(regex(r"\s{2,}|[\n\r\t]"), " "), step("NFC"), strip_end],
                });
            }
            Camembert | T5 | XlmRoberta => steps.extend(charsmap.cloned()),
            GptNeoX | Qwen2 => steps.push(step("NFC")),
            Gemma => steps.push(replace(json!({ "String": " " }), SPACE_MARK)),
            Deberta | Gpt2 | Llama | Roberta | Unstated | Generic | Other => {}
        }
        steps
    }

    fn pre_tokenizers(self, config: &TokenizerConfig) -> Result<Vec<Value>> {
        use Class::*;
        let is_on = |key, default| config.switch(key).unwrap_or(default);
        let prefix_space = |default| is_on("add_prefix_space", default);
        let split = |pattern, behavior| json!({ "type": "Split", "pattern": pattern, "behavior": behavior, "invert": false });
        let metaspace = |scheme, split| json!({ "type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": scheme, "split": split });
        let byte_level = |prefix_space, use_regex| json!({ "type": "ByteLevel", "add_prefix_space": prefix_space, "use_regex": use_regex });
        let refuse = |key| Err(error::unsupported(format!("{key} cannot be applied to it")));
        Ok(match self {
            Bert | DistilBert | MpNet => vec![step("BertPreTokenizer")],
            // Here transformers takes null for false, and only a key that is absent for true.
            Albert | Camembert | XlmRoberta if !is_true_or_absent(config, "add_prefix_space") => {
                let at_marks = split(json!({ "String": SPACE_MARK }), "MergedWithNext");
                vec![step("WhitespaceSplit"), at_marks]
            }
            Albert | Camembert | T5 | XlmRoberta => {
                vec![step("WhitespaceSplit"), metaspace("always", true)]
            }
            DebertaV2 if is_on("split_by_punct", false) => return refuse("split_by_punct"),
            DebertaV2 if is_true_or_absent(config, "add_prefix_space") => {
                vec![metaspace("always", true)]
            }
            DebertaV2 => vec![metaspace("first", true)],
            Deberta | Gpt2 | GptNeoX | Roberta => vec![byte_level(prefix_space(false), true)],
            Qwen2 if prefix_space(false) => return refuse("add_prefix_space"),
            Qwen2 => vec![split(regex(QWEN2_WORDS), "Isolated"), byte_level(false, false)],
            Llama if !prefix_space(true) => vec![metaspace("never", false)],
            Llama => {
                vec![metaspace(if is_on("legacy", false) { "always" } else { "first" }, false)]
            }
            Gemma | Unstated | Generic | Other => Vec::new(),
        })
    }
}

fn is_true_or_absent(config: &TokenizerConfig, key: &str) -> bool {
    config.others.get(key).is_none_or(|value| is_set(Some(value)))
}

/// Refuses a key that asks an unknown class for other steps than `tokenizer.json` has.
fn check_agreement(definition: &Definition<'_>, config: &TokenizerConfig) -> Result<()> {
    let has = |kind| definition.step("normalizer", kind).is_some();
    let bert = definition.step("normalizer", "BertNormalizer").unwrap_or(&Value::Null);
    let lower_cases = has("Lowercase") || bert["lowercase"] == true;
    let strips_accents =
        has("StripAccents") || bert["strip_accents"].as_bool().unwrap_or(bert["lowercase"] == true);
    let prefix_space = |kind| {
        let step = definition.step("pre_tokenizer", kind)?;
        Some(step["add_prefix_space"].as_bool().unwrap_or(step["prepend_scheme"] != "never"))
    };
    let in_file = [
        ("do_lower_case", Some(lower_cases)),
        ("strip_accents", Some(strips_accents)),
        ("keep_accents", Some(!strips_accents)),
        ("tokenize_chinese_chars", bert["handle_chinese_chars"].as_bool()),
        ("add_prefix_space", prefix_space("ByteLevel").or(prefix_space("Metaspace"))),
    ];
    let differs = |(key, done): &(&str, Option<bool>)| {
        config.switch(key).zip(*done).is_some_and(|(asked, done)| asked != done)
    };
    let auto_map = config.others.get("auto_map");
    let has_own_code =
        auto_map.is_some_and(|map| map.is_array() || map.get("AutoTokenizer").is_some());
    let segmenter = config.others.get("word_tokenizer_type").filter(|kind| *kind != "basic");
    let key = match in_file.into_iter().find(differs) {
        Some((key, _)) => key,
        None if has_own_code && config.tokenizer_class.is_some() => "auto_map",
        None if segmenter.is_some() => "word_tokenizer_type",
        None => return Ok(()),
    };
    Err(error::unsupported(format!(
        "{key} in the tokenizer's settings asks for other steps than this file has, and its \
         tokenizer_class is not one that can be rebuilt"
    )))
}

fn step(kind: &str) -> Value {
    json!({ "type": kind })
}

fn regex(pattern: &str) -> Value {
    json!({ "Regex": { "pattern": pattern, "syntax": "oniguruma" } })
}

fn sequence(key: &str, mut steps: Vec<Value>) -> Value {
    match steps.len() {
        0 | 1 => steps.pop().unwrap_or_default(),
        _ => json!({ "type": "Sequence", key: steps }),
    }
}

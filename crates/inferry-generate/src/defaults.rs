//! What a model's files say about generating with it.

use inferry_source::{Store, error};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Result, Settings};

const GENERATION: &str = "generation_config.json";
const GENAI: &str = "genai_config.json";
const MODEL: &str = "config.json";

/// transformers' default.
const TOP_K: usize = 50;

/// The keys that change which tokens are written but that cannot be obeyed, by the value at which
/// they do nothing. Null, false and an empty list do nothing either.
const REFUSED: [(f64, &[&str]); 3] = [
    (
        0.0,
        &[
            "diversity_penalty",
            "encoder_no_repeat_ngram_size",
            "epsilon_cutoff",
            "eta_cutoff",
            "min_length",
            "min_new_tokens",
            "no_repeat_ngram_size",
            "penalty_alpha",
        ],
    ),
    (
        1.0,
        &[
            "encoder_repetition_penalty",
            "guidance_scale",
            "num_beam_groups",
            "num_beams",
            "num_return_sequences",
            "typical_p",
        ],
    ),
    (
        f64::NAN,
        &[
            "bad_words_ids",
            "begin_suppress_tokens",
            "constraints",
            "dola_layers",
            "exponential_decay_length_penalty",
            "force_words_ids",
            "forced_bos_token_id",
            "forced_eos_token_id",
            "max_time",
            "remove_invalid_values",
            "sequence_bias",
            "suppress_tokens",
            "token_healing",
            "top_h",
            "watermarking_config",
        ],
    ),
];

/// What the names of a context's length are, in `config.json`.
const CONTEXT_KEYS: [&str; 2] = ["max_position_embeddings", "n_positions"];

pub(crate) struct Defaults {
    pub(crate) settings: Settings,
    pub(crate) context_length: Option<usize>,
    /// The graph's file, where GenAI's settings name one.
    pub(crate) graph: Option<String>,
}

#[derive(Deserialize)]
struct Stated {
    max_new_tokens: Option<usize>,
    max_length: Option<usize>,
    do_sample: Option<bool>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repetition_penalty: Option<f32>,
    /// GenAI's. A negative one is none.
    random_seed: Option<i64>,
    stop_strings: Option<OneOrMore<String>>,
    eos_token_id: Option<OneOrMore<u32>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

fn all<T>(stated: Option<OneOrMore<T>>) -> Vec<T> {
    match stated {
        None => Vec::new(),
        Some(OneOrMore::One(one)) => vec![one],
        Some(OneOrMore::More(more)) => more,
    }
}

impl Defaults {
    /// The settings are those of the first of GenAI's file, transformers' and the model's own.
    pub(crate) fn read(store: &Store) -> Result<Defaults> {
        let model: Value = store.json(MODEL)?.unwrap_or_default();
        let genai: Value = store.rare_json(GENAI)?.unwrap_or_default();
        let (file, keys) = if let Some(search) = genai["search"].as_object() {
            let mut keys = search.clone();
            keys.insert("eos_token_id".into(), genai["model"]["eos_token_id"].clone());
            (GENAI, keys)
        } else if let Some(keys) = store.json(GENERATION)? {
            (GENERATION, keys)
        } else {
            (MODEL, model.as_object().cloned().unwrap_or_default())
        };
        if let Some(key) = refused_key(&keys) {
            return Err(
                store.unsupported(file, format_args!("{key} = {} cannot be applied", keys[key]))
            );
        }
        let stated =
            Stated::deserialize(Value::from(keys)).map_err(|why| store.malformed(file, why))?;
        let settings = stated.into_settings();
        settings.check().map_err(|why| store.malformed(file, why))?;
        let context_length = match genai["model"]["context_length"].as_u64() {
            None => context_length(&model)?,
            stated => stated.map(|length| length as usize),
        };
        let graph = genai["model"]["decoder"]["filename"].as_str().map(String::from);
        Ok(Defaults { settings, context_length, graph })
    }
}

fn refused_key(keys: &Map<String, Value>) -> Option<&'static str> {
    let does_nothing = |value: &Value, neutral| {
        value.as_f64() == Some(neutral) || [json!(null), json!(false), json!([])].contains(value)
    };
    let is_quantised = keys.get("cache_implementation").is_some_and(|kind| kind == "quantized");
    let mut refused = REFUSED.iter().flat_map(|(neutral, names)| {
        names
            .iter()
            .filter(|name| keys.get(**name).is_some_and(|value| !does_nothing(value, *neutral)))
    });
    refused.next().copied().or(is_quantised.then_some("cache_implementation"))
}

/// The stated positions, or those that YaRN stretches the original context to if they are more.
fn context_length(model: &Value) -> Result<Option<usize>> {
    let Some(stated) = CONTEXT_KEYS.iter().map(|key| &model[key]).find(|value| !value.is_null())
    else {
        return Ok(None);
    };
    let positions = stated.as_u64().filter(|positions| *positions > 0);
    let positions =
        positions.ok_or_else(|| error::invalid(format!("{MODEL} has {stated} positions")))?;
    let stretched = ["rope_scaling", "rope_parameters"].iter().find_map(|key| {
        let rope = Some(&model[key])
            .filter(|rope| rope["rope_type"] == "yarn" || rope["type"] == "yarn")?;
        Some(rope["original_max_position_embeddings"].as_f64()? * rope["factor"].as_f64()?)
    });
    Ok(Some((positions as usize).max(stretched.unwrap_or(0.0) as usize)))
}

impl Stated {
    fn into_settings(self) -> Settings {
        Settings {
            max_new_tokens: self.max_new_tokens,
            max_length: self.max_length,
            temperature: if self.do_sample == Some(true) {
                self.temperature.unwrap_or(1.0)
            } else {
                0.0
            },
            top_k: self.top_k.unwrap_or(TOP_K),
            top_p: self.top_p.unwrap_or(1.0),
            min_p: self.min_p.unwrap_or(0.0),
            repetition_penalty: self.repetition_penalty.unwrap_or(1.0),
            seed: self.random_seed.and_then(|seed| seed.try_into().ok()),
            stop: all(self.stop_strings),
            end_tokens: all(self.eos_token_id),
            logprobs: false,
            prompt_logprobs: false,
            top_logprobs: 0,
            json_schema: None,
        }
    }
}

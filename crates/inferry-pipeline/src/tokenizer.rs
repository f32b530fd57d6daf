//! From a text to token ids, cut where the model's settings say.

use serde::Deserialize;
use tokenizers::{EncodeOptions, Encoding, Override, TruncationDirection, TruncationParams};

use crate::source::Store;
use crate::{Error, Result, Source};

/// transformers writes 1e30 for a tokenizer with no limit.
const LARGEST_REAL_LIMIT: f64 = 1e9;

#[derive(Default, Deserialize)]
struct SentenceConfig {
    max_seq_length: Option<usize>,
    do_lower_case: Option<bool>,
}

#[derive(Default, Deserialize)]
struct TokenizerConfig {
    model_max_length: Option<f64>,
    truncation_side: Option<Side>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Left,
    Right,
}

#[derive(Deserialize)]
struct ModelConfig {
    max_position_embeddings: Option<usize>,
}

/// One text's tokens, special ones included, with no padding.
pub(crate) struct Tokens {
    pub(crate) encoding: Encoding,
    pub(crate) truncated: bool,
}

pub(crate) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    lower_case: bool,
    direction: TruncationDirection,
    pub(crate) max_tokens: usize,
}

impl Tokenizer {
    /// Reads the files whose names start with `prefix`. `max_tokens` replaces the stated limit.
    pub(crate) fn load(source: &Source, prefix: &str, max_tokens: Option<usize>) -> Result<Self> {
        let Source { weights, settings } = source;
        let file = format!("{prefix}tokenizer.json");
        let text = weights.text(&file)?.ok_or_else(|| weights.missing(&file))?;
        let inner = tokenizers::from_str(&text).map_err(|why| weights.malformed(&file, why))?;
        let sentence: SentenceConfig =
            settings.json(&format!("{prefix}sentence_bert_config.json"))?.unwrap_or_default();
        let config: TokenizerConfig =
            weights.json(&format!("{prefix}tokenizer_config.json"))?.unwrap_or_default();
        let max_tokens = match max_tokens.or(sentence.max_seq_length) {
            Some(stated) => stated,
            None => architecture_limit(weights, prefix, &config)?,
        };
        let direction = match config.truncation_side {
            Some(Side::Left) => TruncationDirection::Left,
            Some(Side::Right) | None => TruncationDirection::Right,
        };
        let lower_case = sentence.do_lower_case.unwrap_or(false);
        let tokenizer = Tokenizer { inner, lower_case, direction, max_tokens };
        let special = tokenizer.encode_up_to("", usize::MAX)?.len();
        if max_tokens <= special {
            return Err(Error::BadInput(format!(
                "a limit of {max_tokens} tokens leaves no room for text beside {special} special tokens"
            )));
        }
        Ok(tokenizer)
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Tokens> {
        let lowered = self.lower_case.then(|| text.to_lowercase());
        let text = lowered.as_deref().unwrap_or(text);
        // An encoding does not tell whether it was cut, but room for one more token does.
        let encoding = self.encode_up_to(text, self.max_tokens.saturating_add(1))?;
        if encoding.len() <= self.max_tokens {
            return Ok(Tokens { encoding, truncated: false });
        }
        Ok(Tokens { encoding: self.encode_up_to(text, self.max_tokens)?, truncated: true })
    }

    /// The padding and truncation in `tokenizer.json` are left over from its last use, so they go.
    fn encode_up_to(&self, text: &str, limit: usize) -> Result<Encoding> {
        let truncation = TruncationParams::new(limit).with_direction(self.direction);
        let options =
            EncodeOptions::default().with_padding(Override::Off).with_truncation(truncation);
        let failed = |why: String| Error::BadInput(format!("cannot tokenise a text: {why}"));
        let encodings = self.inner.encode(text, &options).wait();
        let mut encodings = encodings.map_err(|error| failed(error.to_string()))?;
        encodings.pop().ok_or_else(|| failed("the tokenizer gave no result".into()))
    }
}

/// The tokenizer's limit, within the model's positions. Those alone do not give one, because some
/// architectures reserve a few.
fn architecture_limit(store: &Store, prefix: &str, config: &TokenizerConfig) -> Result<usize> {
    let stated = config.model_max_length.filter(|limit| *limit < LARGEST_REAL_LIMIT);
    let limit = stated.ok_or(Error::MaxTokensNotStated)? as usize;
    let model = store.json::<ModelConfig>(&format!("{prefix}config.json"))?;
    Ok(model.and_then(|model| model.max_position_embeddings).map_or(limit, |most| most.min(limit)))
}

//! From a text or a pair to token ids, cut where the model's settings say.

use serde_json::{Value, json};
use tokenizers::{
    EncodeOptions, Encoding, Inputs, Override, PaddingDirection, TruncationDirection,
    TruncationParams,
};

use crate::config::{Config, Side, Token};
use crate::source::Store;
use crate::{Error, Result};

/// The tokens of one text or pair, special ones included, with no padding.
pub(crate) struct Tokens {
    pub(crate) encoding: Encoding,
    pub(crate) truncated: bool,
}

/// How a model's texts are brought to one length.
#[derive(Clone, Copy)]
pub(crate) struct Padding {
    pub(crate) id: u32,
    pub(crate) side: Side,
}

pub(crate) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    direction: TruncationDirection,
    pub(crate) max_tokens: usize,
}

impl Tokenizer {
    pub(crate) fn load(store: &Store, config: &Config, max_tokens: usize) -> Result<Tokenizer> {
        let file = format!("{}tokenizer.json", config.prefix);
        let mut text = store.text(&file)?.ok_or_else(|| store.missing(&file))?;
        if config.sentence.do_lower_case == Some(true) {
            text = with_lower_casing(&text).map_err(|why| store.malformed(&file, why))?;
        }
        let inner = tokenizers::from_str(&text).map_err(|why| store.malformed(&file, why))?;
        let direction = match config.tokenizer.truncation_side {
            Some(Side::Left) => TruncationDirection::Left,
            Some(Side::Right) => TruncationDirection::Right,
            None => inner.get_truncation().map(|stored| stored.direction).unwrap_or_default(),
        };
        Ok(Tokenizer { inner, direction, max_tokens })
    }

    pub(crate) fn truncates_left(&self) -> bool {
        self.direction == TruncationDirection::Left
    }

    /// Refuses a limit that the special tokens around `empty`, a text or a pair, fill by themselves.
    pub(crate) fn check_room(&self, empty: impl Into<Inputs>) -> Result<()> {
        let (limit, special) = (self.max_tokens, self.encode_up_to(empty, usize::MAX)?.len());
        if limit <= special {
            return Err(Error::BadInput(format!(
                "a limit of {limit} tokens leaves no room for text beside {special} special tokens"
            )));
        }
        Ok(())
    }

    /// The graph's own pad id comes first, because a graph may look for it among the ids.
    pub(crate) fn padding(&self, config: &Config) -> Option<Padding> {
        let stored = self.inner.get_padding();
        let of_graph = config.model.pad_token_id.and_then(|id| id.try_into().ok());
        let of_token = || {
            let (Token::Plain(content) | Token::Detailed { content }) =
                config.tokenizer.pad_token.as_ref()?;
            self.inner.token_to_id(content)
        };
        let id = of_graph.or_else(of_token).or(stored.map(|stored| stored.pad_id))?;
        let stored_side = match stored.map(|stored| stored.direction) {
            Some(PaddingDirection::Left) => Side::Left,
            _ => Side::Right,
        };
        Some(Padding { id, side: config.tokenizer.padding_side.unwrap_or(stored_side) })
    }

    /// Of a pair that is too long, the longer text is cut first.
    pub(crate) fn encode(&self, input: impl Into<Inputs> + Copy) -> Result<Tokens> {
        // An encoding does not tell whether it was cut, but room for one more token does.
        let encoding = self.encode_up_to(input, self.max_tokens.saturating_add(1))?;
        if encoding.len() <= self.max_tokens {
            return Ok(Tokens { encoding, truncated: false });
        }
        Ok(Tokens { encoding: self.encode_up_to(input, self.max_tokens)?, truncated: true })
    }

    /// How many tokens a prompt takes at the start of a text, opening special ones included.
    pub(crate) fn prompt_length(&self, prompt: &str) -> Result<usize> {
        let (tokens, frame) = (self.encode(prompt)?.encoding, self.encode("")?.encoding);
        let is_closed = tokens.ids().last().is_some_and(|last| frame.ids().contains(last));
        Ok(tokens.len() - usize::from(is_closed))
    }

    /// The lengths in `tokenizer.json` are left over from its last use, so they go.
    fn encode_up_to(&self, input: impl Into<Inputs>, limit: usize) -> Result<Encoding> {
        let truncation = TruncationParams::new(limit).with_direction(self.direction);
        let options =
            EncodeOptions::default().with_padding(Override::Off).with_truncation(truncation);
        let failed = |why: String| Error::BadInput(format!("cannot tokenise a text: {why}"));
        let encodings = self.inner.encode(input, &options).wait();
        let mut encodings = encodings.map_err(|error| failed(error.to_string()))?;
        encodings.pop().ok_or_else(|| failed("the tokenizer gave no result".into()))
    }
}

/// Lower-casing is a step of the tokenizer, so that it spares special tokens such as `[SEP]`.
fn with_lower_casing(tokenizer: &str) -> serde_json::Result<String> {
    let mut tokenizer: serde_json::Map<String, Value> = serde_json::from_str(tokenizer)?;
    let lower = json!({ "type": "Lowercase" });
    let mut steps = match tokenizer.remove("normalizer") {
        None | Some(Value::Null) => Vec::new(),
        Some(step) => step["normalizers"].as_array().cloned().unwrap_or_else(|| vec![step]),
    };
    if !steps.contains(&lower) {
        steps.insert(0, lower);
    }
    tokenizer.insert("normalizer".into(), json!({ "type": "Sequence", "normalizers": steps }));
    serde_json::to_string(&tokenizer)
}

//! Base64 in the alphabet that is safe in URLs.

use base64::engine::general_purpose::{PAD, URL_SAFE, URL_SAFE_NO_PAD};
use base64::engine::{DecodePaddingMode, GeneralPurpose};
use base64::{Engine, alphabet};

use crate::{Result, Strings, TextError, quoted};

/// Each string in URL-safe base64, filled with `=` to a multiple of 4 bytes if `pad` is set.
pub fn encode_base64(strings: &Strings, pad: bool) -> Strings {
    let engine = if pad { &URL_SAFE } else { &URL_SAFE_NO_PAD };
    let (mut encoded, mut text) = (Strings::new(), String::new());
    for bytes in strings.iter() {
        text.clear();
        engine.encode_string(bytes, &mut text);
        encoded.push(&text);
    }
    encoded
}

/// The bytes that each string of URL-safe base64 stands for. Padding is optional.
pub fn decode_base64(strings: &Strings) -> Result<Strings> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(
        &alphabet::URL_SAFE,
        PAD.with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let mut decoded = Strings::new();
    for text in strings.iter() {
        decoded.push_with(|bytes| ENGINE.decode_vec(text, bytes)).map_err(|error| {
            TextError::Encoding(format!("{} is not URL-safe base64: {error}", quoted(text)))
        })?;
    }
    Ok(decoded)
}

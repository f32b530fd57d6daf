//! Unicode's normalisation forms, and its case folding.

use std::borrow::Cow;

use icu_casemap::CaseMapper;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use icu_properties::CodePointSetData;
use icu_properties::props::{ChangesWhenNfkcCasefolded, DefaultIgnorableCodePoint};

use crate::buffer::reserve;
use crate::{Memory, Result, Strings};

/// A form in which equivalent texts have the same bytes.
///
/// ```
/// use inferry_text::{Memory, Normalization, Strings};
///
/// let texts: Strings = ["Straße №５"].into_iter().collect();
/// assert_eq!(&Normalization::CaseFold.apply(&texts, &Memory::default())?[0], b"strasse no5");
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalization {
    /// Accents are joined to their letters.
    Nfc,
    /// Accents follow their letters.
    Nfd,
    /// NFC, with plain characters for compatibility forms such as ligatures.
    Nfkc,
    /// NFD, with plain characters for compatibility forms.
    Nfkd,
    /// Unicode's `NFKC_Casefold`: NFKC without case, and without invisible characters.
    CaseFold,
}

impl Normalization {
    /// Each UTF-8 string in this form. Malformed bytes stay as they are.
    pub fn apply(self, strings: &Strings, memory: &Memory) -> Result<Strings> {
        let mut changed = reserve(memory, strings.len(), strings.bytes().len())?;
        for text in strings.iter() {
            changed.push_with(|out| {
                for chunk in text.utf8_chunks() {
                    out.extend_from_slice(self.of(chunk.valid()).as_bytes());
                    out.extend_from_slice(chunk.invalid());
                }
            });
        }
        memory.check(changed.size_in_bytes(), 1)?;
        Ok(changed)
    }

    fn of(self, text: &str) -> Cow<'_, str> {
        match self {
            Normalization::Nfc => ComposingNormalizer::new_nfc().normalize(text),
            Normalization::Nfd => DecomposingNormalizer::new_nfd().normalize(text),
            Normalization::Nfkc => ComposingNormalizer::new_nfkc().normalize(text),
            Normalization::Nfkd => DecomposingNormalizer::new_nfkd().normalize(text),
            Normalization::CaseFold if text.is_ascii() => text.to_ascii_lowercase().into(),
            Normalization::CaseFold => {
                let mut folded = String::with_capacity(text.len());
                text.chars().for_each(|c| fold(c, &mut folded));
                Normalization::Nfc.of(&folded).into_owned().into()
            }
        }
    }
}

/// Appends a character's `NFKC_Casefold`, which Unicode defines as what its three steps settle on.
fn fold(c: char, out: &mut String) {
    if c.is_ascii() || !CodePointSetData::new::<ChangesWhenNfkcCasefolded>().contains(c) {
        return out.push(c.to_ascii_lowercase());
    }
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let mut current = c.to_string();
    loop {
        let mut next =
            CaseMapper::new().fold_string(&Normalization::Nfkc.of(&current)).into_owned();
        next.retain(|c| !ignorable.contains(c));
        let next = Normalization::Nfkc.of(&next).into_owned();
        if next == current {
            return out.push_str(&next);
        }
        current = next;
    }
}

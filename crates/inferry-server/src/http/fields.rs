//! A request's JSON, read with bounded memory. A field that nothing takes is refused by its name.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::call::Call;
use crate::refusal::{Cause, Refusal, Result, bad_request};
use crate::texts::MOST_TEXTS;

const MOST_FIELDS: usize = 64;

/// A tree of JSON values takes tens of times its text, so only this much becomes one.
const LONGEST_VALUE: usize = 256 << 10;

/// A file that is posted as it was saved may start with a byte-order mark.
pub(crate) fn from_json<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T> {
    Ok(serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?)
}

/// Has `read` take the fields of a body, and refuses any that it leaves.
pub(super) async fn parse<T: Send + 'static>(
    call: &Arc<Call>,
    body: Bytes,
    read: fn(&mut Fields<'_>) -> Result<T>,
) -> Result<T> {
    let size = body.len();
    // Its strings are copied out, and then the body is dropped.
    call.hold(size)?;
    let request = call.offload(size, move |_| from_json::<Fields>(&body)?.read(read)).await?;
    call.hold_only(size)?;
    Ok(request)
}

pub(super) fn some_texts<T>(texts: Vec<T>) -> Result<Vec<T>> {
    if texts.is_empty() { Err(bad_request!("the request has no texts")) } else { Ok(texts) }
}

fn missing(name: &str) -> Refusal {
    bad_request!("the request needs the field {name:?}")
}

/// The fields of an object that are not null, and have not been taken.
pub(crate) struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Fields<'a> {
    pub(crate) fn read<T>(mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(&mut self)?;
        match self.0.first() {
            Some((name, _)) => Err(bad_request!("the field {name:?} is not supported")),
            None => Ok(value),
        }
    }

    pub(super) fn take<T: Deserialize<'a>>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(at) = self.0.iter().position(|(own, _)| own == name) else { return Ok(None) };
        let value = serde_json::from_str(self.0.remove(at).1.get());
        value.map_err(|error| bad_request!("cannot read the field {name:?}: {error}"))
    }

    pub(super) fn need<T: Deserialize<'a>>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| missing(name))
    }

    pub(super) fn take_value(&mut self, name: &str) -> Result<Option<Value>> {
        let Some(raw) = self.take::<&RawValue>(name)? else { return Ok(None) };
        if raw.get().len() > LONGEST_VALUE {
            let message = format_args!("the field {name:?} is longer than {LONGEST_VALUE} bytes");
            return Err(Cause::TooLarge.because(message));
        }
        Ok(serde_json::from_str(raw.get())?)
    }

    /// One string or a list of them. `wrong` says what else would not do.
    pub(super) fn take_texts(&mut self, name: &str, wrong: &str) -> Result<Option<Vec<String>>> {
        let Some(raw) = self.take::<&RawValue>(name)? else { return Ok(None) };
        let texts = match raw.get().starts_with('[') {
            true => serde_json::from_str::<Capped<String, MOST_TEXTS>>(raw.get()),
            false => {
                serde_json::from_str(raw.get()).map(|one| Capped { items: vec![one], count: 1 })
            }
        };
        let texts = texts
            .map_err(|_| bad_request!("{name} must be a string or a list of strings{wrong}"))?;
        texts.all("texts").map(Some)
    }

    /// [`take_texts`](Self::take_texts) for a field that must hold some.
    pub(super) fn need_texts(&mut self, name: &str, wrong: &str) -> Result<Vec<String>> {
        self.take_texts(name, wrong)?.ok_or_else(|| missing(name)).and_then(some_texts)
    }

    /// Accepts an unsupported field only with a value that has no effect, such as `"n": 1`.
    pub(super) fn allow_only(&mut self, name: &str, neutral: &[Value]) -> Result<()> {
        let Some(value) = self.take_value(name)? else { return Ok(()) };
        let is_same = |other: &Value| {
            *other == value || value.is_number() && value.as_f64() == other.as_f64()
        };
        match neutral.iter().any(is_same) {
            true => Ok(()),
            false => {
                Err(bad_request!("the field {name:?} is not supported, except as {}", neutral[0]))
            }
        }
    }

    /// Takes fields that say nothing about the answer.
    pub(super) fn ignore(&mut self, names: &[&str]) {
        self.0.retain(|(name, _)| !names.contains(&name.as_str()));
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        struct Object;
        impl<'de> Visitor<'de> for Object {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(
                self,
                mut map: A,
            ) -> std::result::Result<Fields<'de>, A::Error> {
                let mut fields: Vec<(String, _)> = Vec::new();
                while let Some((name, value)) = map.next_entry::<String, Option<&RawValue>>()? {
                    if fields.len() == MOST_FIELDS {
                        return Err(Error::custom(format_args!("more than {MOST_FIELDS} fields")));
                    } else if fields.iter().any(|(earlier, _)| *earlier == name) {
                        return Err(Error::custom(format_args!("the field {name:?} comes twice")));
                    }
                    fields.extend(value.map(|value| (name, value)));
                }
                Ok(Fields(fields))
            }
        }
        json.deserialize_map(Object)
    }
}

/// The first `MOST` items of a list. The rest are only counted, so they take no memory.
pub(super) struct Capped<T, const MOST: usize> {
    pub(super) items: Vec<T>,
    pub(super) count: usize,
}

impl<T, const MOST: usize> Capped<T, MOST> {
    /// All the items, which a refusal calls `what`.
    pub(super) fn all(self, what: &str) -> Result<Vec<T>> {
        let message = format_args!("the request has {} {what}; the limit is {MOST}", self.count);
        if self.count > MOST { Err(Cause::TooLarge.because(message)) } else { Ok(self.items) }
    }
}

impl<'de, T: Deserialize<'de>, const MOST: usize> Deserialize<'de> for Capped<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        struct List<T, const MOST: usize>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>, const MOST: usize> Visitor<'de> for List<T, MOST> {
            type Value = Capped<T, MOST>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(
                self,
                mut list: A,
            ) -> std::result::Result<Self::Value, A::Error> {
                let mut items = Vec::new();
                while items.len() < MOST {
                    let Some(item) = list.next_element()? else {
                        return Ok(Capped { count: items.len(), items });
                    };
                    items.push(item);
                }
                let mut count = MOST;
                while list.next_element::<IgnoredAny>()?.is_some() {
                    count += 1;
                }
                Ok(Capped { items, count })
            }
        }
        json.deserialize_seq(List(PhantomData))
    }
}

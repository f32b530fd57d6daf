//! Texts in JSON: strings, or a member of each object.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use inferry::tensor::Strings;
use serde::Deserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::formats::table::{listed, position_of};
use crate::formats::{excerpt, json_input};

/// The text of one line of JSON Lines.
pub(super) fn of_line(line: &str, member: &str) -> Result<String> {
    ensure!(!line.starts_with('['), "it opens a list; for one JSON document, give --format json");
    let record = serde_json::from_str(line).map_err(|error| {
        anyhow!("not valid JSON at column {}; each line must be one object", error.column())
    })?;
    of_record(record, member)
}

/// The texts of a list of records. Many programs write JSON Lines under this extension too.
pub(super) fn of_document(document: &str, member: &str) -> Result<Strings> {
    let document = document.trim_start_matches('\u{feff}');
    let (mut texts, mut is_empty) = (Texts { member, found: Strings::new() }, true);
    for value in serde_json::Deserializer::from_str(document).into_iter::<&RawValue>() {
        let value = value.context("not valid JSON")?;
        if value.get().starts_with('[') {
            value.deserialize_seq(&mut texts)?;
        } else {
            texts.add(value)?;
        }
        is_empty = false;
    }
    if is_empty { bail!("it is empty") } else { Ok(texts.found) }
}

fn of_record(record: &RawValue, member: &str) -> Result<String> {
    if !record.get().starts_with('{') {
        return string(record)
            .with_context(|| format!("expected a string, or an object with {member:?}"));
    }
    let members = json_input::members(record.get())?;
    let names = members.iter().map(|(name, _)| name).collect();
    let position = position_of(member, &names)?.with_context(|| {
        format!("it has no member {member:?}, but {}; choose one with --column", listed(&names))
    })?;
    string(members[position].1).with_context(|| format!("expected a string as {member:?}"))
}

fn string(json: &RawValue) -> Result<String> {
    serde_json::from_str(json.get()).map_err(|_| anyhow!("found {}", excerpt(json.get())))
}

struct Texts<'a> {
    member: &'a str,
    found: Strings,
}

impl Texts<'_> {
    fn add(&mut self, record: &RawValue) -> Result<()> {
        let text = of_record(record, self.member);
        self.found.push(text.with_context(|| format!("record {}", self.found.len() + 1))?);
        Ok(())
    }
}

impl<'t> Visitor<'t> for &mut Texts<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(record) = list.next_element()? {
            self.add(record).map_err(|error| Error::custom(format_args!("{error:#}")))?;
        }
        Ok(())
    }
}

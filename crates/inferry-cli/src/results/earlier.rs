//! Tells the results of an earlier command from a user's own file with the same extension.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Result;
use serde::de::IgnoredAny;

use super::Format;
use crate::formats::npz::Archive;

/// This many lines are looked at, and no more than this many bytes.
const LINES: usize = 100;
const BYTES: u64 = 16 << 20;

pub(super) fn is_archive(path: &Path) -> Result<bool> {
    let Ok(archive) = Archive::open(File::open(path)?) else { return Ok(false) };
    Ok(matches!(archive.names()[..], ["embedding" | "scores" | "score"]))
}

/// Whether the file starts as the results of any text command do, in any format that is text.
pub(super) fn is_text(path: &Path) -> Result<bool> {
    let mut file = BufReader::new(File::open(path)?.take(BYTES));
    let mut lines = Vec::new();
    while lines.len() < LINES {
        let mut line = Vec::new();
        file.read_until(b'\n', &mut line)?;
        if line.is_empty() || !lines.is_empty() && file.get_ref().limit() == 0 {
            break;
        }
        lines.push(String::from_utf8_lossy(&line).trim_end().to_owned());
    }
    let is_item = |line: &String| line == "]" || is_object(line.trim_end_matches(','));
    Ok(match &lines[..] {
        [first, items @ ..] if first == "[" => items.iter().all(is_item),
        [first, ..] if is_header(first) => true,
        _ if lines.iter().all(|line| is_object(line)) => true,
        // In a table or in JSON, such lines are data, and so are whole numbers anywhere.
        _ => {
            Format::of(Some(path), false).is_ok_and(|format| format == Format::Plain)
                && lines.iter().all(|line| is_plain(line))
                && lines.iter().any(|line| line.contains('.'))
        }
    })
}

fn is_header(line: &str) -> bool {
    let columns: Vec<&str> = line.split([',', '\t']).map(|name| name.trim_matches('"')).collect();
    match columns[..] {
        ["index", "score"] => true,
        ["index", "label", score, ..] => score.starts_with("score_"),
        ["index", ref rest @ ..] => {
            !rest.is_empty() && rest.iter().all(|name| name.starts_with("embedding_"))
        }
        _ => false,
    }
}

fn is_object(line: &str) -> bool {
    serde_json::from_str::<BTreeMap<String, IgnoredAny>>(line).is_ok_and(|object| {
        let keys: Vec<&str> = object.keys().map(String::as_str).collect();
        matches!(
            keys[..],
            ["embedding", "index"] | ["index", "label", "scores"] | ["index", "score"]
        )
    })
}

/// A vector, a label with its score, or a score.
fn is_plain(line: &str) -> bool {
    let is_number = |text: &str| text.trim_matches('"').parse::<f64>().is_ok();
    match line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(vector) => vector.split(',').all(is_number),
        None => is_number(line.split_once('\t').map_or(line, |(_, score)| score)),
    }
}

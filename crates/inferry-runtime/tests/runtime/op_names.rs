//! A pattern that misspells an op would silently never match.

use std::fs;
use std::path::Path;

use inferry_ops::Registry;

/// The string literals under `path` that are one capitalised word, as the name of an op is.
fn capitalised_literals(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries.flat_map(|path| capitalised_literals(&path)).collect();
    }
    // The two exceptions are values of `auto_pad`.
    let is_name = |text: &&str| {
        text.starts_with(char::is_uppercase)
            && !["NOTSET", "VALID"].contains(text)
            && text.chars().all(char::is_alphanumeric)
    };
    fs::read_to_string(path).unwrap().split('"').filter(is_name).map(String::from).collect()
}

#[test]
fn each_op_that_the_optimiser_names_exists() {
    let mut names = capitalised_literals("src".as_ref());
    assert!(names.len() > 100, "the sources were not found");
    names.retain(|name| Registry::builtin().get(name).is_err());
    assert_eq!(names, [""; 0]);
}

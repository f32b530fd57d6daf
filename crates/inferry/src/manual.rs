//! Makes doc-tests of the Rust in the README and the manual.

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/batching.md")]
struct Batching;

#[doc = include_str!("../../../docs/format.md")]
struct Format;

#[doc = include_str!("../../../docs/generate.md")]
struct Generate;

#[doc = include_str!("../../../docs/library.md")]
struct Library;

#[doc = include_str!("../../../docs/rules.md")]
struct Rules;

#[doc = include_str!("../../../docs/strings.md")]
struct Strings;

#[doc = include_str!("../../../docs/text.md")]
struct Text;

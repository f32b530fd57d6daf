//! The options of every command that loads a model.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use inferry::rules::{RuleTable, Rules};
use inferry::{Memory, Model, ModelBuilder, Weights};

#[derive(clap::Args)]
#[command(next_help_heading = "Loading")]
pub(crate) struct LoadArgs {
    /// Threads to compute with [default: one for each core, up to OMP_NUM_THREADS]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Most memory for all models and their runs, such as 512MiB or 2GB [default: the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<usize>,
    /// Fix a named dimension of the inputs, such as batch=1
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = parse_dim)]
    dims: Vec<(String, usize)>,
    /// Run the graph as imported, with no folding or fusion
    #[arg(long)]
    no_optimize: bool,
    /// Round the weights of matrix products to fewer bits: faster and smaller, but less exact
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    weights: WeightFormat,
    #[command(flatten)]
    rules: RulesArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum WeightFormat {
    #[default]
    Stored,
    Int8,
    Int4,
}

#[derive(clap::Args)]
pub(crate) struct RulesArgs {
    /// A rule table that adds ops or architectures, or overrides entries: text, or binary if it ends in .binpb, .pb or .bin
    #[arg(long = "rules", value_name = "FILE")]
    tables: Vec<PathBuf>,
}

/// The part of a model to use.
#[derive(clap::Args)]
pub(crate) struct ChoiceArgs {
    /// An output to compute [default: all of the model's]
    #[arg(long = "output", value_name = "NAME")]
    outputs: Vec<String>,
    /// The signature to use, for a model with several
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,
}

impl RulesArgs {
    pub(crate) fn read(&self) -> Result<Rules> {
        let mut rules = Rules::builtin();
        for path in &self.tables {
            rules.add_table(RuleTable::read(path)?);
        }
        Ok(rules)
    }
}

impl ChoiceArgs {
    pub(crate) fn apply(&self, builder: ModelBuilder) -> ModelBuilder {
        match &self.signature {
            Some(key) => builder.signature(key).outputs(&self.outputs),
            None => builder.outputs(&self.outputs),
        }
    }
}

impl LoadArgs {
    pub(crate) fn builder(&self) -> Result<ModelBuilder> {
        let mut builder = Model::builder().optimize(!self.no_optimize).rules(self.rules.read()?);
        builder = builder.weights(match self.weights {
            WeightFormat::Stored => Weights::Stored,
            WeightFormat::Int8 => Weights::Int8,
            WeightFormat::Int4 => Weights::Int4,
        });
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.get());
        }
        if let Some(bytes) = self.max_memory {
            builder = builder.memory(Memory::new(bytes));
        }
        Ok(self.dims.iter().fold(builder, |builder, (name, size)| builder.dim(name, *size)))
    }

    /// The files that loading `model` reads.
    pub(crate) fn files_with(&self, model: &Path) -> Result<Vec<PathBuf>> {
        Ok([Model::builder().files(model)?, self.rules.tables.clone()].concat())
    }
}

fn parse_dim(text: &str) -> Result<(String, usize), &'static str> {
    let pair =
        text.rsplit_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?)));
    pair.ok_or("expected a dimension's name, '=' and a whole number")
}

/// A bare letter is a power of 1024, as for `docker --memory`.
pub(crate) fn parse_size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a number of bytes, or a size such as 512MiB, 1.5G or 2GB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let scale = match unit.as_bytes() {
        [] | [b'b'] => 1.0,
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix).ok_or(EXPECTED)? + 1;
            let base: f64 = match rest {
                b"" | b"i" | b"ib" => 1024.0,
                b"b" => 1000.0,
                _ => return Err(EXPECTED),
            };
            base.powi(power as i32)
        }
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| EXPECTED)? * scale;
    if bytes >= 1.0 { Ok(bytes as usize) } else { Err(EXPECTED) }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        assert_eq!(parse_size("4096"), Ok(4096));
        assert_eq!(parse_size("512MiB"), Ok(512 << 20));
        assert_eq!(parse_size("1.5 g"), Ok(3 << 29));
        assert_eq!(parse_size("2GB"), Ok(2_000_000_000));
        for wrong in ["", "0", "-1G", "MB", "1,5G", "3 bits", "inf"] {
            assert!(parse_size(wrong).is_err(), "{wrong}");
        }
    }
}

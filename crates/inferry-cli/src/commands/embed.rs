//! `inferry embed`: a vector for each text.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use inferry::ndarray::Array1;
use inferry::pipeline::{Embedder, Pooling};

use crate::formats::json_output;
use crate::model_source::SourceArgs;
use crate::results::Report;
use crate::text_job::{TextArgs, TextJob};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder, or the id of a model on the Hugging Face Hub [default: all-MiniLM-L6-v2]
    #[arg(long, value_name = "DIR_OR_HUB_ID")]
    model: Option<PathBuf>,
    /// How token vectors become one [default: what the model states]
    #[arg(long, value_name = "MODE")]
    #[arg(value_parser = PossibleValuesParser::new(Pooling::ALL.map(Pooling::name)).try_map(|name| name.parse::<Pooling>()))]
    pooling: Option<Pooling>,
    /// Put this before each text [default: the model's default prompt, if it has one]
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Use one of the model's prompts, such as query or document
    #[arg(long, value_name = "NAME", conflicts_with = "prompt")]
    prompt_name: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    text: TextArgs,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    let job = TextJob::new(&args.text)?;
    let texts = job.texts()?;
    let builder = job.configure(Embedder::builder())?.pooling(args.pooling);
    let embedder = builder.load(&args.source.locate(args.model.as_deref())?)?;
    let embedder = match (&args.prompt, &args.prompt_name) {
        (Some(prompt), _) => embedder.with_prompt(prompt)?,
        (None, Some(name)) => embedder.with_prompt_name(name)?,
        (None, None) => embedder,
    };
    job.write(out, &embedder, embedder.stream(texts), embedder.max_tokens())
}

impl Report for Embedder {
    type Value = Array1<f32>;

    const NUMBERS: &str = "embedding";

    fn plain(&self, out: &mut dyn Write, vector: &Array1<f32>) -> io::Result<()> {
        json_output::list(out, vector, json_output::float)
    }

    fn json(&self, out: &mut dyn Write, vector: &Array1<f32>) -> io::Result<()> {
        write!(out, r#""embedding":"#)?;
        self.plain(out, vector)
    }

    fn columns(&self) -> Vec<String> {
        (0..self.dimension()).map(|index| format!("embedding_{index}")).collect()
    }

    fn row_shape(&self) -> Vec<usize> {
        vec![self.dimension()]
    }

    fn row(&self, vector: &Array1<f32>) -> Vec<f32> {
        vector.to_vec()
    }
}

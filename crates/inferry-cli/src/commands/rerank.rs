//! `inferry rerank`: how well each text answers a query.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use inferry::pipeline::Reranker;

use crate::formats::json_output;
use crate::model_source::SourceArgs;
use crate::results::Report;
use crate::text_job::{TextArgs, TextJob};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder, or the id of a model on the Hugging Face Hub
    #[arg(long, value_name = "DIR_OR_HUB_ID")]
    model: PathBuf,
    /// What the texts are scored against
    #[arg(long, value_name = "TEXT")]
    query: String,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    text: TextArgs,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    let job = TextJob::new(&args.text)?;
    let texts = job.texts()?;
    let builder = job.configure(Reranker::builder())?;
    let reranker = builder.load(&args.source.locate(Some(&args.model))?)?;
    job.write(out, &reranker, reranker.stream(&args.query, texts), reranker.max_tokens())
}

impl Report for Reranker {
    type Value = f32;

    const NUMBERS: &str = "score";

    fn plain(&self, out: &mut dyn Write, score: &f32) -> io::Result<()> {
        write!(out, "{score}")
    }

    fn json(&self, out: &mut dyn Write, score: &f32) -> io::Result<()> {
        write!(out, r#""score":"#)?;
        json_output::float(out, score)
    }

    fn columns(&self) -> Vec<String> {
        vec!["score".into()]
    }

    fn row_shape(&self) -> Vec<usize> {
        Vec::new()
    }

    fn row(&self, score: &f32) -> Vec<f32> {
        vec![*score]
    }
}

//! `inferry classify`: a label for each text.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use inferry::pipeline::{Classification, Classifier};
use serde_json::json;

use crate::formats::json_output;
use crate::model_source::SourceArgs;
use crate::results::Report;
use crate::text_job::{TextArgs, TextJob};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder, or the id of a model on the Hugging Face Hub
    #[arg(long, value_name = "DIR_OR_HUB_ID")]
    model: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    text: TextArgs,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    let job = TextJob::new(&args.text)?;
    let texts = job.texts()?;
    let builder = job.configure(Classifier::builder())?;
    let classifier = builder.load(&args.source.locate(Some(&args.model))?)?;
    job.write(out, &classifier, classifier.stream(texts), classifier.max_tokens())
}

impl Report for Classifier {
    type Value = Classification;

    const NUMBERS: &str = "scores";

    fn plain(&self, out: &mut dyn Write, found: &Classification) -> io::Result<()> {
        // A tab or a line break in a label would shift the columns or the rows.
        write!(out, "{}\t{}", found.label.replace(char::is_control, " "), found.score)
    }

    fn json(&self, out: &mut dyn Write, found: &Classification) -> io::Result<()> {
        write!(out, r#""label":{},"scores":{{"#, json!(found.label))?;
        for (position, (label, score)) in self.labels().iter().zip(&found.scores).enumerate() {
            write!(out, "{}{}:", if position == 0 { "" } else { "," }, json!(label))?;
            json_output::float(out, score)?;
        }
        write!(out, "}}")
    }

    fn columns(&self) -> Vec<String> {
        let scores = self.labels().iter().map(|label| format!("score_{label}"));
        ["label".to_owned()].into_iter().chain(scores).collect()
    }

    fn label(found: &Classification) -> Option<&str> {
        Some(&found.label)
    }

    fn row_shape(&self) -> Vec<usize> {
        vec![self.labels().len()]
    }

    fn row(&self, found: &Classification) -> Vec<f32> {
        found.scores.clone()
    }
}

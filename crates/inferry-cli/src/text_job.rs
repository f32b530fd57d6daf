//! What the text commands share: their options and the stream of answers.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use inferry::pipeline::{Answer, Builder, Error};

use crate::load::LoadArgs;
use crate::texts::{self, Texts};
use crate::{formats, progress, staged_file};

#[derive(clap::Args)]
pub(crate) struct TextArgs {
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "file", conflicts_with = "file")]
    texts: Vec<String>,
    /// Read a text a line, or the `text` fields of a .jsonl file; - is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Print a JSON object a line, with the text's `index`
    #[arg(long)]
    json: bool,
    /// Write to a file, whole or not at all; .jsonl implies --json, and .npy is one float32 array
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Cut each text to this many tokens [default: what the model states]
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroUsize>,
    /// Most tokens in a batch, padding included [default: 512]
    #[arg(long, value_name = "N")]
    batch_tokens: Option<NonZeroUsize>,
    /// Texts to read before answering; 1 answers each line as it comes [default: 1024, or 1 when typing]
    #[arg(long, value_name = "N")]
    window: Option<NonZeroUsize>,
    #[command(flatten)]
    load: LoadArgs,
}

/// How one command's answers are written.
pub(crate) trait Report {
    type Value;

    /// The line for people, without its ending.
    fn plain(&self, out: &mut dyn Write, value: &Self::Value) -> io::Result<()>;

    /// The members of the JSON object that follow `index`.
    fn json(&self, out: &mut dyn Write, value: &Self::Value) -> io::Result<()>;

    /// The shape of one text's row in an array.
    fn row_shape(&self) -> Vec<usize>;

    /// The numbers in that row.
    fn row(&self, value: &Self::Value) -> Vec<f32>;
}

/// Streams texts through a pipeline, so that memory does not grow with their number.
pub(crate) struct Job<'a> {
    args: &'a TextArgs,
    /// Why the texts ended early.
    failure: Cell<Option<anyhow::Error>>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(args: &'a TextArgs) -> Job<'a> {
        Job { args, failure: Cell::new(None) }
    }

    /// The texts, up to the first that cannot be read; [`Job::write`] reports that one.
    pub(crate) fn texts(&self) -> Result<impl Iterator<Item = String>> {
        if let (Some(file), Some(output)) = (&self.args.file, &self.args.output) {
            ensure!(
                !staged_file::would_replace(output, file),
                "--output would replace the texts in {}; name another file",
                file.display()
            );
        }
        let texts: Texts = match &self.args.file {
            Some(path) => texts::open(path)?,
            None => Box::new(self.args.texts.clone().into_iter().map(Ok)),
        };
        Ok(texts.map_while(|text| text.map_err(|error| self.failure.set(Some(error))).ok()))
    }

    pub(crate) fn configure<P>(&self, builder: Builder<P>) -> Result<Builder<P>> {
        let TextArgs { max_tokens, batch_tokens, window, load, .. } = self.args;
        Ok(builder
            .model(load.builder()?)
            .max_tokens(max_tokens.map(NonZeroUsize::get))
            .token_budget(batch_tokens.map(NonZeroUsize::get))
            .window(window.map(NonZeroUsize::get).or(self.is_typed().then_some(1))))
    }

    /// Writes a row for each answer, then says how many texts were cut to `max_tokens`.
    pub(crate) fn write<R: Report>(
        &self,
        out: &mut dyn Write,
        report: &R,
        answers: impl Iterator<Item = Result<Answer<R::Value>, Error>>,
        max_tokens: usize,
    ) -> Result<()> {
        let (bar, mut count, mut truncated) = (self.progress(), 0usize, 0usize);
        let values = answers.map(|answer| {
            let answer = answer?;
            count += 1;
            truncated += usize::from(answer.truncated);
            bar.inc(1);
            Ok(answer.value)
        });
        let values = values.chain(std::iter::from_fn(|| self.failure.take().map(Err)));
        match &self.args.output {
            None => write_lines(out, report, values, self.args.json)?,
            Some(path) => staged_file::write(path, |file| match &*formats::extension(path) {
                "npy" => {
                    let rows = values.map(|value| Ok(report.row(&value?)));
                    formats::npy_rows::write(file, path, &report.row_shape(), rows)
                }
                "jsonl" | "ndjson" => write_lines(file, report, values, true),
                _ => write_lines(file, report, values, self.args.json),
            })?,
        }
        bar.finish_and_clear();
        if truncated > 0 {
            crate::tell(format_args!(
                "note: cut {truncated} of {count} texts to {max_tokens} tokens"
            ));
        }
        Ok(())
    }

    fn is_typed(&self) -> bool {
        self.args.file.as_ref().is_some_and(|path| path == "-") && io::stdin().is_terminal()
    }

    /// Rows that scroll by on the terminal are their own progress, and a bar would garble them.
    fn progress(&self) -> ProgressBar {
        let scrolls = self.args.output.is_none() && io::stdout().is_terminal();
        if self.args.file.is_none() || scrolls || self.is_typed() {
            return ProgressBar::hidden();
        }
        // Answers come a window at a time, which can take seconds.
        let bar = progress::texts();
        bar.enable_steady_tick(Duration::from_millis(200));
        bar
    }
}

fn write_lines<R: Report>(
    out: &mut dyn Write,
    report: &R,
    values: impl Iterator<Item = Result<R::Value>>,
    json: bool,
) -> Result<()> {
    for (index, value) in values.enumerate() {
        let value = value?;
        if json {
            write!(out, r#"{{"index":{index},"#)?;
            report.json(out, &value)?;
            write!(out, "}}")?;
        } else {
            report.plain(out, &value)?;
        }
        writeln!(out)?;
        out.flush()?;
    }
    Ok(())
}

//! What the text commands share: their options and the stream of answers.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use inferry::pipeline::{Answer, Builder, Error};

use crate::destination::{self, Destination};
use crate::load::LoadArgs;
use crate::progress;
use crate::results::{Format, Report};
use crate::texts::{self, Texts};

#[derive(clap::Args)]
pub(crate) struct TextArgs {
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "file", conflicts_with = "file")]
    texts: Vec<String>,
    /// Read a text a line, or the `text` fields of .csv, .tsv, .json or .jsonl; - is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The format of that file [default: what its extension names]
    #[arg(long, value_name = "FORMAT", ignore_case = true, conflicts_with = "texts")]
    format: Option<texts::Format>,
    /// The column or JSON member that holds the texts [default: text]
    #[arg(long, value_name = "NAME", conflicts_with = "texts")]
    column: Option<String>,
    /// Print a JSON object a line, with the text's `index`
    #[arg(long)]
    json: bool,
    /// Write to a file, in the format that it names: .npy, .npz, .json, .jsonl, .csv, .tsv or .txt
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

/// Streams texts through a pipeline, so that memory does not grow with their number.
pub(crate) struct TextJob<'a> {
    args: &'a TextArgs,
    format: Format,
    destination: Option<Destination>,
    /// Why the texts ended early.
    failure: Cell<Option<anyhow::Error>>,
}

impl<'a> TextJob<'a> {
    /// Refuses an output that would lose a file, before any time is spent.
    pub(crate) fn new(args: &'a TextArgs) -> Result<TextJob<'a>> {
        let format = Format::of(args.output.as_deref(), args.json)?;
        let destination = args.output.as_deref().map(Destination::new).transpose()?;
        match (&destination, &args.file) {
            (Some(destination), file) => {
                destination.spare(file)?;
                destination.spare_standard_input()?;
                format.check(destination)?;
                destination::clean_up_on_signals()?;
            }
            (None, Some(file)) => ensure!(
                !destination::is_standard_output(file),
                "standard output goes to the texts in {}; send it somewhere else",
                file.display()
            ),
            (None, None) => {}
        }
        Ok(TextJob { args, format, destination, failure: Cell::new(None) })
    }

    /// The texts, up to the first that cannot be read; [`TextJob::write`] reports that one.
    pub(crate) fn texts(&self) -> Result<impl Iterator<Item = String>> {
        let TextArgs { texts, file, format, column, .. } = self.args;
        let texts: Texts = match file {
            Some(path) => texts::open(path, *format, column.as_deref())?,
            None => {
                ensure!(
                    !texts.iter().all(|text| text == "-" || Path::new(text).is_file()),
                    "{:?} names a file; read its texts with --file, or pipe the name to --file -",
                    texts[0]
                );
                Box::new(texts.clone().into_iter().map(Ok))
            }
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
        match &self.destination {
            None => self.format.write(out, &std::env::temp_dir(), report, values)?,
            Some(to) => {
                to.write(|file| self.format.write(file, &to.scratch_folder(), report, values))?
            }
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

//! `inferry embed`: a vector for each text.

use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::ProgressBar;
use inferry::DType;
use inferry::ndarray::ArrayView1;
use inferry::pipeline::{Embedder, Error, Pooling, Source};
use inferry::tensor::npy;

use crate::formats::{self, json_output};
use crate::load::LoadArgs;
use crate::texts::{self, Texts};
use crate::{progress, staged_file};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "file", conflicts_with = "file")]
    texts: Vec<String>,
    /// A folder, or the id of a model on the Hugging Face Hub [default: all-MiniLM-L6-v2]
    #[arg(long, value_name = "DIR_OR_HUB_ID")]
    model: Option<PathBuf>,
    /// Read a text a line, or the `text` fields of a .jsonl file; - is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Print a line of JSON for each text, with `index` and `embedding`
    #[arg(long)]
    json: bool,
    /// Write to a file: one float32 matrix if it is .npy, and JSON lines if it is .jsonl
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How token vectors become one [default: what the model states]
    #[arg(long, value_name = "MODE")]
    #[arg(value_parser = PossibleValuesParser::new(Pooling::ALL.map(Pooling::name)).try_map(|name| name.parse::<Pooling>()))]
    pooling: Option<Pooling>,
    /// Cut each text to this many tokens [default: what the model states]
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroUsize>,
    #[command(flatten)]
    load: LoadArgs,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    let texts: Texts = match &args.file {
        Some(path) => texts::open(path)?,
        None => Box::new(args.texts.clone().into_iter().map(Ok)),
    };
    let embedder = load(&args)?;
    // Vectors that scroll by on the terminal are their own progress, and a bar would garble them.
    let quiet = args.file.is_none() || args.output.is_none() && io::stdout().is_terminal();
    let job =
        Job { embedder, texts, bar: if quiet { ProgressBar::hidden() } else { progress::texts() } };
    match &args.output {
        None => job.write_lines(out, args.json),
        Some(path) => staged_file::write(path, |file| match formats::extension(path).as_str() {
            "npy" => job.write_matrix(file, path),
            other => job.write_lines(file, args.json || other == "jsonl"),
        }),
    }
}

fn load(args: &Args) -> Result<Embedder> {
    let source = match args.model.as_deref() {
        Some(folder) if folder.is_dir() => Source::folder(folder),
        Some(file) if file.exists() => {
            return Err(anyhow!("{} is a file; --model takes the model's folder", file.display()));
        }
        id => from_hub(id)?,
    };
    let builder = Embedder::builder().model(args.load.builder()).pooling(args.pooling);
    let loaded = builder.max_tokens(args.max_tokens.map(NonZeroUsize::get)).load(&source);
    loaded.map_err(|error| match error {
        Error::PoolingNotStated => anyhow!("{error}; give --pooling, such as mean or cls"),
        Error::MaxTokensNotStated => anyhow!("{error}; give --max-tokens"),
        other => other.into(),
    })
}

#[cfg(feature = "hub")]
fn from_hub(id: Option<&Path>) -> Result<Source> {
    let hub = inferry::pipeline::Hub::new()?.on_download(progress::downloads());
    let Some(id) = id else { return Ok(hub.default_embedder()) };
    hub.model(&id.to_string_lossy())
        .map_err(|error| anyhow!("there is no such folder, and {error}"))
}

#[cfg(not(feature = "hub"))]
fn from_hub(_: Option<&Path>) -> Result<Source> {
    Err(anyhow!("--model must name a folder, because this build lacks the hub feature"))
}

/// Streams texts through the model, so that memory does not grow with their number.
struct Job {
    embedder: Embedder,
    texts: Texts,
    bar: ProgressBar,
}

impl Job {
    /// Hands each vector to `write` with its index, and gives their number.
    fn run(
        self,
        mut write: impl FnMut(usize, ArrayView1<'_, f32>) -> io::Result<()>,
    ) -> Result<usize> {
        let (mut count, mut truncated) = (0, 0);
        for text in self.texts {
            let embeddings = self.embedder.embed(&[text?])?;
            write(count, embeddings.vectors.row(0))?;
            count += 1;
            truncated += embeddings.truncated;
            self.bar.inc(1);
        }
        self.bar.finish_and_clear();
        if truncated > 0 {
            let limit = self.embedder.max_tokens();
            crate::tell(format_args!("note: cut {truncated} of {count} texts to {limit} tokens"));
        }
        Ok(count)
    }

    fn write_lines(self, out: &mut dyn Write, json: bool) -> Result<()> {
        self.run(|index, vector| {
            if json {
                write!(out, r#"{{"index":{index},"embedding":"#)?;
            }
            json_output::list(out, vector, json_output::float)?;
            writeln!(out, "{}", if json { "}" } else { "" })?;
            out.flush()
        })?;
        Ok(())
    }

    /// The header holds the number of rows, so they wait in a file until that is known.
    fn write_matrix(self, out: &mut dyn Write, path: &Path) -> Result<()> {
        let dimension = self.embedder.dimension();
        let mut rows =
            BufWriter::new(tempfile::tempfile_in(std::path::absolute(path)?.with_file_name(""))?);
        let count =
            self.run(|_, vector| vector.iter().try_for_each(|x| rows.write_all(&x.to_ne_bytes())))?;
        let mut rows = rows.into_inner()?;
        rows.rewind()?;
        npy::write_header(&mut *out, DType::F32, &[count, dimension])?;
        io::copy(&mut rows, out)?;
        Ok(())
    }
}

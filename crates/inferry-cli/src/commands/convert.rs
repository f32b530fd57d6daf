//! `inferry convert`: any model as one `.inferry` file.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inferry::ir::FILE_MAGIC;

use crate::destination::{self, Destination};
use crate::formats;
use crate::load::{ChoiceArgs, LoadArgs};

#[derive(clap::Args)]
#[command(after_help = "Every signature is kept, unless --signature or --output chooses one.")]
pub(crate) struct Args {
    /// The model: .onnx, .pb, .pbtxt, .inferry or a SavedModel's folder
    model: PathBuf,
    /// The file to write
    #[arg(value_name = "OUT.inferry")]
    file: PathBuf,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    load: LoadArgs,
}

pub(crate) fn execute(args: &Args) -> Result<()> {
    // Otherwise, swapped arguments would write a model under a name of another format.
    ensure!(
        formats::extension(&args.file) == "inferry",
        "the name to write, {}, must end in .inferry",
        args.file.display()
    );
    let destination = Destination::new(&args.file)?;
    if destination.is_taken() {
        destination.spare(args.load.files_with(&args.model)?)?;
    }
    destination
        .replace_only("an Inferry model", |old| destination::starts_with(old, FILE_MAGIC))?;
    destination::clean_up_on_signals()?;
    let program = args.choice.apply(args.load.builder()?).converted(&args.model)?;
    destination.write(|file| Ok(program.write_to(file)?))
}

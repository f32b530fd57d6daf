//! `inferry convert`: any model as one `.inferry` file.

use std::path::PathBuf;

use anyhow::Result;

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
    Ok(args.choice.apply(args.load.builder()?).convert(&args.model, &args.file)?)
}

//! The `inferry` command: arguments, files and the terminal. All else is in the libraries.

mod advice;
mod commands;
mod destination;
mod formats;
mod inputs;
mod load;
mod model_source;
mod progress;
mod results;
mod table;
mod text_job;
mod texts;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{bench, classify, convert, embed, generate, inspect, rerank, rules, run};

/// Runs trained models on the CPU.
#[derive(Parser)]
#[command(name = "inferry", version)]
#[command(
    after_help = "Exit status: 0 on success, 1 for a refused model or input, 2 for wrong usage."
)]
enum Command {
    /// Run a model on inputs from files or the command line
    Run(run::Args),
    /// Time a model's runs
    Bench(bench::Args),
    /// Show a model's inputs, outputs and ops
    Inspect(inspect::Args),
    /// Write a model as one .inferry file, which loads without the importers
    Convert(convert::Args),
    /// List, explain and check the tables that import ops
    #[command(subcommand)]
    Rules(rules::Args),
    /// Turn texts into vectors
    Embed(embed::Args),
    /// Give each text a label
    Classify(classify::Args),
    /// Score texts against a query
    Rerank(rerank::Args),
    /// Write text with a language model
    Generate(generate::Args),
    /// Serve models over HTTP and gRPC
    #[cfg(feature = "serve")]
    Serve(commands::serve::Args),
}

fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let done = match Command::parse() {
        Command::Run(args) => run::execute(args, &mut out),
        Command::Bench(args) => bench::execute(args, &mut out),
        Command::Inspect(args) => inspect::execute(args, &mut out),
        Command::Convert(args) => convert::execute(&args),
        Command::Rules(args) => rules::execute(args, &mut out),
        Command::Embed(args) => embed::execute(args, &mut out),
        Command::Classify(args) => classify::execute(args, &mut out),
        Command::Rerank(args) => rerank::execute(args, &mut out),
        Command::Generate(args) => generate::execute(&args, &mut out),
        #[cfg(feature = "serve")]
        Command::Serve(args) => commands::serve::execute(args),
    };
    let flushed = out.flush();
    match done.and_then(|()| Ok(flushed?)) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all that it wants.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tell(format_args!("error: {}", advice::explain(&error)));
            ExitCode::FAILURE
        }
    }
}

/// Writes a line to standard error. If that is closed, there is nowhere left to say so.
fn tell(message: impl std::fmt::Display) {
    writeln!(io::stderr(), "{message}").ok();
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let of_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    error.downcast_ref().map(io::Error::kind).or_else(of_json) == Some(io::ErrorKind::BrokenPipe)
}

//! `inferry serve`

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use inferry::pipeline::Pooling;
use inferry_server::{Deployment, Limits, Server};

use crate::load::{LoadArgs, parse_size};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A model file, a SavedModel or a text pipeline's folder, and the name to serve it by
    #[arg(long = "model", value_name = "NAME=PATH", required = true, num_args = 1.., value_parser = named::<PathBuf>)]
    models: Vec<(String, PathBuf)>,
    /// Where to take HTTP; 0.0.0.0:8000 opens it to other machines
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
    http: SocketAddr,
    /// Where to take gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8001")]
    grpc: SocketAddr,
    /// The signature to serve, for a model with several
    #[arg(long, value_name = "NAME=KEY", value_parser = named::<String>)]
    signature: Vec<(String, String)>,
    /// An embedder's pooling [default: what the model states]
    #[arg(long, value_name = "NAME=MODE", value_parser = named::<Pooling>)]
    pooling: Vec<(String, Pooling)>,
    /// Cut a pipeline's texts to this many tokens [default: what the model states]
    #[arg(long, value_name = "NAME=N", value_parser = named::<NonZeroUsize>)]
    max_tokens: Vec<(String, NonZeroUsize)>,
    /// Merge requests by appending VALUE along this input's second dimension; you vouch that it changes no answer
    #[arg(long, value_name = "NAME:INPUT=VALUE", value_parser = padding)]
    pad: Vec<(String, (String, String))>,
    /// Most texts or rows to merge into one run; 1 turns merging off [default: 32]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_batch: Option<NonZeroUsize>,
    /// Most requests that a model holds at once [default: 256]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_queue: Option<NonZeroUsize>,
    /// Largest request, also when decompressed [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    max_body: Option<usize>,
    /// Longest time for a request [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Limits")]
    timeout: Option<Duration>,
    #[command(flatten)]
    load: LoadArgs,
}

pub(crate) fn execute(args: Args) -> Result<()> {
    let mut limits = Limits::default();
    limits.max_batch = args.max_batch.map_or(limits.max_batch, NonZeroUsize::get);
    limits.max_queue = args.max_queue.map_or(limits.max_queue, NonZeroUsize::get);
    limits.max_body = args.max_body.unwrap_or(limits.max_body);
    limits.timeout = args.timeout.unwrap_or(limits.timeout);

    let builder = args.load.builder()?;
    let mut models: Vec<_> =
        args.models.into_iter().map(|(name, path)| Deployment::new(name, path)).collect();
    models.iter_mut().for_each(|deployment| deployment.model = builder.clone());
    apply(&mut models, args.signature, |to, key| to.model = builder.clone().signature(&key))?;
    apply(&mut models, args.pooling, |to, pooling| to.pooling = Some(pooling))?;
    apply(&mut models, args.max_tokens, |to, limit| to.max_tokens = Some(limit.get()))?;
    apply(&mut models, args.pad, |to, pad| to.padding.push(pad))?;

    Server::start(&models, limits, args.http, args.grpc)?.stop_on_signal(|server| {
        let (http, grpc) = (server.http_address(), server.grpc_address());
        crate::tell(format_args!("serving HTTP on {http} and gRPC on {grpc}"));
    })?;
    crate::tell("stopped");
    Ok(())
}

fn apply<T>(
    models: &mut [Deployment],
    options: Vec<(String, T)>,
    set: impl Fn(&mut Deployment, T),
) -> Result<()> {
    for (name, value) in options {
        let model = models.iter_mut().find(|model| model.name == name);
        set(
            model.with_context(|| format!("an option names {name:?}, but no --model does"))?,
            value,
        );
    }
    Ok(())
}

fn named<T: FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected a model's name, '=' and a value")?;
    Ok((name.into(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

fn padding(text: &str) -> Result<(String, (String, String)), String> {
    let (name, rest) = text.split_once(':').ok_or("expected NAME:INPUT=VALUE")?;
    Ok((name.into(), named(rest)?))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

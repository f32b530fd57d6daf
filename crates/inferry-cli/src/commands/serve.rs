//! `inferry serve`

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use inferry::pipeline::Pooling;
use inferry_server::{Deployment, Limits, Server, Service};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::load::{LoadArgs, parse_size};
use crate::model_source::from_hub;

/// A path with one of these is a file that is missing, and not a model on the Hub.
const MODEL_FILES: [&str; 6] = ["graphdef", "inferry", "onnx", "pb", "pbtxt", "safetensors"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A model's file, folder or Hub id, and the name to serve it by; a Hub id can be its own name
    #[arg(long = "model", value_name = "NAME=PATH", required = true, num_args = 1.., value_parser = model)]
    models: Vec<(String, PathBuf)>,
    /// Where to take HTTP; 0.0.0.0:8000 opens it to other machines
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
    http: SocketAddr,
    /// Where to take gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8001")]
    grpc: SocketAddr,
    /// Ask callers for this key, as a bearer token, on every route but those of health
    #[arg(long, value_name = "KEY", env = "INFERRY_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// What to log: off, error, warn, info (a line for each request, never its contents) or debug
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    log: LevelFilter,
    /// The signature to serve, for a model with several
    #[arg(long, value_name = "NAME=KEY", value_parser = named::<String>)]
    signature: Vec<(String, String)>,
    /// An embedder's pooling [default: what the model states]
    #[arg(long, value_name = "NAME=MODE", value_parser = named::<Pooling>)]
    pooling: Vec<(String, Pooling)>,
    /// A pipeline's limit on a text's tokens, or a language model's context [default: what the model states]
    #[arg(long, value_name = "NAME=N", value_parser = named::<NonZeroUsize>)]
    max_tokens: Vec<(String, NonZeroUsize)>,
    /// Merge requests by appending VALUE along this input's second dimension; you vouch that it changes no answer
    #[arg(long, value_name = "NAME:INPUT=VALUE", value_parser = padding)]
    pad: Vec<(String, (String, String))>,
    /// Most texts, rows or generations to merge into one run; 1 turns merging off [default: 32]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_batch: Option<NonZeroUsize>,
    /// Most requests that a model holds at once [default: 256]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_queue: Option<NonZeroUsize>,
    /// Largest request, also when decompressed [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    max_body: Option<usize>,
    /// Longest time for a request, or for each token of a stream [default: 30]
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
    let mut models = args.models.into_iter().map(deployment).collect::<Result<Vec<_>>>()?;
    models.iter_mut().for_each(|deployment| deployment.model = builder.clone());
    apply(&mut models, args.signature, |to, key| to.model = builder.clone().signature(&key))?;
    apply(&mut models, args.pooling, |to, pooling| to.pooling = Some(pooling))?;
    apply(&mut models, args.max_tokens, |to, limit| to.max_tokens = Some(limit.get()))?;
    apply(&mut models, args.pad, |to, pad| to.padding.push(pad))?;

    // Other crates' events may hold a request's headers.
    let own = Targets::new().with_target("inferry", args.log);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(own).init();
    raise_file_limit();
    let mut service = Service::load(&models, limits)?;
    if let Some(key) = args.api_key {
        service = service.with_api_key(key)?;
    }
    Server::listen(service, args.http, args.grpc)?.stop_on_signal(|server| {
        let (http, grpc) = (server.http_address(), server.grpc_address());
        crate::tell(format_args!("serving HTTP on {http} and gRPC on {grpc}"));
    })?;
    crate::tell("stopped");
    Ok(())
}

fn deployment((name, path): (String, PathBuf)) -> Result<Deployment> {
    let is_file = path
        .extension()
        .is_some_and(|own| MODEL_FILES.iter().any(|it| own.eq_ignore_ascii_case(it)));
    if path.exists() || is_file {
        return Ok(Deployment::new(name, path));
    }
    let source = from_hub(Some(&path)).with_context(|| format!("cannot serve {name:?}"))?;
    Ok(Deployment::from_source(name, source))
}

/// Each connection takes a file, and the usual soft limit is only 1,024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard)).ok();
    }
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

fn model(text: &str) -> Result<(String, PathBuf), String> {
    // A folder may stand in for the Hub's model of its name, as it does for the other commands.
    let path = Path::new(text);
    let may_be_id = !path.exists() || path.is_dir() && path.is_relative();
    let is_hub_id = !text.contains('=') && text.contains('/') && may_be_id;
    if is_hub_id { Ok((text.into(), text.into())) } else { named(text) }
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

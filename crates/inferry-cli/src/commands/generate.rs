//! `inferry generate`: text from a language model.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inferry::generate::{Completion, Generator, Message, Prompt, Settings, Stream};
use serde::{Deserialize, Serialize};

use crate::load::LoadArgs;
use crate::model_source::SourceArgs;
use crate::{advice, tell, texts};

/// The requests of a file that are open at once. It is more than decode together, so that one
/// long answer does not leave the batch empty.
const OPEN_REQUESTS: usize = 128;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A user's message, or a text to continue [default: a conversation at a terminal, or else standard input]
    prompt: Option<String>,
    /// A folder, or the id of a model on the Hugging Face Hub
    #[arg(long, value_name = "DIR_OR_HUB_ID")]
    model: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
    /// Continue the prompt as it is, without the chat template
    #[arg(long)]
    raw: bool,
    /// Instructions that come before the user's message
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["raw", "file"])]
    system: Option<String>,
    /// JSON Lines, each with "prompt" or "messages"; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    file: Option<PathBuf>,
    /// Print a line of JSON for each request
    #[arg(long)]
    json: bool,
    /// Add the log-probability of each token, the prompt's too
    #[arg(long, requires = "json")]
    logprobs: bool,
    /// Most tokens of a prompt with its answer [default: the model's]
    #[arg(long, value_name = "N")]
    context_length: Option<usize>,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    load: LoadArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing tokens (the defaults are the model's)")]
struct SamplingArgs {
    /// Most tokens to write
    #[arg(long, value_name = "N")]
    max_new_tokens: Option<usize>,
    /// Divides the logits; 0 always takes the likeliest token
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Keep only the K likeliest tokens; 0 keeps all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Keep the likeliest tokens that together have this probability
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Keep the tokens with at least this share of the likeliest one's probability
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,
    /// Above 1, makes tokens less likely once they have occurred
    #[arg(long, value_name = "X")]
    repetition_penalty: Option<f32>,
    /// Makes the random choices repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// End the answer before this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
    /// Write on after an end token
    #[arg(long)]
    ignore_eos: bool,
    /// Write only JSON that matches this schema
    #[arg(long, value_name = "FILE")]
    json_schema: Option<PathBuf>,
}

/// A line of `--file`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    prompt: Option<String>,
    messages: Option<Vec<Message>>,
}

/// A line of `--json`.
#[derive(Serialize)]
struct Row<'a> {
    index: usize,
    text: &'a str,
    prompt_tokens: &'a [u32],
    tokens: &'a [u32],
    finish_reason: String,
    prompt_ms: f64,
    generate_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<&'a [f32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_logprobs: Option<&'a [f32]>,
}

struct Session<'a> {
    args: &'a Args,
    generator: Generator,
    settings: Settings,
    out: &'a mut dyn Write,
}

pub(crate) fn execute(args: &Args, out: &mut dyn Write) -> Result<()> {
    // Bad files are refused before a long load.
    let requests = args.file.as_deref().map(read_requests).transpose()?;
    let schema =
        args.sampling.json_schema.as_deref().map(|path| {
            read_schema(path).with_context(|| format!("cannot read {}", path.display()))
        });
    let json_schema = schema.transpose()?;
    let builder =
        Generator::builder().model(args.load.builder()?).context_length(args.context_length);
    let generator = builder.load(&args.source.locate(Some(&args.model))?)?;
    let mut settings = args.sampling.apply(generator.settings());
    (settings.logprobs, settings.prompt_logprobs) = (args.logprobs, args.logprobs);
    settings.json_schema = json_schema;
    let has_template = generator.has_chat_template();
    ensure!(args.system.is_none() || has_template, "--system needs a model with a chat template");

    let mut session = Session { args, generator, settings, out };
    let mut chat = (has_template && !args.raw)
        .then(|| Vec::from_iter(args.system.iter().map(Message::system)));
    match (requests, &args.prompt) {
        (Some(requests), _) => session.answer_all(requests),
        (None, Some(prompt)) => session.take_turn(0, prompt, &mut chat),
        (None, None) if io::stdin().is_terminal() => session.converse(chat),
        (None, None) => {
            let text = io::read_to_string(io::stdin()).context("cannot read standard input")?;
            session.take_turn(0, text.trim_start_matches('\u{feff}'), &mut chat)
        }
    }
}

impl Session<'_> {
    fn converse(&mut self, mut chat: Option<Vec<Message>>) -> Result<()> {
        tell("Type a message and press Enter. End with Ctrl-D.");
        let mut lines = texts::lines(io::stdin().lock());
        for index in 0.. {
            write!(io::stderr(), "> ")?;
            let Some(line) = lines.next().transpose()? else { break };
            if !line.trim().is_empty()
                && let Err(error) = self.take_turn(index, &line, &mut chat)
            {
                tell(format_args!("error: {}", advice::explain(&error)));
            }
        }
        Ok(())
    }

    /// Answers `text`. If there is a `chat`, that is its next message, and both are added to it.
    fn take_turn(
        &mut self,
        index: usize,
        text: &str,
        chat: &mut Option<Vec<Message>>,
    ) -> Result<()> {
        let asked = chat.as_ref().map(|chat| [&chat[..], &[Message::user(text)]].concat());
        let prompt = asked.map_or_else(|| text.into(), Prompt::Chat);
        let answer = self.print(index, self.generator.stream(prompt, &self.settings)?)?;
        if let Some(chat) = chat {
            chat.extend([Message::user(text), Message::assistant(answer.text)]);
        }
        Ok(())
    }

    /// Each request comes with the number of its line.
    fn answer_all(&mut self, requests: Vec<(usize, Prompt)>) -> Result<()> {
        let (mut waiting, mut open) = (requests.into_iter(), VecDeque::new());
        for index in 0.. {
            let next = waiting.by_ref().take(OPEN_REQUESTS - open.len());
            open.extend(
                next.map(|(line, prompt)| (line, self.generator.stream(prompt, &self.settings))),
            );
            let Some((line, stream)) = open.pop_front() else { break };
            let answer = stream.map_err(Into::into).and_then(|stream| self.print(index, stream));
            answer.with_context(|| format!("line {line}"))?;
        }
        Ok(())
    }

    fn print(&mut self, index: usize, mut stream: Stream) -> Result<Completion> {
        for piece in stream.by_ref().filter(|_| !self.args.json) {
            self.out.write_all(piece?.as_bytes())?;
            self.out.flush()?;
        }
        let done = stream.finish()?;
        if self.args.json {
            let row = Row {
                index,
                text: &done.text,
                prompt_tokens: &done.prompt_tokens,
                tokens: &done.tokens,
                finish_reason: done.finish_reason.to_string(),
                prompt_ms: done.prompt_time.as_micros() as f64 / 1e3,
                generate_ms: done.generate_time.as_micros() as f64 / 1e3,
                logprobs: self.args.logprobs.then_some(&done.logprobs),
                prompt_logprobs: self.args.logprobs.then_some(&done.prompt_logprobs),
            };
            serde_json::to_writer(&mut *self.out, &row)?;
        }
        writeln!(self.out)?;
        self.out.flush()?;
        Ok(done)
    }
}

impl SamplingArgs {
    fn apply(&self, mut settings: Settings) -> Settings {
        settings.max_new_tokens = self.max_new_tokens.or(settings.max_new_tokens);
        settings.temperature = self.temperature.unwrap_or(settings.temperature);
        settings.top_k = self.top_k.unwrap_or(settings.top_k);
        settings.top_p = self.top_p.unwrap_or(settings.top_p);
        settings.min_p = self.min_p.unwrap_or(settings.min_p);
        settings.repetition_penalty =
            self.repetition_penalty.unwrap_or(settings.repetition_penalty);
        settings.seed = self.seed.or(settings.seed);
        settings.stop.extend_from_slice(&self.stop);
        if self.ignore_eos {
            settings.end_tokens.clear();
        }
        settings
    }
}

fn read_schema(path: &Path) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
}

/// The prompts of a file, each with the number of its line.
fn read_requests(path: &Path) -> Result<Vec<(usize, Prompt)>> {
    let (name, source) = texts::source(path)?;
    let mut requests = Vec::new();
    for (line, number) in texts::lines(source).zip(1..) {
        let line = line.with_context(|| name.clone())?;
        if !line.trim().is_empty() {
            let place = || format!("{name}: line {number}");
            requests.push((number, prompt_of(&line).with_context(place)?));
        }
    }
    Ok(requests)
}

fn prompt_of(line: &str) -> Result<Prompt> {
    const EXPECTED: &str = r#"expected a JSON object with either "prompt" or "messages""#;
    match serde_json::from_str(line).context(EXPECTED)? {
        Request { prompt: Some(text), messages: None } => Ok(Prompt::Text(text)),
        Request { prompt: None, messages: Some(messages) } => Ok(Prompt::Chat(messages)),
        _ => bail!(EXPECTED),
    }
}

//! Text from tiny language models, against what transformers writes with them.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::Result;
use inferry::generate::{Completion, FinishReason, Generator, Message, Prompt, Settings, Source};
use inferry::{Cache, ErrorKind, Feed, Model, RunOptions, Tensor};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{archives, inferry, stderr, stdout};

const STORY: &str = "The old ferry left the pier at dawn, and the café on deck sold tea. ";

fn folder(name: &str) -> PathBuf {
    archives::unpacked("tests", "decoders").unwrap().join(name)
}

fn load(name: &str) -> Result<(Generator, Settings)> {
    let generator = Generator::load(&Source::folder(folder(name)))?;
    let mut settings = generator.settings();
    (settings.max_new_tokens, settings.end_tokens) = (Some(12), Vec::new());
    Ok((generator, settings))
}

/// A copy of a model, with one file replaced.
fn with_file(name: &str, file: &str, content: &Json) -> Result<TempDir> {
    let copy = tempfile::tempdir()?;
    for entry in fs::read_dir(folder(name))? {
        let entry = entry?;
        fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
    }
    fs::write(copy.path().join(file), content.to_string())?;
    Ok(copy)
}

fn rows(text: &str) -> Vec<Json> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
fn check_answers(model: &Path, more: &[&str]) -> Result<()> {
    let mut command = inferry(model);
    command.args(
        "generate --model . --file requests.jsonl --json --logprobs --max-new-tokens 20".split(' '),
    );
    let (found, expected) =
        (rows(&stdout(command.args(more))), fs::read_to_string(model.join("expected.jsonl"))?);
    assert_eq!(found.len(), 3);
    for (found, expected) in found.iter().zip(rows(&expected)) {
        for key in ["prompt_tokens", "tokens", "text"] {
            assert_eq!(found[key], expected[key], "{key} of {model:?}");
        }
        let numbers = |list: &Json| serde_json::from_value::<Vec<f32>>(list.clone());
        let logprobs = [numbers(&found["prompt_logprobs"])?, numbers(&found["logprobs"])?].concat();
        assert_near(&logprobs, &numbers(&expected["logprobs"])?);
    }
    Ok(())
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() < 5e-4, "value {at} is {found}, expected {expected}");
    }
}

#[test]
fn checkpoints_and_exports_write_what_transformers_does() -> Result<()> {
    let models = Vec::from_iter(fs::read_dir(folder(""))?);
    assert_eq!(models.len(), 9);
    for model in models {
        check_answers(&model?.path(), &[])?;
    }
    check_answers(&folder("qwen3"), &["--no-optimize"])
}

#[test]
fn a_converted_checkpoint_writes_the_same() -> Result<()> {
    let copy = with_file("gemma3_text", "unused.json", &json!(null))?;
    stdout(inferry(copy.path()).args(["convert", ".", "model.inferry"]));
    fs::remove_file(copy.path().join("model.safetensors"))?;
    check_answers(copy.path(), &[])
}

#[test]
fn a_run_gives_the_logits_of_a_step_and_takes_back_its_present() -> Result<()> {
    let model = Model::load(folder("mistral"))?;
    let tokens = Vec::from_iter((0..150).map(|at| at * 7 % 250));
    let feed = Feed { cache: &mut Cache::default(), tokens: &tokens, wanted: 150 };
    let expected = model.decoder(512)?.step(&mut [feed], &RunOptions::default())?;
    let names = ["0.key", "0.value", "1.key", "1.value"];
    let (mut past, mut logits) =
        (vec![Tensor::from_vec([1, 2, 0, 4], vec![0f32; 0])?; 4], Vec::new());
    for part in [0..100, 100..101, 101..150] {
        let row = |values: Vec<i64>| Tensor::from_vec([1, values.len()], values);
        let mut inputs = vec![
            (
                "input_ids".to_owned(),
                row(tokens[part.clone()].iter().map(|&id| id.into()).collect())?,
            ),
            ("attention_mask".to_owned(), row(vec![1; part.end])?),
            ("position_ids".to_owned(), row(part.map(|at| at as i64).collect())?),
        ];
        inputs.extend(names.map(|name| format!("past_key_values.{name}")).into_iter().zip(past));
        let mut outputs = model.run(inputs)?;
        logits.extend(outputs.take("logits")?.into_vec::<f32>()?);
        past = names
            .iter()
            .map(|name| outputs.take(&format!("present.{name}")))
            .collect::<Result<_, _>>()?;
    }
    assert_near(&logits, expected.as_slice()?);
    Ok(())
}

#[test]
fn every_checkpoint_lets_requests_share_a_run() -> Result<()> {
    for name in ["llama", "qwen2", "qwen3", "gemma3_text", "phi3", "gpt2"] {
        assert!(Model::load(folder(name))?.decoder(512)?.keeps_sequences_apart(), "{name}");
    }
    // Where the proof fails, each request must get a run of its own.
    assert!(!Model::load(folder("gpt2.onnx/model.onnx"))?.decoder(512)?.keeps_sequences_apart());
    Ok(())
}

#[test]
fn a_sliding_window_holds_only_its_window() -> Result<()> {
    for name in ["mistral", "mistral.onnx/model.onnx"] {
        let (decoder, mut cache) = (Model::load(folder(name))?.decoder(512)?, Cache::default());
        assert!(decoder.keeps_sequences_apart(), "{name}");
        for _ in 0..10 {
            let feed = Feed { cache: &mut cache, tokens: &[5; 50], wanted: 0 };
            decoder.step(&mut [feed], &RunOptions::default())?;
            assert!(cache.size_in_bytes() <= decoder.cache_bytes(cache.len()));
        }
        assert_eq!(decoder.cache_bytes(500), decoder.cache_bytes(192), "{name}");
        assert!(decoder.prefix(&cache, 200).is_none() && decoder.prefix(&cache, 499).is_some());
    }
    Ok(())
}

#[test]
fn requests_get_their_own_tokens_whoever_joins_and_however_little_memory_there_is() -> Result<()> {
    let prompts = Vec::from_iter(
        (0..6).map(|at| format!("{at}{}", &STORY.repeat(at % 3 + 1)[..37 + at % 3 * 69])),
    );
    let (generator, mut settings) = load("llama")?;
    (settings.max_new_tokens, settings.temperature, settings.seed) = (Some(40), 0.8, Some(7));
    let alone = prompts.iter().map(|prompt| Ok(generator.generate(&**prompt, &settings)?.tokens));
    let alone: Vec<_> = alone.collect::<Result<_>>()?;
    let tight = Model::load(folder("llama"))?.decoder(512)?.cache_bytes(256);
    for memory in [None, Some(tight)] {
        let shared =
            Generator::builder().cache_memory(memory).load(&Source::folder(folder("llama")))?;
        thread::scope(|scope| {
            for (prompts, alone) in prompts.chunks(3).zip(alone.chunks(3)) {
                scope.spawn(|| {
                    let streams = prompts.iter().map(|prompt| {
                        let mut stream = shared.stream(&**prompt, &settings).unwrap();
                        stream.next();
                        stream
                    });
                    let answers =
                        Vec::from_iter(streams).into_iter().map(|it| it.finish().unwrap().tokens);
                    assert_eq!(Vec::from_iter(answers), *alone);
                });
            }
        });
        let long =
            shared.generate(Prompt::Tokens(vec![9; 250]), &settings).map_err(|error| error.kind());
        assert_eq!(long.err(), memory.map(|_| ErrorKind::OutOfMemory));
    }
    Ok(())
}

#[test]
fn the_next_turn_reuses_the_cache_of_the_last() -> Result<()> {
    for name in ["qwen3", "gemma3_text"] {
        let (generator, mut settings) = load(name)?;
        settings.logprobs = true;
        let mut chat = vec![Message::user(STORY.repeat(2))];
        let first = generator.generate(chat.clone(), &settings)?;
        chat.extend([Message::assistant(&first.text), Message::user("And then?")]);
        let (next, fresh) = (
            generator.generate(chat.clone(), &settings)?,
            load(name)?.0.generate(chat, &settings)?,
        );
        assert!(
            next.reused_tokens >= first.prompt_tokens.len() - 1 && fresh.reused_tokens == 0,
            "{name}"
        );
        assert_eq!(next.tokens, fresh.tokens);
        assert_near(&next.logprobs, &fresh.logprobs);
    }
    Ok(())
}

#[test]
fn a_stream_ends_at_a_stop_string_an_end_token_or_a_cancellation() -> Result<()> {
    let (generator, mut settings) = load("qwen3")?;
    settings.max_new_tokens = Some(60);
    let pieces: Vec<String> = generator.stream(STORY, &settings)?.collect::<Result<_, _>>()?;
    let Completion { text, tokens, finish_reason, .. } = generator.generate(STORY, &settings)?;
    assert_eq!(
        (pieces.concat(), finish_reason),
        (generator.tokenizer().decode(&tokens)?, FinishReason::Length)
    );

    let mut stopping = settings.clone();
    stopping.stop = vec![pieces[3..5].concat()];
    let stopped = generator.generate(STORY, &stopping)?;
    assert_eq!(Some(&*stopped.text), text.split(&stopping.stop[0]).next());
    assert_eq!(stopped.finish_reason, FinishReason::Stop);

    let mut stream = generator.stream(STORY, &settings)?;
    stream.next();
    stream.canceller().cancel();
    assert_eq!(stream.finish().unwrap_err().kind(), ErrorKind::Cancelled);

    settings.end_tokens = vec![287, tokens[0]];
    assert_eq!(generator.generate(STORY, &settings)?.tokens, tokens[..1]);
    Ok(())
}

#[test]
fn an_answer_matches_its_schema() -> Result<()> {
    let properties =
        json!({ "port": { "enum": ["Åland", "Skye"] }, "late": { "type": "boolean" } });
    let schema = json!({ "properties": properties, "required": ["port", "late"], "type": "object", "additionalProperties": false });
    for (name, seed) in [("llama", 1), ("llama", 2), ("gpt2", 3), ("gpt2", 4)] {
        let generator = load(name)?.0;
        let mut settings = generator.settings();
        (settings.json_schema, settings.temperature, settings.seed) =
            (Some(schema.clone()), 1.0, Some(seed));
        let answer: Json = generator.generate("tea", &settings)?.text.parse()?;
        assert!(
            answer["late"].is_boolean() && (answer["port"] == "Åland" || answer["port"] == "Skye")
        );
        settings.json_schema = Some(json!({ "type": "array", "uniqueItems": true }));
        assert!(
            generator.generate("tea", &settings).unwrap_err().to_string().contains("uniqueItems")
        );
    }
    Ok(())
}

#[test]
fn what_cannot_be_obeyed_is_refused_by_name() -> Result<()> {
    let refusal = |model: &Path, more: &[&str]| {
        stderr(inferry(model).args(["generate", "--model", "."]).args(more), 1)
    };
    for (key, value) in
        [("num_beams", json!(4)), ("bad_words_ids", json!([[5]])), ("top_p", json!(2))]
    {
        let copy =
            with_file("gpt2", "generation_config.json", &json!({ key: value, "typical_p": 1 }))?;
        assert!(refusal(copy.path(), &["tea"]).contains(key));
    }
    let gpt2 = folder("gpt2");
    assert!(refusal(&gpt2, &[&STORY.repeat(30)]).contains("context of 512"));
    assert!(refusal(&gpt2, &["--raw", ""]).contains("empty"));
    assert!(refusal(&gpt2, &["--temperature=-1", "tea"]).contains("temperature"));

    let copy = with_file("gpt2", "requests.jsonl", &json!({ "prompt": "tea", "temperature": 2 }))?;
    assert!(refusal(copy.path(), &["--file", "requests.jsonl"]).contains("temperature"));
    let mut config: Json = fs::read_to_string(gpt2.join("config.json"))?.parse()?;
    config["is_causal"] = false.into();
    assert!(
        refusal(with_file("gpt2", "config.json", &config)?.path(), &["tea"]).contains("is_causal")
    );
    Ok(())
}

#[test]
fn requests_may_be_saved_with_a_mark_and_blank_lines() -> Result<()> {
    let copy = with_file("gpt2", "unused.json", &json!(null))?;
    let clean = fs::read_to_string(copy.path().join("requests.jsonl"))?;
    fs::write(
        copy.path().join("requests.jsonl"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
    )?;
    check_answers(copy.path(), &[])
}

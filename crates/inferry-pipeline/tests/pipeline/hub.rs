//! Whatever the Hub or the network does, a load is right or refused, and the next one is right.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use inferry_pipeline::{Embedder, Error, Hub, Source};
use serde_json::json;
use tempfile::TempDir;

use crate::mock_hub::{ID, MockHub, Reply};
use crate::one_hot::{Files, GRAPH, SETTINGS, TOKENS, VECTOR, vector};
use crate::refusals::assert_refused;

const ALWAYS: usize = usize::MAX;

/// The vector of [`second_version`]. Any mixture of the two versions gives another.
const SECOND_VECTOR: [f32; 3] = [-2.0, 0.0, 0.0];

fn second_version() -> Files {
    Files::new()
        .with_graph(GRAPH, -2.0, &[TOKENS], None)
        .with(SETTINGS, json!({ "max_seq_length": 1 }))
}

/// A mock, and an empty cache.
struct Setup {
    mock: MockHub,
    cache: TempDir,
}

impl Setup {
    fn new(files: Files) -> Setup {
        Setup { mock: MockHub::new(files), cache: tempfile::tempdir().unwrap() }
    }

    fn hub(&self) -> Hub {
        let hub = Hub::new().unwrap().with_endpoint(&self.mock.url(), Some("secret"));
        hub.with_cache(self.cache.path()).with_offline(false)
    }

    fn source(&self) -> Source {
        self.hub().model(ID).unwrap()
    }

    fn embed(&self) -> Result<Vec<f32>, Error> {
        embed(self.hub())
    }

    fn embed_at(&self, revision: &str) -> Result<Vec<f32>, Error> {
        vector(Embedder::load(&self.source().with_revision(revision)?))
    }

    fn cached(&self, path: &str) -> PathBuf {
        let commit = &self.mock.state().refs["main"];
        self.cache.path().join("models--harbour--tiny").join(path.replace("COMMIT", commit))
    }
}

fn embed(hub: Hub) -> Result<Vec<f32>, Error> {
    vector(Embedder::load(&hub.model(ID)?))
}

fn halve(reply: &mut Reply) {
    reply.body.truncate(reply.body.len().div_ceil(2));
}

#[test]
fn a_model_that_has_loaded_needs_no_request() -> Result<(), Error> {
    let setup = Setup::new(Files::new());
    assert_refused(embed(setup.hub().with_offline(true)), "not cached");
    assert!(setup.mock.state().requests.is_empty());
    assert_eq!(setup.embed()?, VECTOR);
    setup.mock.state().requests.clear();
    assert_eq!(setup.embed()?, VECTOR);
    assert_eq!(embed(setup.hub().with_offline(true))?, VECTOR);
    assert!(setup.mock.state().requests.is_empty());
    Ok(())
}

#[test]
fn a_refusal_is_not_taken_for_a_file_or_for_its_absence() -> Result<(), Error> {
    for (part, status) in [(SETTINGS, 404), (SETTINGS, 503), (GRAPH, 403), ("/tree/", 404)] {
        let setup = Setup::new(Files::new());
        setup.mock.fail(part, ALWAYS, move |reply| *reply = Reply::new(status, "{}"));
        assert_refused(setup.embed(), &status.to_string());
        assert_refused(embed(setup.hub().with_offline(true)), "not cached");
        setup.mock.state().fault = None;
        assert_eq!(setup.embed()?, VECTOR);
    }
    Ok(())
}

#[test]
fn a_mirror_without_the_api_is_asked_for_each_file() -> Result<(), Error> {
    let setup = Setup::new(Files::new());
    setup.mock.fail("/api/", ALWAYS, |reply| *reply = Reply::new(404, ""));
    assert_eq!(setup.embed()?, VECTOR);
    assert_eq!(embed(setup.hub().with_offline(true))?, VECTOR);

    // Only the Hub's own word says that a file is absent.
    let setup = Setup::new(Files::new());
    setup.mock.state().fault = Some(Box::new(|request, reply| {
        if request.path.contains("/api/") || request.path.ends_with(SETTINGS) {
            *reply = Reply::new(404, "");
        }
    }));
    assert_refused(setup.embed(), "404");
    Ok(())
}

#[test]
fn a_fault_that_passes_is_overcome() -> Result<(), Error> {
    let faults: [fn(&mut Reply); 5] = [
        |reply| *reply = Reply::new(503, "{}"),
        |reply| *reply = Reply::new(200, "<html>Sign in to this network</html>"),
        |reply| *reply = Reply::new(200, vec![b' '; 100_000]),
        |reply| reply.body.reverse(),
        |reply| {
            halve(reply);
            reply.headers.remove("Content-Length");
        },
    ];
    for (fault, part) in faults.into_iter().flat_map(|f| [(f, SETTINGS), (f, GRAPH), (f, "/tree/")])
    {
        let setup = Setup::new(Files::new());
        setup.mock.fail(part, 1, fault);
        assert_eq!(setup.embed()?, VECTOR);
    }
    Ok(())
}

#[test]
fn a_file_with_another_hash_is_never_kept() {
    let setup = Setup::new(Files::new());
    setup.mock.fail(GRAPH, ALWAYS, |reply| reply.body = second_version().0[GRAPH].clone());
    assert_refused(setup.embed(), "hash");
    assert!(!setup.cached("snapshots/COMMIT/onnx/model.onnx").exists());
    let mut blobs = fs::read_dir(setup.cached("blobs")).unwrap();
    assert!(blobs.all(|blob| blob.unwrap().path().extension().is_none()));
}

#[test]
fn a_download_goes_on_from_where_it_broke_or_stalled() -> Result<(), Error> {
    let half = Files::new().0[GRAPH].len().div_ceil(2);
    let setup = Setup::new(Files::new());
    setup.mock.fail(GRAPH, ALWAYS, halve);
    assert_eq!(setup.embed()?, VECTOR);
    assert_eq!(setup.mock.offsets(GRAPH)[..2], [0, half]);

    let setup = Setup::new(Files::new());
    setup.mock.fail(GRAPH, 1, |reply| {
        halve(reply);
        reply.linger = Some(Box::new(|stream| drop(stream.read(&mut [0]))));
    });
    assert_eq!(embed(setup.hub().with_timeout(Duration::from_secs(1)))?, VECTOR);
    assert_eq!(setup.mock.offsets(GRAPH).last(), Some(&half));
    Ok(())
}

#[test]
fn a_later_load_resumes_even_if_the_server_sends_everything() -> Result<(), Error> {
    let (setup, mut is_first) = (Setup::new(Files::new()), true);
    setup.mock.fail(GRAPH, ALWAYS, move |reply| {
        if std::mem::take(&mut is_first) { halve(reply) } else { *reply = Reply::new(403, "") }
    });
    assert_refused(setup.embed(), "403");
    setup.mock.fail(GRAPH, 1, |reply| *reply = Reply::new(200, &*Files::new().0[GRAPH]));
    assert_eq!(setup.embed()?, VECTOR);
    assert!(matches!(setup.mock.offsets(GRAPH)[..], [0, half, again] if half > 0 && again == half));
    Ok(())
}

#[test]
fn a_rate_limit_is_waited_out_unless_it_is_long() -> Result<(), Error> {
    let (setup, waits) = (Setup::new(Files::new()), Arc::new(Mutex::new(Vec::new())));
    setup.mock.fail("/api/", 1, |reply| *reply = Reply::new(429, "").with("Retry-After", "86400"));
    assert_refused(setup.embed(), "86400");
    let limit = r#""resolvers";r=0;t=1"#;
    setup.mock.fail(GRAPH, 1, move |reply| *reply = Reply::new(429, "").with("RateLimit", limit));
    let seen = waits.clone();
    let hub = setup.hub().on_rate_limit(move |wait| seen.lock().unwrap().push(wait.as_secs()));
    assert_eq!(embed(hub)?, VECTOR);
    assert_eq!(*waits.lock().unwrap(), [1]);
    Ok(())
}

#[test]
fn a_second_load_waits_for_the_download_of_the_first() {
    let setup = Setup::new(Files::new());
    let ((started, has_started), (waits, is_waiting)) = (mpsc::channel(), mpsc::channel());
    let mut signals = Some((started, is_waiting));
    setup.mock.fail(GRAPH, 1, move |reply| {
        let (rest, (started, is_waiting)) = (reply.body.split_off(9), signals.take().unwrap());
        reply.linger = Some(Box::new(move |stream| {
            started.send(()).unwrap();
            is_waiting.recv().unwrap();
            stream.write_all(&rest).unwrap();
        }));
    });
    thread::scope(|scope| {
        let first = scope.spawn(|| setup.embed());
        has_started.recv().unwrap();
        let second = setup.hub().on_download(move |download| {
            let _ = (download.file == GRAPH).then(|| waits.send(()));
        });
        assert_eq!(embed(second).unwrap(), VECTOR);
        assert_eq!(first.join().unwrap().unwrap(), VECTOR);
    });
    assert_eq!(setup.mock.offsets(GRAPH), [0]);
}

#[test]
fn an_interrupted_load_is_finished_from_one_commit() -> Result<(), Error> {
    for (keeps_history, expected) in [(true, VECTOR), (false, SECOND_VECTOR)] {
        let setup = Setup::new(Files::new());
        setup.mock.fail(GRAPH, 1, |reply| *reply = Reply::new(403, ""));
        assert_refused(setup.embed(), "403");
        let second = setup.mock.publish(second_version());
        setup.mock.state().commits.retain(|commit, _| keeps_history || *commit == second);
        assert_eq!(setup.embed()?, expected);
        assert_eq!(embed(setup.hub().with_offline(true))?, expected);
    }
    Ok(())
}

#[test]
fn a_revision_is_a_commit_or_a_name() -> Result<(), Error> {
    let setup = Setup::new(Files::new());
    let first = setup.mock.state().refs["main"].clone();
    assert_eq!(setup.embed()?, VECTOR);
    let second = setup.mock.publish(second_version());
    setup.mock.state().refs.insert("refs/pr/1".into(), second);
    assert_eq!(setup.embed_at("refs/pr/1")?, SECOND_VECTOR);
    assert_refused(Embedder::load(&setup.source().with_graph("misspelt.onnx")), "misspelt.onnx");
    assert_eq!(setup.embed()?, VECTOR);
    assert_eq!(setup.embed_at("main")?, SECOND_VECTOR);
    assert_eq!(setup.embed_at(&first)?, VECTOR);
    assert_eq!(setup.embed()?, SECOND_VECTOR);

    assert_refused(setup.embed_at("v9"), "revision was not found");
    assert_refused(setup.embed_at("../../other"), "not a branch");
    assert_refused(Source::folder(".").with_revision("main"), "folder");
    assert_refused(Embedder::load(&setup.hub().model("harbour/other")?), "not found");
    Ok(())
}

#[test]
fn another_graph_and_its_external_data_are_fetched_by_name() -> Result<(), Error> {
    for location in ["small.onnx_data", "./parts/table 1.bin"] {
        let files = Files::new().with_graph("onnx/small.onnx", 4.0, &[TOKENS], Some(location));
        let setup = Setup::new(files);
        let small = setup.source().with_graph("onnx/small.onnx");
        assert_eq!(vector(Embedder::load(&small))?, [2.0, 2.0, 0.0]);
        assert!(setup.mock.offsets(GRAPH).is_empty());
    }
    for (location, cause) in [("../../table", "outside"), (".table", "hidden"), ("table", "403")] {
        let setup = Setup::new(Files::new().with_graph(GRAPH, 1.0, &[TOKENS], Some(location)));
        setup.mock.fail("table", ALWAYS, |reply| *reply = Reply::new(403, ""));
        assert_refused(setup.embed(), cause);
    }
    Ok(())
}

#[test]
fn what_a_careless_client_has_cached_is_put_right() -> Result<(), Error> {
    let setup = Setup::new(Files::new());
    setup.embed()?;
    let settings = setup.cached("snapshots/COMMIT/sentence_bert_config.json");
    fs::write(&settings, json!({ "max_seq_length": 3 }).to_string()).unwrap();
    assert_refused(embed(setup.hub().with_offline(true)), "damaged");
    assert_eq!(setup.embed()?, VECTOR);

    fs::remove_dir_all(setup.cached("trees")).unwrap();
    fs::remove_file(settings).unwrap();
    assert_refused(embed(setup.hub().with_offline(true)), "not cached");
    fs::create_dir_all(setup.cached(".no_exist/COMMIT")).unwrap();
    fs::write(setup.cached(".no_exist/COMMIT/sentence_bert_config.json"), "").unwrap();
    assert_eq!(setup.embed()?, VECTOR);
    Ok(())
}

#[test]
fn the_token_goes_only_to_the_endpoint() -> Result<(), Error> {
    let (setup, storage) = (Setup::new(Files::new()), MockHub::new(Files::new()));
    let elsewhere = storage.url();
    setup.mock.state().fault = Some(Box::new(move |request, reply| {
        let path = &request.path;
        if path.ends_with(GRAPH) {
            *reply = Reply::new(302, "").with("Location", format!("{elsewhere}{path}"));
        } else if path.ends_with(".json") {
            *reply = Reply::new(307, "").with("Location", format!("{path}?cached"));
        }
    }));
    assert_eq!(setup.embed()?, VECTOR);
    let is_signed = |token: &Option<String>| token.as_deref() == Some("Bearer secret");
    assert!(setup.mock.state().requests.iter().all(|request| is_signed(&request.authorization)));
    assert!(matches!(&storage.state().requests[..], [only] if only.authorization.is_none()));
    Ok(())
}

#[test]
fn a_listed_hash_cannot_name_another_path() {
    let setup = Setup::new(Files::new());
    let listing = json!([{ "type": "file", "path": "modules.json", "size": 2, "oid": "../../x" }]);
    setup.mock.fail("/tree/", ALWAYS, move |reply| *reply = Reply::new(200, listing.to_string()));
    assert_refused(setup.embed(), "hashes");
}

#[cfg(unix)]
#[test]
fn external_data_may_move_to_the_store_that_repositories_share() -> Result<(), Error> {
    let setup = Setup::new(Files::new().with_graph(GRAPH, 1.0, &[TOKENS], Some("table")));
    setup.embed()?;
    let blob = setup.cached("snapshots/COMMIT/onnx/table").canonicalize().unwrap();
    let store = setup.cache.path().join("blobs");
    fs::create_dir_all(store.join("ab")).unwrap();
    fs::write(store.join(".huggingface-shared-blobs"), "1").unwrap();
    fs::rename(&blob, store.join("ab/abab")).unwrap();
    std::os::unix::fs::symlink("../../blobs/ab/abab", blob).unwrap();
    assert_eq!(setup.embed()?, VECTOR);
    Ok(())
}

/// The names of the files that were downloaded, after loading failed or not.
fn downloads(files: Files) -> (Result<Vec<f32>, Error>, Vec<String>) {
    let setup = Setup::new(files);
    let loaded = setup.embed();
    let state = setup.mock.state();
    let paths = state.requests.iter().filter(|request| request.path.contains("/resolve/"));
    (loaded, paths.filter_map(|request| Some(request.path.rsplit('/').next()?.into())).collect())
}

#[test]
fn weights_are_downloaded_only_if_the_load_needs_them() {
    let lacks_weights = |names: &[String]| {
        !names.iter().any(|name| name.ends_with(".safetensors") || name.ends_with(".bin"))
    };
    let config =
        |model_type| json!({ "model_type": model_type, "tokenizer_class": "TokenizersBackend" });
    let both = Files::new().with("config.json", config("bert")).with("model.safetensors", json!(0));
    let (loaded, names) = downloads(both.clone());
    assert!(loaded.is_ok_and(|vector| vector == VECTOR) && lacks_weights(&names), "{names:?}");

    let checkpoint = both.without(GRAPH);
    let pickled =
        checkpoint.clone().without("model.safetensors").with("pytorch_model.bin", json!(0));
    let unknown = checkpoint.clone().with("config.json", config("ferry"));
    for (files, words) in [(pickled, "a pickle"), (unknown, "model_type \"ferry\"")] {
        let (loaded, names) = downloads(files);
        assert_refused(loaded, words);
        assert!(lacks_weights(&names), "{names:?}");
    }

    let shards = json!({ "embeddings.word_embeddings.weight": "a.safetensors", "cls.bias": "b.safetensors" });
    let sharded = checkpoint
        .without("model.safetensors")
        .with("a.safetensors", json!(0))
        .with("b.safetensors", json!(0));
    let (loaded, names) =
        downloads(sharded.with("model.safetensors.index.json", json!({ "weight_map": shards })));
    assert_refused(loaded, "a.safetensors: it does not start with a safetensors header");
    assert!(!names.contains(&"b.safetensors".into()));
}

//! A Hub on loopback with one repository, whose answers a test can spoil.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::one_hot::Files;

pub(crate) const ID: &str = "harbour/tiny";

/// Few, so that every listing has several pages.
const PAGE: usize = 4;

pub(crate) struct MockHub {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

type Linger = Box<dyn FnOnce(&mut TcpStream) + Send>;
type Fault = Box<dyn FnMut(&Request, &mut Reply) + Send>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) commits: BTreeMap<String, Files>,
    pub(crate) refs: BTreeMap<String, String>,
    pub(crate) requests: Vec<Request>,
    /// Sees each reply before it is sent.
    pub(crate) fault: Option<Fault>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) authorization: Option<String>,
    pub(crate) offset: usize,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: BTreeMap<&'static str, String>,
    pub(crate) body: Vec<u8>,
    /// Runs after the body is sent, and before the connection is closed.
    pub(crate) linger: Option<Linger>,
}

impl Reply {
    pub(crate) fn new(status: u16, body: impl Into<Vec<u8>>) -> Reply {
        let body = body.into();
        let headers = BTreeMap::from([("Content-Length", body.len().to_string())]);
        Reply { status, headers, body, linger: None }
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl Into<String>) -> Reply {
        self.headers.insert(name, value.into());
        self
    }
}

impl MockHub {
    pub(crate) fn new(files: Files) -> MockHub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = MockHub { address: listener.local_addr().unwrap(), state: Arc::default() };
        hub.publish(files);
        let state = Arc::downgrade(&hub.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { return };
                thread::spawn(move || serve(stream, &state));
            }
        });
        hub
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Moves `main` to a new commit, and gives that.
    pub(crate) fn publish(&self, files: Files) -> String {
        let mut state = self.state();
        let commit = format!("{:040x}", state.commits.len() + 1);
        state.commits.insert(commit.clone(), files);
        state.refs.insert("main".into(), commit.clone());
        commit
    }

    /// Lets `spoil` change the next `times` replies to requests whose path holds `part`.
    pub(crate) fn fail(
        &self,
        part: &'static str,
        mut times: usize,
        mut spoil: impl FnMut(&mut Reply) + Send + 'static,
    ) {
        self.state().fault = Some(Box::new(move |request, reply| {
            if times > 0 && request.path.contains(part) {
                times -= 1;
                spoil(reply);
            }
        }));
    }

    /// From which byte each request for `file` asked.
    pub(crate) fn offsets(&self, file: &str) -> Vec<usize> {
        let state = self.state();
        state.requests.iter().filter(|r| r.path.ends_with(file)).map(|r| r.offset).collect()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let (mut request, mut is_head) = (Request::default(), false);
    for line in BufReader::new(&stream).lines() {
        let line = line?;
        let Some((key, value)) = line.split_once(' ') else { break };
        match &*key.to_lowercase() {
            method @ ("get" | "head") => {
                (request.path, is_head) =
                    (value.trim_end_matches(" HTTP/1.1").into(), method == "head");
            }
            "authorization:" => request.authorization = Some(value.into()),
            "range:" => {
                request.offset = value.trim_matches(|c: char| !c.is_numeric()).parse().unwrap()
            }
            _ => {}
        }
    }
    let mut state = state.lock().unwrap();
    let mut reply = state.answer(&request);
    if let Some(fault) = &mut state.fault {
        fault(&request, &mut reply);
    }
    state.requests.push(request);
    drop(state);
    reply.body.retain(|_| !is_head);

    let headers = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    let headers: String = headers.collect();
    let head = format!("HTTP/1.1 {} Mock\r\nConnection: close\r\n{headers}\r\n", reply.status);
    stream.write_all(&[head.into_bytes(), reply.body].concat())?;
    if let Some(linger) = reply.linger {
        linger(&mut stream);
    }
    Ok(())
}

impl State {
    fn answer(&self, request: &Request) -> Reply {
        let refusal = |code| Reply::new(404, "{}").with("X-Error-Code", code);
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let Some((_, route)) = path.split_once(ID) else { return refusal("RepoNotFound") };
        let route: Vec<&str> = route[1..].splitn(3, '/').collect();
        let revision = route[1].replace("%2F", "/");
        let commit = self.refs.get(&revision).unwrap_or(&revision);
        let Some(Files(files)) = self.commits.get(commit) else {
            return refusal("RevisionNotFound");
        };
        match route[0] {
            "revision" => Reply::new(200, json!({ "sha": commit }).to_string()),
            "tree" => {
                let start = query.split_once("cursor=").map_or(0, |(_, at)| at.parse().unwrap());
                let page: Value = files.iter().skip(start).take(PAGE).map(describe).collect();
                let reply = Reply::new(200, page.to_string());
                let next = format!("<{path}?cursor={}>; rel=\"next\"", start + PAGE);
                if start + PAGE < files.len() { reply.with("Link", next) } else { reply }
            }
            _ => match (files.get(&route[2].replace("%20", " ")), request.offset) {
                (None, _) => refusal("EntryNotFound").with("X-Repo-Commit", commit),
                (Some(content), 0) => {
                    let file = describe((&route[2].into(), content));
                    let hash = file["lfs"].get("oid").unwrap_or(&file["oid"]).to_string();
                    Reply::new(200, &**content).with("X-Repo-Commit", commit).with("ETag", hash)
                }
                (Some(content), offset) => {
                    let range = format!("bytes {offset}-{}/{}", content.len() - 1, content.len());
                    Reply::new(206, &content[offset..]).with("Content-Range", range)
                }
            },
        }
    }
}

fn describe((name, content): (&String, &Vec<u8>)) -> Value {
    let hex = |hash: &[u8]| hash.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let git = Sha1::new_with_prefix(format!("blob {}\0", content.len())).chain_update(content);
    let large = json!({ "oid": hex(&Sha256::digest(content)), "size": content.len() });
    let lfs = if name.ends_with(".json") { Value::Null } else { large };
    json!({ "type": "file", "path": name, "size": content.len(), "oid": hex(&git.finalize()), "lfs": lfs })
}

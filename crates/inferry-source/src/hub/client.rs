//! Requests to the Hub: which answers count, and which are worth asking for again.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

use super::environment::Environment;

/// The waits between the tries of a request that fails for a reason that may pass.
const BACKOFF_MS: [u64; 4] = [250, 500, 1000, 2000];

/// The Hub counts requests in windows of five minutes, so this outlasts two of them.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(620);

/// Longer timeouts, which people set to mean none, would overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

const MOST_REDIRECTS: usize = 10;

/// A page of a listing has about 300 KB.
const LARGEST_JSON: u64 = 64 << 20;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    pub(super) endpoint: String,
    pub(super) token: Option<String>,
    pub(super) api_timeout: Duration,
    pub(super) download_timeout: Duration,
    pub(super) on_rate_limit: Arc<dyn Fn(Duration) + Send + Sync>,
}

/// Why one try failed.
#[derive(Debug)]
pub(super) struct Failure {
    why: String,
    pub(super) retry: Retry,
    /// Whether nothing is at the address, though neither the repository nor the revision is said to be missing.
    pub(super) is_absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Retry {
    Never,
    /// After a backoff, a few times.
    Soon,
    /// At once and as often as it takes, because the try got further than any before it.
    Now,
    /// When the Hub says.
    After(Duration),
}

/// Whether a request is worth waiting for. It is not if the cache can stand in for its answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    OneTry,
    Retries,
}

impl Client {
    pub(super) fn new(environment: &Environment) -> Client {
        // The other provider, aws-lc, adds post-quantum key exchange, and a large C library to build.
        #[allow(deprecated)]
        let cryptography = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(cryptography.into());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("inferry/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0);
        Client {
            agent: config.build().into(),
            endpoint: environment.endpoint.clone(),
            token: environment.token.clone(),
            api_timeout: environment.api_timeout,
            download_timeout: environment.download_timeout,
            on_rate_limit: Arc::new(|_| ()),
        }
    }

    /// The address of these segments under the endpoint. A slash in a segment is part of it.
    pub(super) fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> String {
        let append = |url, segment| format!("{url}/{}", utf8_percent_encode(segment, RESERVED));
        segments.into_iter().fold(self.endpoint.clone(), append)
    }

    /// Repeats `attempt` for as long as its failures allow.
    pub(super) fn retry<T>(
        &self,
        patience: Patience,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (mut backoff, mut allowance) = (BACKOFF_MS.iter(), LONGEST_RATE_LIMIT);
        loop {
            let failure = match attempt() {
                Err(failure) if patience == Patience::Retries => failure,
                outcome => return outcome,
            };
            match failure.retry {
                Retry::Now => backoff = BACKOFF_MS.iter(),
                Retry::Soon => {
                    thread::sleep(Duration::from_millis(*backoff.next().ok_or(failure)?))
                }
                Retry::After(wait) if wait <= allowance => {
                    allowance -= wait;
                    (self.on_rate_limit)(wait);
                    thread::sleep(wait);
                }
                Retry::After(_) | Retry::Never => return Err(failure),
            }
        }
    }

    /// An answer of the Hub's API, and its headers.
    pub(super) fn json<T: DeserializeOwned>(
        &self,
        url: &str,
        patience: Patience,
    ) -> Result<(T, HeaderMap), Failure> {
        self.retry(patience, || {
            let (head, body) = self.get(url, 0, self.api_timeout)?.into_parts();
            let bytes = body.into_with_config().limit(LARGEST_JSON).read_to_vec()?;
            let value = serde_json::from_slice(&bytes).map_err(|error| {
                Failure::passing(format_args!("the answer is not one that the Hub gives: {error}"))
            })?;
            Ok((value, head.headers))
        })
    }

    /// The headers that describe the file at `url`, and whether there is such a file.
    pub(super) fn head(&self, url: &str, patience: Patience) -> Result<(HeaderMap, bool), Failure> {
        self.retry(patience, || {
            // A large file's hash comes with the redirect to its storage.
            let is_last = |headers: &HeaderMap| {
                headers.contains_key("x-linked-etag")
                    || header(headers, "x-error-code") == Some("EntryNotFound")
            };
            let response =
                self.follow(url, |url| self.agent.head(url), is_last, self.api_timeout)?;
            let exists = response.status() != StatusCode::NOT_FOUND;
            Ok((response.into_parts().0.headers, exists))
        })
    }

    /// One try at `url`, from the byte `offset` if the server can. The status is 200 or 206.
    pub(super) fn get(
        &self,
        url: &str,
        offset: u64,
        timeout: Duration,
    ) -> Result<Response<Body>, Failure> {
        let request = |url: &str| match offset {
            0 => self.agent.get(url),
            _ => self.agent.get(url).header("Range", format!("bytes={offset}-")),
        };
        self.follow(url, request, |_| false, timeout)
    }

    /// Gives the first answer that succeeds, or whose headers are all that is wanted. Redirects are
    /// followed here, so that the token goes to the endpoint and nowhere else.
    fn follow(
        &self,
        url: &str,
        request: impl Fn(&str) -> RequestBuilder<WithoutBody>,
        is_last: fn(&HeaderMap) -> bool,
        timeout: Duration,
    ) -> Result<Response<Body>, Failure> {
        let (mut url, timeout) = (url.to_owned(), Some(timeout.min(LONGEST_TIMEOUT)));
        for _ in 0..MOST_REDIRECTS {
            let mut request = request(&url).header("Accept-Encoding", "identity");
            if let Some(token) = &self.token
                && origin(&url).eq_ignore_ascii_case(origin(&self.endpoint))
            {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let config = request.config().timeout_resolve(timeout).timeout_connect(timeout);
            let response =
                config.timeout_per_write(timeout).timeout_per_read(timeout).build().call()?;
            match (response.status(), header(response.headers(), "location")) {
                (StatusCode::OK | StatusCode::PARTIAL_CONTENT, _) => return Ok(response),
                _ if is_last(response.headers()) => return Ok(response),
                (status, Some(location)) if status.is_redirection() => url = join(&url, location),
                (status, _) => return Err(refusal(status, response.headers())),
            }
        }
        Err(Failure::lasting("the Hub redirects without end"))
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The scheme, host and port.
fn origin(url: &str) -> &str {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    url[host..].find(['/', '?', '#']).map_or(url, |end| &url[..host + end])
}

/// Where a link on the page at `base` leads.
pub(super) fn join(base: &str, link: &str) -> String {
    let path = base.split('?').next().unwrap_or(base);
    let kept = match link.as_bytes() {
        _ if link.starts_with("http://") || link.starts_with("https://") => "",
        [b'/', b'/', ..] => base.split("//").next().unwrap_or(""),
        [b'/', ..] => origin(base),
        [b'?', ..] => path,
        _ => path.trim_end_matches(|c| c != '/'),
    };
    [kept, link].concat()
}

fn refusal(status: StatusCode, headers: &HeaderMap) -> Failure {
    let message = header(headers, "x-error-message");
    let cause = match (header(headers, "x-error-code"), status) {
        (Some("RevisionNotFound"), _) => Some("the revision was not found"),
        (Some("GatedRepo"), _) => Some("it is gated: ask for access on its page, and set HF_TOKEN"),
        // The Hub does not tell strangers which private repositories exist.
        (Some("RepoNotFound"), _) | (None, StatusCode::UNAUTHORIZED) => {
            Some("the repository was not found, or it is private and needs a valid HF_TOKEN")
        }
        _ => message,
    };
    let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    let why = match cause {
        Some(cause) => format!("{cause} ({status})"),
        None => format!("the server answered {status}"),
    };
    match stated_wait(status, headers) {
        Some(wait) if may_pass => Failure {
            why: format!("{why}, and asks for a wait of {} s", wait.as_secs()),
            retry: Retry::After(wait),
            is_absent: false,
        },
        _ if may_pass => Failure::passing(why),
        _ => {
            let is_absent = status == StatusCode::NOT_FOUND
                && matches!(header(headers, "x-error-code"), None | Some("EntryNotFound"));
            Failure { is_absent, ..Failure::lasting(why) }
        }
    }
}

/// From `RateLimit: "resolvers";r=0;t=55`, which other answers carry too, or `Retry-After: 55`.
fn stated_wait(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let limit = header(headers, "ratelimit").filter(|_| status == StatusCode::TOO_MANY_REQUESTS);
    let reset = limit.and_then(|limit| {
        limit.split([';', ',']).find_map(|parameter| parameter.trim().strip_prefix("t="))
    });
    let seconds: u64 = reset.or(header(headers, "retry-after"))?.trim().parse().ok()?;
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

impl Failure {
    pub(super) fn lasting(why: impl fmt::Display) -> Failure {
        Failure { why: why.to_string(), retry: Retry::Never, is_absent: false }
    }

    pub(super) fn passing(why: impl fmt::Display) -> Failure {
        Failure { why: why.to_string(), retry: Retry::Soon, is_absent: false }
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Failure {
        match error {
            ureq::Error::Timeout(_) => Failure::passing("the connection timed out"),
            // A certificate that is not trusted arrives as invalid data.
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
                Failure::lasting(error)
            }
            ureq::Error::Io(error) => Failure::passing(error),
            ureq::Error::Protocol(_)
            | ureq::Error::HostNotFound
            | ureq::Error::ConnectionFailed
            | ureq::Error::ConnectProxyFailed(_) => Failure::passing(error),
            other => Failure::lasting(other),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)
    }
}

//! Why a server did not start.

use std::io;
use std::net::SocketAddr;

/// Why a server did not start. `Display` gives the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model cannot be loaded, or not be served as it was configured.
    #[error("cannot serve {name:?}: {reason}")]
    Model {
        /// The deployment's name.
        name: String,
        /// What was found, and what would work.
        reason: String,
        /// The setting that can supply what the model lacks, as [`inferry::Error::setting`] names it.
        setting: Option<&'static str>,
    },
    /// The API key could not be sent in a header.
    #[error("an API key must not be empty, and may hold only visible ASCII characters")]
    ApiKey,
    /// An address is taken or not this machine's.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// The system refused a thread or a signal handler.
    #[error("cannot start: {0}")]
    System(io::Error),
}

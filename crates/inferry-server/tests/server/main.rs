//! Servers on loopback, called over HTTP. `tests/clients` has gRPC and other projects' clients.

mod completions;
mod limits;
mod protocol;
mod starting;
mod support;
mod texts;

//! The ways to reach a server, and the two traits for writing another.
//!
//! A transport only moves frames. It knows no ids or methods, and sends nothing twice. What it must
//! get right is the [`Outcome`](crate::Outcome) of its errors: `NeverSent` only if no part of the
//! message can have reached the server.

mod endpoint;
#[cfg(feature = "http")]
pub(crate) mod http;
#[cfg(feature = "stdio")]
mod process;
#[cfg(feature = "stdio")]
mod process_tree;
mod streams;

use std::{future::ready, pin::Pin};

use bytes::Bytes;
use mcp_protocol::Revision;
use serde::Serialize;
pub use tokio_stream::Stream;

pub use self::endpoint::Endpoint;
pub(crate) use self::endpoint::Era;
#[cfg(feature = "http")]
pub use self::http::Http;
#[cfg(feature = "stdio")]
pub use self::process::{Process, find_command};
pub use self::streams::over_streams;
use crate::{Error, Limits};

/// A future in a box, as `Box::pin(async { .. })` makes it.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// What a server sends. An error ends it.
pub type Frames = Pin<Box<dyn Stream<Item = Result<Received, Error>> + Send>>;

/// A way to reach one server.
pub trait Transport: Send + Sync + 'static {
    /// Opens a connection. The client calls it again when one has ended. An error of the kind
    /// [`Connection`](crate::ErrorKind::Connection) is tried again after a wait.
    fn connect<'a>(
        &'a self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, Error>>;

    /// Gets new credentials after a 401, or a 403 for a missing scope, which a connection reports
    /// with [`Error::from_status`]. If it succeeds, the request is sent again. Its time does not
    /// count against the call.
    fn authorize<'a>(&'a self, refusal: &'a Error) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(ready(Err(refusal.clone())))
    }

    /// Waits for work of its own that must not be cut short, such as the refresh of a token. The
    /// client calls it as it closes.
    fn settle(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }

    /// A number that changes whenever the credentials do. A private result is reused only while it
    /// stays the same.
    fn credentials_version(&self) -> u64 {
        0
    }

    /// The secrets that the server is given. If it repeats one, that is hidden in the
    /// [trace](crate::ClientBuilder::on_wire) and in errors' messages.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// An open connection. Many messages may be sent at once.
pub trait Connection: Send + Sync + 'static {
    /// Whether all that the server sends comes through [`listen`](Self::listen), as on stdio.
    /// Otherwise each request has a response of its own, as over HTTP.
    fn is_duplex(&self) -> bool;

    /// Sends a message, and gives its own response if it has one. Dropping that hangs up. If the
    /// future is dropped, the message must be sent whole or not at all.
    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<Option<Frames>, Error>>;

    /// The frames that are no request's own response. On a duplex connection it is called once, and
    /// their end is that of the connection. Otherwise it is called only for an older server, and again
    /// whenever they end, until it gives `None`.
    fn listen(&self) -> BoxFuture<'_, Result<Option<Frames>, Error>>;

    /// Ends the connection in good order, within a few [`exit_time`](Limits::exit_time)s.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}

/// A frame from the server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received {
    /// All of it.
    Frame(Bytes),
    /// It is past [`Limits::message_bytes`]. A thousand bytes from each end are enough to fail only
    /// the request that it answers.
    Oversized {
        /// Its first bytes.
        start: Vec<u8>,
        /// Its last bytes.
        end: Vec<u8>,
    },
}

/// One message for the server.
#[derive(Clone)]
pub struct Outgoing {
    bytes: Bytes,
    revision: Option<Revision>,
    headers: Vec<(String, String)>,
    is_request: bool,
}

impl Outgoing {
    pub(crate) fn new(message: &impl Serialize, revision: Option<Revision>) -> Self {
        // Most messages fit, so that the buffer need not grow.
        let mut bytes = Vec::with_capacity(512);
        serde_json::to_writer(&mut bytes, message).expect("a message has only strings as keys");
        Self { bytes: bytes.into(), revision, headers: Vec::new(), is_request: false }
    }

    pub(crate) fn of_request(self, headers: Vec<(String, String)>) -> Self {
        Self { headers, is_request: true, ..self }
    }

    /// Its JSON, on one line.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Its revision. `None` for `initialize`.
    pub fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// Its routing headers, already encoded. A duplex connection gets none.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// Whether it expects a reply.
    pub fn is_request(&self) -> bool {
        self.is_request
    }
}

/// Leaves out the message, which may hold secrets.
impl std::fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outgoing").field("length", &self.bytes.len()).finish_non_exhaustive()
    }
}

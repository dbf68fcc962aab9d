//! Where a server is, and what is remembered of it.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{BoxFuture, Transport, streams::Streams};
use crate::Error;

/// Where a server is. Clones share their credentials, and remember the server's era together.
#[derive(Clone)]
pub struct Endpoint {
    transport: Arc<dyn Transport>,
    /// For a server that turns out not to speak the first.
    older_transport: Option<Arc<dyn Transport>>,
    era: Arc<Mutex<Era>>,
}

/// What a server has turned out to be. A modern one is asked to describe itself each time anyway.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Era {
    Unknown,
    Older,
    OlderTransport,
}

impl Endpoint {
    /// A server at a URL, over Streamable HTTP or else HTTP+SSE. [`Http`](super::Http) has settings.
    #[cfg(feature = "http")]
    pub fn url(url: impl AsRef<str>) -> Self {
        super::Http::new(url).into()
    }

    /// A server that this command starts. [`Process`](super::Process) has settings.
    #[cfg(feature = "stdio")]
    pub fn command(command: std::process::Command) -> Self {
        super::Process::new(command).into()
    }

    /// A server at the other end of two streams, with one message on each line. It can connect only
    /// once. To connect again, write a [`Transport`] with [`over_streams`](super::over_streams).
    pub fn streams(
        from_server: impl AsyncRead + Send + 'static,
        to_server: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self::new(Streams::new(from_server, to_server))
    }

    /// A server that any transport reaches.
    pub fn new(transport: impl Transport) -> Self {
        Self::of(Arc::new(transport), None, Era::Unknown)
    }

    pub(super) fn of(
        transport: Arc<dyn Transport>,
        older_transport: Option<Arc<dyn Transport>>,
        era: Era,
    ) -> Self {
        Self { transport, older_transport, era: Arc::new(Mutex::new(era)) }
    }

    pub(crate) fn transport(&self, era: Era) -> Option<&dyn Transport> {
        if era == Era::OlderTransport {
            self.older_transport.as_deref()
        } else {
            Some(&*self.transport)
        }
    }

    pub(crate) fn era(&self) -> Era {
        *self.era.lock()
    }

    pub(crate) fn remember(&self, era: Era) {
        *self.era.lock() = era;
    }

    pub(crate) fn authorize<'a>(&'a self, refusal: &'a Error) -> BoxFuture<'a, Result<(), Error>> {
        self.transport.authorize(refusal)
    }

    pub(crate) async fn settle(&self) {
        self.transport.settle().await;
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        self.transport.secrets()
    }

    pub(crate) fn credentials_version(&self) -> u64 {
        self.transport.credentials_version()
    }
}

/// Leaves out the address and the command, which may hold secrets.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

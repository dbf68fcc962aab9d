//! A connection whose server's revision is known, and a client's way to the current one.
//!
//! 1. [`Sessions::current`] gives the session in use. If there is none, it begins one, which all
//!    callers wait for together.
//! 2. `connect.rs` opens a [`Link`], and finds the revision.
//! 3. A link's `Router` pairs replies with requests, and passes everything else to its [`Caller`].
//! 4. A session is *retired* when its connection ends or its server forgets it. The next call then
//!    begins another, and the old one is closed once nothing uses it.

mod cache;
mod caller;
mod clock;
mod connect;
mod inbox;
mod link;
mod questions;
mod reconnects;
mod request;
mod router;
mod server_stream;

use std::sync::Arc;

use futures_util::{
    FutureExt,
    future::{self, BoxFuture, OptionFuture},
};
use mcp_protocol::LoggingLevel;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::inbox::Change;
pub(crate) use self::{
    cache::{Key as CacheKey, Tools},
    caller::Caller,
    clock::Clock,
    inbox::Inbox,
    link::Link,
    reconnects::Reconnects,
    request::Request,
};
use crate::{Endpoint, Error, ServerInfo, settings::Settings};

pub(crate) struct Session {
    pub(crate) link: Link,
    pub(crate) server: ServerInfo,
    /// The level that an older server was last given.
    pub(crate) log_level: Mutex<Option<LoggingLevel>>,
    /// Held while the tools are looked up, so that many calls cause one list.
    pub(crate) tool_lookup: tokio::sync::Mutex<()>,
}

impl Session {
    /// Whether its requests have routing headers.
    pub(crate) fn has_headers(&self) -> bool {
        !self.server.revision.has_handshake() && !self.link.connection.is_duplex()
    }
}

/// What a client shares with its background work.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) endpoint: Endpoint,
    pub(crate) closing: CancellationToken,
    /// Cancellations on their way to the server.
    cancellations: TaskTracker,
    /// The tasks that own connections.
    connections: TaskTracker,
}

impl Shared {
    /// Sends a cancellation from a `Drop`, where nothing can be awaited. Closing waits for it.
    pub(crate) fn cancel_later(&self, sending: impl Future<Output: Send> + Send + 'static) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (closing, clock) = (self.closing.clone(), Clock::new(self.settings.time));
        let sending =
            async move { _ = clock.limit(closing.run_until_cancelled(sending).map(Ok)).await };
        self.cancellations.spawn_on(sending, &runtime);
    }
}

type Connecting = future::Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

pub(crate) struct Sessions {
    pub(crate) shared: Arc<Shared>,
    latest: Mutex<Option<Connecting>>,
    /// Stops a connection attempt when the client is dropped.
    dropped: CancellationToken,
}

impl Sessions {
    pub(crate) fn new(settings: Settings, endpoint: Endpoint) -> Self {
        let (closing, cancellations, connections): (CancellationToken, _, _) = Default::default();
        let dropped = closing.child_token();
        let shared = Arc::new(Shared { settings, endpoint, closing, cancellations, connections });
        Self { shared, latest: Mutex::default(), dropped }
    }

    /// Safe to cancel: the attempt goes on, so that a server that is slow to start can serve a later
    /// call.
    pub(crate) async fn current(&self) -> Result<Arc<Session>, Error> {
        let connecting = {
            let mut latest = self.latest.lock();
            let open = latest.as_ref().and_then(|it| it.peek()?.as_ref().ok());
            if let Some(session) = open.filter(|it| !it.link.retired.is_cancelled()) {
                return Ok(session.clone());
            }
            let usable = latest.take().filter(|it| match it.clone().now_or_never() {
                Some(session) => session.is_ok_and(|it| !it.link.retired.is_cancelled()),
                None => true,
            });
            latest.insert(usable.unwrap_or_else(|| self.begin())).clone()
        };
        connecting.await
    }

    fn begin(&self) -> Connecting {
        let connecting = connect::connect(self.shared.clone());
        let attempt = self.dropped.clone().run_until_cancelled_owned(connecting);
        let task = self.shared.connections.spawn(attempt);
        task.map(|ended| ended.ok().flatten().unwrap_or_else(|| Err(Error::closed())))
            .boxed()
            .shared()
    }

    pub(crate) async fn disconnect(&self) {
        let latest = self.latest.lock().clone();
        if let Some(Ok(session)) = OptionFuture::from(latest).await {
            session.link.end(Error::closed());
            session.link.close().await;
        }
    }

    pub(crate) async fn close(&self) {
        let Shared { settings, closing, cancellations, connections, .. } = &*self.shared;
        cancellations.close();
        _ = tokio::time::timeout(settings.limits.exit_time, cancellations.wait()).await;
        closing.cancel();
        connections.close();
        connections.wait().await;
        self.latest.lock().take();
        self.shared.endpoint.settle().await;
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

//! What a transport knows about a message, apart from its bytes.

use std::{fmt, sync::Arc};

use mcp_protocol::Revision;

use super::{link::Link, peer::Peer, routing::RoutingHeaders};
use crate::{
    base::{Budget, Drain, TransportContext},
    core::{CallSetup, Server},
    durable::StoredPeer,
    wire::Session,
};

/// The revision that is assumed for an HTTP request that names none. 2025-03-26 had no version
/// header.
pub(super) const UNNAMED_REVISION: Revision = Revision::V2025_03_26;

/// The circumstances of a message, for [`Server::exchange`].
#[derive(Clone, Default)]
#[must_use]
pub struct Inbound<'a> {
    pub(super) transport: TransportContext,
    pub(super) session: Option<Session>,
    pub(super) has_unknown_session: bool,
    pub(super) headers: Option<&'a dyn RoutingHeaders>,
    pub(super) drain: Option<Drain>,
    pub(super) reply_only: bool,
    pub(super) reply_budget: Option<&'a Budget>,
    /// Set on a duplex connection.
    pub(super) link: Option<Arc<Link>>,
}

impl<'a> Inbound<'a> {
    /// A message with nothing attached.
    pub fn new() -> Self {
        Self::default()
    }

    /// Attaches values for [`Ctx::transport`](crate::Ctx::transport), such as a principal.
    pub fn transport(mut self, transport: TransportContext) -> Self {
        self.transport = transport;
        self
    }

    /// Names the handshake that the client made earlier, from
    /// [`Outgoing::session`](crate::Outgoing::session).
    pub fn session(mut self, session: impl Into<Option<Session>>) -> Self {
        self.session = session.into();
        self
    }

    /// Names that handshake by its [`Session::id`]. With an id that no Keel server made, every
    /// message is refused as [`UnknownSession`](crate::Refusal::UnknownSession), but for a new
    /// handshake: some hosts send that with the id that they had before.
    pub fn session_id(mut self, id: &str) -> Self {
        self.session = Session::from_id(id);
        self.has_unknown_session = self.session.is_none();
        self
    }

    /// Has the message checked against the headers that came with it.
    pub fn headers(mut self, headers: &'a dyn RoutingHeaders) -> Self {
        self.headers = Some(headers);
        self
    }

    /// Lets the transport end the request in good order.
    pub fn drain(mut self, drain: &Drain) -> Self {
        self.drain = Some(drain.clone());
        self
    }

    /// Says that nothing but the reply can reach the client. There is then no progress and no log,
    /// and whatever needs a stream fails with a clear error.
    pub fn reply_only(mut self) -> Self {
        self.reply_only = true;
        self
    }

    /// Has a large reply [counted](crate::Outgoing::count_against) against this budget from the moment that
    /// it exists, even while the transport does not poll its stream. One that has no room becomes
    /// an error.
    pub fn reply_budget(mut self, budget: &'a Budget) -> Self {
        self.reply_budget = Some(budget);
        self
    }

    /// A copy that borrows nothing, if this is a duplex connection's. That has no headers.
    pub(super) fn of_connection(&self) -> Option<Inbound<'static>> {
        self.link.as_ref()?;
        let Self { transport, session, has_unknown_session, drain, reply_only, link, .. } =
            self.clone();
        Some(Inbound {
            transport,
            session,
            has_unknown_session,
            drain,
            reply_only,
            link,
            ..Inbound::new()
        })
    }

    /// The older revision that applies to a message whose body names none.
    pub(super) fn handshake_revision(&self) -> Option<Revision> {
        let session = self.session.as_ref().map(Session::revision);
        match self.headers.map(RoutingHeaders::protocol_version) {
            None => session,
            Some(None) => session.or(Some(UNNAMED_REVISION)),
            Some(Some(named)) => {
                let named = Revision::parse(named).filter(|named| named.has_handshake())?;
                session.or(Some(named))
            }
        }
    }

    /// The client, if it has made a handshake.
    pub(super) fn peer(&self, server: &Server) -> Option<Peer> {
        let session = self.session.as_ref()?;
        Some(match &self.link {
            Some(link) => Peer::Connected(link.clone()),
            None => {
                let (records, principal) = (&server.storage().records, self.transport.get_shared());
                Peer::Stored(StoredPeer::new(records, session.clone(), principal).into())
            }
        })
    }

    /// What a call in this revision takes from the transport.
    pub(super) fn call_setup(&self, revision: Revision) -> CallSetup {
        CallSetup {
            session: self.session.as_ref().filter(|_| revision.has_handshake()).cloned(),
            transport: self.transport.clone(),
            drain: self.drain.clone(),
            is_reply_only: self.reply_only,
            reply_budget: self.reply_budget.cloned(),
            ..CallSetup::default()
        }
    }
}

impl fmt::Debug for Inbound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbound").field("transport", &self.transport).finish_non_exhaustive()
    }
}

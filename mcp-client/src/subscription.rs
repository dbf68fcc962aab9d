//! Subscriptions, which open again by themselves.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use mcp_protocol::{ListCapability, SubscriptionFilter, method};
use serde_json::json;
use tokio_stream::Stream;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Change, Client, Error, ErrorKind, Outcome,
    call::{Plan, Run, Until},
    rules::resend,
    session::{Inbox, Reconnects, Session},
};

/// A stream of the changes on a server, from [`Client::listen`]. Dropping it unsubscribes.
///
/// If the connection is lost or the server restarts, it subscribes again and gives
/// [`Change::Missed`]. It ends, with an error, only if the server refuses or the client is closed.
#[must_use = "dropping it unsubscribes"]
pub struct Subscription {
    inbox: Arc<Inbox>,
    _keeper: AbortOnDropHandle<()>,
}

impl Client {
    /// Subscribes to changes, in the server's own way. While it lasts, each change also drops the
    /// cached results that it concerns.
    ///
    /// # Errors
    ///
    /// If the first attempt to subscribe fails, as a call may, or the client is closed.
    pub async fn listen(&self, filter: SubscriptionFilter) -> Result<Subscription, Error> {
        let inbox = Arc::new(Inbox::new(filter));
        let keeper =
            AbortOnDropHandle::new(tokio::spawn(self.clone().keep_listening(inbox.clone())));
        poll_fn(|cx| inbox.poll_open(cx)).await?;
        Ok(Subscription { inbox, _keeper: keeper })
    }

    async fn keep_listening(self, inbox: Arc<Inbox>) {
        let mut reconnects = Reconnects::new();
        loop {
            let error = self.listen_once(&inbox).await.err().unwrap_or_else(|| {
                Error::unknown(ErrorKind::Connection, "the server ended the subscription")
            });
            let is_final = error.outcome() == Outcome::Refused && !resend::may_pass(&error)
                || matches!(error.kind(), ErrorKind::Closed | ErrorKind::Invalid);
            if is_final || inbox.accepted().is_none() {
                return inbox.end(error);
            }
            let wait = tokio::time::sleep(reconnects.next_wait());
            self.0.shared.closing.run_until_cancelled(wait).await;
        }
    }

    async fn listen_once(&self, inbox: &Arc<Inbox>) -> Result<(), Error> {
        let session = self.session().await?;
        if session.server.revision.has_handshake() {
            return self.listen_to_older(&session, inbox).await;
        }
        let params = json!({ "notifications": inbox.filter });
        let mut plan = Plan::new(method::SUBSCRIPTIONS_LISTEN, params, Until::Reply);
        plan.inbox = Some(inbox.clone());
        Run::new(self.clone(), plan).finish().await.map(drop)
    }

    /// Lasts as long as the session.
    async fn listen_to_older(
        &self,
        session: &Arc<Session>,
        inbox: &Arc<Inbox>,
    ) -> Result<(), Error> {
        let (filter, offers) = (&inbox.filter, &session.server.capabilities);
        let announces =
            |list: &Option<ListCapability>| list.as_ref().and_then(|it| it.list_changed);
        let both = |asked: Option<bool>, offered: Option<bool>| {
            asked.filter(|it| *it && offered == Some(true))
        };
        let resources = offers.resources.clone().unwrap_or_default();
        let mut accepted = SubscriptionFilter::new();
        accepted.tools_list_changed = both(filter.tools_list_changed, announces(&offers.tools));
        accepted.prompts_list_changed =
            both(filter.prompts_list_changed, announces(&offers.prompts));
        accepted.resources_list_changed =
            both(filter.resources_list_changed, resources.list_changed);
        accepted.resource_subscriptions =
            filter.resource_subscriptions.clone().filter(|_| resources.subscribe == Some(true));

        session.link.add_inbox(inbox);
        if !session.link.open_server_stream().await {
            accepted = SubscriptionFilter::new();
        }
        let mut watched = Watched { client: self, session, inbox, uris: Vec::new() };
        for uri in accepted.resource_subscriptions.iter().flatten() {
            watched.uris.push(uri.clone());
            self.request(method::RESOURCES_SUBSCRIBE, json!({ "uri": uri })).await?;
        }
        inbox.open(accepted);
        session.link.retired.cancelled().await;
        Ok(())
    }
}

/// The resources that an older server watches for one subscription.
struct Watched<'a> {
    client: &'a Client,
    session: &'a Session,
    inbox: &'a Arc<Inbox>,
    uris: Vec<String>,
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        let link = &self.session.link;
        let others = link.inboxes().into_iter().filter(|other| !Arc::ptr_eq(other, self.inbox));
        let wanted: Vec<_> =
            others.flat_map(|it| it.filter.resource_subscriptions.clone()).flatten().collect();
        for uri in
            self.uris.iter().filter(|uri| !link.retired.is_cancelled() && !wanted.contains(uri))
        {
            let request = self.client.request(method::RESOURCES_UNSUBSCRIBE, json!({ "uri": uri }));
            self.client.0.shared.cancel_later(request.into_future());
        }
    }
}

impl Subscription {
    /// The part of the filter that the server honours.
    pub fn accepted(&self) -> SubscriptionFilter {
        self.inbox.accepted().unwrap_or_default()
    }

    /// The next change, with no need for a stream's extension trait. Safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Change, Error>> {
        poll_fn(|cx| self.inbox.poll_next(cx)).await
    }
}

impl Stream for Subscription {
    type Item = Result<Change, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.inbox.poll_next(cx)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.inbox.filter).finish()
    }
}

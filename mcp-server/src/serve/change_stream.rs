//! The stream on which an older client hears of changes: HTTP's GET, or the one that a duplex
//! connection opens by itself. A client has one at a time, and a newer one ends the older.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{
    inbound::Inbound,
    peer::Peer,
    stream::{Exchange, ReplyStream},
    subscriber::Subscriber,
    supervise::Role,
};
use crate::{
    base::{
        ToolError,
        runtime::{self, Instant},
        token,
    },
    core::{Call, Server, check_expiry},
    durable::{Changes, Lists, Subscriptions, Topic},
    store::StoreError,
    wire::Outgoing,
};

/// How often an open stream renews its client's subscriptions in the store.
const RENEWAL: Duration = Duration::from_secs(60 * 60);

/// When the stream opens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    OnTime,
    /// Changes may have passed unheard, so the client is told that everything has changed.
    Late,
}

/// Gives nothing if the client has made no handshake, or the server has nothing that can change.
pub(super) fn open<'a>(
    server: &'a Server,
    inbound: &'a Inbound<'_>,
    start: Start,
) -> BoxFuture<'a, Exchange> {
    Box::pin(async move {
        let can_change = server.offers().list_changes || server.offers().resources;
        let (Some(session), Some(peer), true) =
            (&inbound.session, inbound.peer(server), can_change)
        else {
            return Exchange::Nothing;
        };
        let revision = session.revision();
        let opening = async {
            match peer {
                // The client sent no request for this stream, so none counts against its rate limit.
                Peer::Connected(_) => check_expiry(&inbound.transport)?,
                Peer::Stored(_) => server.policy().admit(server, &inbound.transport).await?,
            }
            // The stream takes its slot only when it is polled, and can send no error by then. So a
            // full server refuses it here.
            let call = Call::new(server, 0.into(), revision, inbound.call_setup(revision));
            drop(server.capacity().streams.take(call.caller_id())?);
            let work = take_over(call.clone(), peer.clone(), start)
                .await
                .map_err(StoreError::into_refusal)?;
            Ok::<_, ToolError>(
                ReplyStream::new(call, Some(&peer), Role::Subscription, |_| work).without_reply(),
            )
        };
        match opening.await {
            Ok(stream) => Exchange::Stream(stream),
            Err(error) => Exchange::Reply(Outgoing::failed(None, error, revision)),
        }
    })
}

/// Makes this the client's newest stream, and gives its work.
async fn take_over(
    call: Arc<Call>,
    peer: Peer,
    start: Start,
) -> Result<impl Future<Output = Option<Outgoing>>, StoreError> {
    let following = call.server.follow_replicas().await;
    let mut subscriber = Subscriber::new(call, Lists::ALL, [Topic::AnyResource]);
    if start == Start::Late {
        subscriber.count_all_as_changed();
    }
    let newest = NewestStream { peer, id: Some(token::random_id()) };
    let mark = |subscriptions: &mut Subscriptions| {
        subscriptions.stream.clone_from(&newest.id);
        true
    };
    newest.peer.update_subscriptions(mark).await?;

    Ok(async move {
        let (NewestStream { peer, id }, _following) = (&newest, following);
        let mut watch = peer.watch_subscriptions();
        if start == Start::OnTime {
            subscriber.read_sources().await;
        }
        subscriber.watch(&peer.subscriptions().await.ok()?.uris).await;
        let mut renewal = runtime::interval_at(Instant::now() + RENEWAL, RENEWAL);
        loop {
            let changes = tokio::select! {
                changes = subscriber.next() => changes?,
                () = watch.changed() => Changes::default(),
                _ = renewal.tick() => {
                    _ = peer.update_subscriptions(|subscriptions| subscriptions.stream == *id).await;
                    continue;
                }
            };
            // They are read after each change, so that a subscription counts from the moment that
            // it was acknowledged. If the read fails the stream ends, and the client opens another.
            let subscriptions = peer.subscriptions().await.ok()?;
            if subscriptions.stream != *id {
                return None;
            }
            subscriber.watch(&subscriptions.uris).await;
            let uris = subscriptions.uris.iter().map(String::as_str);
            let uris: Vec<_> =
                uris.filter(|uri| changes.has_gap || changes.uris.contains(*uri)).collect();
            subscriber.tell(changes.lists, uris, None).await;
        }
    })
}

/// Takes a stream's id out of its client's subscriptions when the stream ends, which removes a
/// record that has nothing else. Most clients open a stream and subscribe to nothing, and their
/// records would fill the store if they were left to expire.
struct NewestStream {
    peer: Peer,
    id: Option<String>,
}

impl Drop for NewestStream {
    fn drop(&mut self) {
        let (peer, id) = (self.peer.clone(), self.id.take());
        runtime::spawn_if_running(async move {
            // If the id is a newer stream's, this gives false, and so the change is not kept.
            _ = peer.update_subscriptions(|subscriptions| subscriptions.stream.take() == id).await;
        });
    }
}

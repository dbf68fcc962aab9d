//! The streams that tell a client of changes, in both eras.

mod listener;
pub(crate) mod relay;

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::future::join_all;
use listener::{Changes, Listener, Topic};
pub(crate) use listener::{Listeners, Lists};
use mcp_protocol::{
    CancelledNotificationParams, JsonObject, RequestId, SubscriptionFilter,
    SubscriptionsAcknowledgedNotificationParams, SubscriptionsListenResult, meta_key, method,
};
pub(crate) use relay::Relay;
use serde_json::json;

use crate::{
    Outgoing, Server,
    call::Call,
    peer::{Peer, Subscriptions},
    store::StoreError,
    task, token,
};

/// How often an older client's open stream renews its subscriptions in the store.
const RENEWAL: Duration = Duration::from_secs(60 * 60);

/// The work of `subscriptions/listen`. It hears of every change after this function returns.
pub(crate) fn listen(
    call: Arc<Call>,
    asked: SubscriptionFilter,
) -> impl Future<Output = Option<Outgoing>> {
    let offers = call.server.0.offers;
    let granted = |asked: Option<bool>| asked.filter(|asked| *asked && offers.list_changes);
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = granted(asked.tools_list_changed);
    filter.prompts_list_changed = granted(asked.prompts_list_changed);
    filter.resources_list_changed = granted(asked.resources_list_changed);
    filter.resource_subscriptions = asked.resource_subscriptions.filter(|_| offers.resources);

    let lists = Lists {
        tools: filter.tools_list_changed.is_some(),
        prompts: filter.prompts_list_changed.is_some(),
        resources: filter.resources_list_changed.is_some(),
    };
    let uris = filter.resource_subscriptions.iter().flatten();
    let mut listener =
        Listener::new(call, lists, uris.map(|uri| Topic::Resource(uri.as_str().into())));
    async move {
        let call = listener.call.clone();
        let meta = tag(&call.id);
        let is_watching = filter.resource_subscriptions.is_some();
        let _relay = if is_watching { Box::pin(relay::follow(&call.server)).await } else { None };
        if let Some(ids) = asked.task_ids.filter(|_| offers.tasks) {
            match Box::pin(task::watchable(&call, ids)).await {
                Ok(ids) => filter.task_ids = Some(ids),
                Err(error) => return Some(call.encoder().failure(error)),
            }
        }
        let tasks = filter.task_ids.clone().unwrap_or_default();
        let params = SubscriptionsAcknowledgedNotificationParams::new(filter).meta(meta.clone());
        call.outbox.send(Outgoing::notification(method::SUBSCRIPTIONS_ACKNOWLEDGED, params)).await;
        let of_tasks = async {
            join_all(tasks.iter().map(|id| task::follow(&call, id, &meta))).await;
            pending().await
        };
        let of_changes = async {
            while let Some(changes) = listener.next().await {
                let uris: Vec<&str> = changes.uris.iter().map(|uri| &**uri).collect();
                listener.tell(changes.lists, uris, Some(&meta)).await;
            }
        };
        tokio::select! {
            () = of_tasks => {}
            () = of_changes => {}
        }
        Some(call.encoder().result(&SubscriptionsListenResult::new()).meta(Some(meta)).finish())
    }
}

/// What tells a client on a duplex connection that the server has ended its subscription.
pub(crate) fn cancellation(id: &RequestId) -> Outgoing {
    let params = CancelledNotificationParams::new(id.clone()).meta(tag(id));
    Outgoing::notification(method::CANCELLED, params)
}

/// The `_meta` of each message of a subscription.
fn tag(id: &RequestId) -> JsonObject {
    JsonObject::from_iter([(meta_key::SUBSCRIPTION_ID.into(), json!(id))])
}

/// When an older client's stream opens.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    OnTime,
    /// Changes may have passed unheard, so the client is told that everything has changed.
    Late,
}

/// The work of an older client's stream, which ends when that client opens a newer one.
pub(crate) async fn listen_as(
    call: Arc<Call>,
    peer: Peer,
    start: Start,
) -> Result<impl Future<Output = Option<Outgoing>>, StoreError> {
    let lists = Lists { tools: true, prompts: true, resources: true };
    let relay = relay::follow(&call.server).await;
    let mut listener = Listener::new(call, lists, [Topic::AnyResource]);
    if start == Start::Late {
        listener.count_all_as_changed();
    }
    let claim = Claim { peer, stream: Some(token::random_id()) };
    let take_over = |stored: &mut Subscriptions| {
        stored.stream.clone_from(&claim.stream);
        true
    };
    claim.peer.update_subscriptions(take_over).await?;

    Ok(async move {
        let (Claim { peer, stream }, _relay) = (&claim, relay);
        let key = peer.subscriptions_key();
        let mut watch = peer.records.watch(&key);
        let mut renewal = tokio::time::interval_at(tokio::time::Instant::now() + RENEWAL, RENEWAL);
        loop {
            let changes = tokio::select! {
                changes = listener.next() => changes?,
                () = watch.hinted() => Changes::default(),
                _ = renewal.tick() => {
                    _ = peer.update_subscriptions(|stored| stored.stream == *stream).await;
                    continue;
                }
            };
            // Read only now, so that a subscription counts from the moment it was acknowledged.
            // If that fails the stream ends, and the client opens another.
            let stored: Subscriptions = peer.records.read(&key).await.ok()??;
            if stored.stream != *stream {
                return None;
            }
            let uris = stored.uris.iter().map(String::as_str);
            let uris: Vec<_> =
                uris.filter(|uri| changes.gap || changes.uris.contains(*uri)).collect();
            listener.tell(changes.lists, uris, None).await;
        }
    })
}

/// A stream's place in its client's record. Most clients open a stream and subscribe to nothing,
/// and their records would fill the store if they were left to expire.
struct Claim {
    peer: Peer,
    stream: Option<String>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (peer, stream) = (self.peer.clone(), self.stream.take());
        runtime.spawn(async move {
            _ = peer.update_subscriptions(|stored| stored.stream.take() == stream).await;
        });
    }
}

/// Whether an older client could ever hear of a change on this server.
pub(crate) fn can_change(server: &Server) -> bool {
    server.0.offers.list_changes || server.0.offers.resources
}

//! `subscriptions/listen`, and the older `resources/subscribe` and `resources/unsubscribe`.

use std::{collections::BTreeSet, future::pending, sync::Arc};

use futures_util::future::BoxFuture;
use mcp_protocol::{
    CancelledNotificationParams, ErrorCode, JsonObject, RequestId, SubscriptionFilter,
    SubscriptionsAcknowledgedNotificationParams, SubscriptionsListenRequestParams,
    SubscriptionsListenResult, meta_key, method,
};
use serde_json::json;

use crate::{
    base::ToolError,
    core::Call,
    durable::{Lists, Subscriptions, Topic},
    serve::{
        followed_tasks,
        request::{Request, required},
        stream::{Exchange, ReplyStream},
        subscriber::Subscriber,
        supervise::Role,
        watchers::Watchers,
    },
    wire::Outgoing,
};

/// Opens a modern client's subscription, which lasts as long as its request.
pub(crate) fn listen(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let filter = request.params::<SubscriptionsListenRequestParams>()?.notifications;
    let uris = filter.resource_subscriptions.as_deref().unwrap_or_default();
    let task_count = filter.task_ids.as_ref().map_or(0, Vec::len);
    if uris.len().max(task_count) > request.server.limits().watched_resources {
        return Err(too_many_watched(request));
    }
    request.check_uris(uris)?;
    if request.inbound.reply_only {
        let message = "A subscription needs a client that accepts a stream in reply";
        return Err(ToolError::protocol(ErrorCode::INVALID_REQUEST, message));
    }
    request.caller().authorize_watching(&request.snapshot, uris)?;
    let call = request.call()?;
    // Each of its messages repeats the id in `_meta`, whose numbers have 64 bits.
    if serde_json::to_value(&call.id).is_err() {
        let message = "The id of a subscription must be a string, or a number of at most 64 bits";
        return Err(ToolError::protocol(ErrorCode::INVALID_REQUEST, message));
    }
    if task_count > 0 {
        call.require_tasks()?;
    }
    let work = |call| tell_changes(call, filter);
    Ok(Exchange::Stream(ReplyStream::new(call, None, Role::Subscription, work)))
}

/// Acknowledges the part of the filter that the server can serve, and then sends notifications
/// until the subscription ends.
async fn tell_changes(call: Arc<Call>, asked: SubscriptionFilter) -> Option<Outgoing> {
    let offers = call.server.offers();
    let granted = |asked: Option<bool>| asked.filter(|asked| *asked && offers.list_changes);
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = granted(asked.tools_list_changed);
    filter.prompts_list_changed = granted(asked.prompts_list_changed);
    filter.resources_list_changed = granted(asked.resources_list_changed);
    filter.resource_subscriptions = asked.resource_subscriptions.filter(|_| offers.resources);

    let hears_of_resources = filter.resources_list_changed.is_some();
    let is_watching = filter.resource_subscriptions.is_some();

    // The listening begins before the acknowledgement, so that no later change is missed.
    let lists = Lists {
        tools: filter.tools_list_changed.is_some(),
        prompts: filter.prompts_list_changed.is_some(),
        // A new definition may bring a watcher.
        resources: hears_of_resources || is_watching,
    };
    let uris: BTreeSet<String> = filter.resource_subscriptions.iter().flatten().cloned().collect();
    let topics = uris.iter().map(|uri| Topic::Resource(uri.as_str().into()));
    let mut subscriber = Subscriber::new(call.clone(), lists, topics);
    subscriber.read_sources().await;
    subscriber.watch(&uris).await;
    let _following = if is_watching { Box::pin(call.server.follow_replicas()).await } else { None };
    if let Some(ids) = asked.task_ids.filter(|_| offers.tasks) {
        match Box::pin(followed_tasks::watchable(&call, ids)).await {
            Ok(ids) => filter.task_ids = Some(ids),
            Err(error) => return Some(call.encoder().failure(error)),
        }
    }

    let (meta, task_ids) =
        (subscription_meta(&call.id), filter.task_ids.clone().unwrap_or_default());
    let params = SubscriptionsAcknowledgedNotificationParams::new(filter).meta(meta.clone());
    call.outbox.send(Outgoing::notification(method::SUBSCRIPTIONS_ACKNOWLEDGED, params)).await;
    let of_tasks = async {
        Box::pin(followed_tasks::follow(&call, &task_ids, &meta)).await;
        pending().await
    };
    let of_changes = async {
        while let Some(mut changes) = subscriber.next().await {
            subscriber.watch(&uris).await;
            changes.lists.resources &= hears_of_resources;
            let uris: Vec<&str> = changes.uris.iter().map(|uri| &**uri).collect();
            subscriber.tell(changes.lists, uris, Some(&meta)).await;
        }
    };
    tokio::select! {
        () = of_tasks => {}
        () = of_changes => {}
    }
    Some(call.encoder().result(&SubscriptionsListenResult::new()).meta(Some(meta)).finish())
}

/// What tells a client on a duplex connection that the server has ended its subscription.
pub(crate) fn cancellation(id: &RequestId) -> Outgoing {
    let params = CancelledNotificationParams::new(id.clone()).meta(subscription_meta(id));
    Outgoing::notification(method::CANCELLED, params)
}

/// The `_meta` of each message of a subscription.
fn subscription_meta(id: &RequestId) -> JsonObject {
    JsonObject::from_iter([(meta_key::SUBSCRIPTION_ID.into(), json!(id))])
}

/// Serves an older client's `resources/subscribe` or `resources/unsubscribe`. Its notifications go
/// out on its `change_stream`.
pub(crate) fn change<'a>(request: &'a Request<'_>) -> BoxFuture<'a, Result<Exchange, ToolError>> {
    Box::pin(async move {
        let uri = required("uri", request.raw.params.uri)?;
        request.check_uris(&[&uri])?;
        let peer = request.peer.as_ref().ok_or_else(|| {
            ToolError::invalid_params("A subscription needs the session that `initialize` begins")
        })?;
        let is_subscribing = request.raw.method == method::RESOURCES_SUBSCRIBE;
        if is_subscribing {
            request.caller().authorize_watching(&request.snapshot, &[&uri])?;
        }
        let change = |subscriptions: &mut Subscriptions| {
            if is_subscribing {
                subscriptions.uris.insert(uri.to_string());
            } else {
                subscriptions.uris.remove(&*uri);
            }
            subscriptions.uris.len() <= request.server.limits().watched_resources
        };
        if !peer.update_subscriptions(change).await? {
            return Err(too_many_watched(request));
        }
        let call = request.call()?;
        if !is_subscribing || !Watchers::may_exist(&call, &uri) {
            return Ok(Exchange::Reply(request.encoder().empty().finish()));
        }
        // The client's stream runs the watcher, perhaps on another replica. It runs here too, so that
        // the reply does not come before the watching has begun.
        let uris = BTreeSet::from([uri.into_owned()]);
        Ok(Exchange::Stream(ReplyStream::new(call, Some(peer), Role::Call, |call| async move {
            Watchers::default().watch(&call, &uris).await;
            Some(call.encoder().empty().finish())
        })))
    })
}

fn too_many_watched(request: &Request<'_>) -> ToolError {
    let limit = request.server.limits().watched_resources;
    ToolError::invalid_params(format_args!(
        "That is past the limit of {limit} watched resources or tasks"
    ))
}

//! The tasks that one subscription follows.
//!
//! A subscription reads one task and holds one message at a time, however many tasks it follows.
//! The subscriptions to one task share one poll of the store.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use mcp_protocol::{JsonObject, method};
use serde::Serialize;

use super::revive::read_and_take_up;
use crate::{
    base::{ToolError, runtime::Instant},
    core::Call,
    replay::DetailedTask,
    store::{POLL, Watch, Woken},
    wire::Outgoing,
};

/// A task is polled less often if reading it is slow, as when it is large or the store is busy. The
/// pause is this many times as long as the last read, up to [`LONGEST_PAUSE`].
const PAUSE_PER_READ: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Those of the ids that name one of the caller's tasks.
pub(super) async fn watchable(
    call: &Arc<Call>,
    mut ids: Vec<String>,
) -> Result<Vec<String>, ToolError> {
    ids.sort_unstable();
    ids.dedup();
    let mut known = Vec::new();
    for id in ids {
        known.extend(read_and_take_up(call, &id).await?.map(|_| id));
    }
    Ok(known)
}

/// Tells a subscriber of each task's state, now and whenever it changes, until all have ended.
pub(super) async fn follow(call: &Arc<Call>, ids: &[String], meta: &JsonObject) {
    let (one_at_a_time, hasher) = (tokio::sync::Mutex::new(()), RandomState::new());
    let subscription = Subscription { call, meta, one_at_a_time, hasher };
    let all: FuturesUnordered<_> = ids.iter().map(|id| subscription.follow(id)).collect();
    all.collect::<()>().await;
}

struct Subscription<'a> {
    call: &'a Arc<Call>,
    meta: &'a JsonObject,
    one_at_a_time: tokio::sync::Mutex<()>,
    hasher: RandomState,
}

/// What a subscription keeps of one task.
struct Followed<'a> {
    id: &'a str,
    watch: Watch<'a>,
    woken: Woken,
    /// The hash of the last message that was sent.
    told: Option<u64>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    task: DetailedTask<'a>,
    _meta: &'a JsonObject,
}

impl Subscription<'_> {
    async fn follow(&self, id: &str) {
        let watch = self.call.server.storage().records.watch(&self.call.record_key(id));
        let mut followed = Followed { id, watch, woken: Woken::ByHint, told: None };
        loop {
            let turn = self.one_at_a_time.lock().await;
            let Some(pause) = Box::pin(self.tell(&mut followed)).await else { return };
            drop(turn);
            followed.woken = followed.watch.wait_with_others(pause).await;
        }
    }

    /// Reads the task, and sends its state if that has changed. Gives the time until the next poll,
    /// or `None` if the task has ended.
    async fn tell(&self, followed: &mut Followed<'_>) -> Option<Duration> {
        let began = Instant::now();
        let read = read_and_take_up(self.call, followed.id).await;
        let pause = (began.elapsed() * PAUSE_PER_READ).clamp(POLL, LONGEST_PAUSE);
        // The store may be back in a moment.
        let Ok(task) = read else { return Some(pause) };
        let task = task?;
        let detailed = task.detailed(followed.id, self.call.server.limits());
        let message = Outgoing::notification(
            method::TASK_STATUS,
            Params { task: detailed, _meta: self.meta },
        );
        let has_ended = task.wire_status().is_terminal();
        drop(task);
        let hash = Some(self.hasher.hash_one(message.as_bytes()));
        if std::mem::replace(&mut followed.told, hash) != hash {
            if followed.woken == Woken::ToPoll {
                followed.watch.wake_others();
            }
            self.call.outbox.send(message).await;
        }
        (!has_ended).then_some(pause)
    }
}

//! The background task that keeps a lease from lapsing.

use std::{sync::Arc, time::Duration};

use super::writer::{RecordChange, Writer};
use crate::{
    base::runtime::{self, Instant},
    replay::Status,
};

/// How often a task's progress is written to its record, at most.
const TICK: Duration = Duration::from_millis(500);

/// Renews the lease three times in each lease time, until it is released. For a task it also writes
/// the progress, prolongs its entries, and cancels the handler once the task is cancelled or runs elsewhere.
pub(super) async fn keep_renewing(writer: Arc<Writer>) {
    let period = writer.storage.limits.lease_time / 3;
    let mut watch = writer.storage.records.watch(&writer.key);
    let key = writer.key.for_upkeep();
    let mut renewed = Instant::now();
    // The latest progress, which is kept until a write succeeds.
    let mut message = None;
    // When a task's entries were last written by this holder, and whether they are due again.
    let (mut prolonged, mut are_entries_due) = (0, false);
    loop {
        let waiting = runtime::timeout(TICK.min(period), watch.hinted());
        let Some(hint) = writer.released.run_until_cancelled(waiting).await else { return };
        let running = writer.task.get();
        message = running.and_then(|(task, _)| task.take_message()).or(message);
        let is_due = message.is_some() || renewed.elapsed() >= period;
        if hint.is_ok() && running.is_some() {
            // Another request changed the record, perhaps to cancel the task.
            writer.forget_record();
        } else if !is_due {
            continue;
        }
        let mut renew = |change: &mut RecordChange<'_>| {
            if !change.is_mine() {
                return false;
            }
            if is_due {
                change.take_lease();
            }
            let task = change.record.task.as_mut().filter(|task| task.status == Status::Working);
            let Some(task) = task else { return false };
            let age = Duration::from_millis(change.now.saturating_sub(task.created.max(prolonged)));
            are_entries_due = age >= writer.storage.entry_period();
            if let Some(message) = &message {
                (task.message, task.updated) = (Some(message.clone()), change.now);
            }
            true
        };
        let mut is_working_here = false;
        let renewal = writer.change(&key, &mut |change| is_working_here = renew(change)).await;
        match (renewal.map(|()| is_working_here), running) {
            (Err(error), _) => {
                tracing::warn!(%error, "a lease was not renewed");
                continue;
            }
            (Ok(false), Some((task, cancellation))) if !writer.released.is_cancelled() => {
                task.stopped.cancel();
                cancellation.cancel();
            }
            (Ok(_), _) => {}
        }
        if is_due {
            (renewed, message) = (Instant::now(), None);
        }
        if are_entries_due && writer.storage.prolong_task_entries(&key).await.is_ok() {
            prolonged = writer.storage.records.now().await.unwrap_or(prolonged);
        }
    }
}

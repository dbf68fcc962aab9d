//! Holds one run of a handler to the timeout of its tool or toolset.

use std::{pin::Pin, time::Duration};

use super::supervise::{grace, until_interrupted};
use crate::{
    base::{ToolError, runtime},
    core::Call,
    wire::Outgoing,
};

/// At the limit the handler is cancelled, so that it begins no further effect, and gets the grace of
/// any cancelled one. The client gets `reply` at once, unless an effect is under way: it then waits
/// for that, and gets the handler's own outcome if there is one.
pub(super) async fn within_timeout<T>(
    call: &Call,
    limit: Option<Duration>,
    reply: impl FnOnce(ToolError) -> Outgoing,
    mut handler: Pin<&mut impl Future<Output = Result<T, ToolError>>>,
) -> Result<T, ToolError> {
    let Some(limit) = limit else { return handler.await };
    if let Ok(outcome) = until_interrupted(handler.as_mut(), || runtime::sleep(limit)).await {
        return outcome;
    }
    if call.is_cancelled() {
        return handler.await;
    }
    let (error, waits_for_effect) = (ToolError::timed_out(limit), call.effects.are_running());
    if !waits_for_effect && !call.is_task() {
        call.reply_early(reply(error.clone()));
    }
    call.time_out();
    let last_chance = || async {
        // The grace ends after `Limits::handler_time`, which binds a task only once it is cancelled.
        if let Some(task) = call.task.get() {
            task.stopped.run_until_cancelled(call.effects.settled()).await;
        }
        grace(call).await;
    };
    let was_stopped = |error: &ToolError| error.is_cancellation() || error.is_input_required();
    match until_interrupted(handler, last_chance).await {
        Ok(outcome) if waits_for_effect && !outcome.as_ref().is_err_and(was_stopped) => outcome,
        _ => Err(error),
    }
}

//! Holds one attempt to the timeout of its tool or toolset.

use std::{pin::Pin, time::Duration};

use super::supervise::{grace, until_interrupted};
use crate::{
    base::{ToolError, runtime},
    core::{Call, Invocation, Output},
};

/// At the limit the handler is cancelled, so that it begins no further effect, and gets the grace of
/// any cancelled one. The client hears at once, unless an effect is under way: it then waits for
/// that, and gets the handler's own outcome if there is one.
pub(super) async fn within_timeout(
    call: &Call,
    invocation: &Invocation,
    limit: Duration,
    mut handler: Pin<&mut impl Future<Output = Result<Output, ToolError>>>,
) -> Result<Output, ToolError> {
    if let Ok(outcome) = until_interrupted(handler.as_mut(), || runtime::sleep(limit)).await {
        return outcome;
    }
    if call.is_cancelled() {
        return handler.await;
    }
    let (error, waits_for_effect) = (ToolError::timed_out(limit), call.effects.are_running());
    if !waits_for_effect && !call.is_task() {
        call.reply_early(invocation.reply(call, Err(error.clone()), false));
    }
    call.time_out();
    let was_stopped = |error: &ToolError| error.is_cancellation() || error.is_input_required();
    match until_interrupted(handler, || grace(call)).await {
        Ok(outcome) if waits_for_effect && !outcome.as_ref().is_err_and(was_stopped) => outcome,
        _ => Err(error),
    }
}

//! Reads a task for its owner, and runs it here if it should be running and is not.
//!
//! Nothing scans the store for work, so a task goes on with the credentials of whoever asks.

use std::{sync::Arc, time::Duration};

use mcp_protocol::{ErrorCode, ErrorObject};
use tokio::runtime::Handle;
use tracing::Instrument;

use super::{Detached, Status, TaskState, state::Fit};
use crate::{
    Tool, ToolError,
    access::Caller,
    call::{
        Call, Change, Handler, Invocation, Lease, Role,
        journal::{Attempt, Journal},
        recorded, rounds, supervise,
    },
    definition::sealed::Common,
    error::excerpt,
    exchange::task_span,
};

/// How long a task waits for a replica that still has its version of the tool.
const DEPLOY_TIME: Duration = Duration::from_secs(60);
/// Time for the holder of a lapsed lease to renew it, if it is alive and the store was away.
const LAST_CHANCE_MILLIS: u64 = 2000;

pub(super) fn lease(call: &Arc<Call>, id: &str) -> Lease {
    Lease::new(call, recorded::call_key(call, id), Handle::current())
}

pub(super) fn unknown(id: &str) -> ToolError {
    ToolError::invalid_params(format_args!("Unknown or expired task: {}", excerpt(id)))
}

/// Gives the task after `edit`, or `None` if the caller has no such task.
pub(super) async fn visit(
    call: &Arc<Call>,
    id: &str,
    edit: impl Fn(&mut TaskState, &mut Journal, u64) -> Result<(), ToolError>,
) -> Result<Option<TaskState>, ToolError> {
    let (lease, caller) = (lease(call, id), Caller::of(call));
    let snapshot = Arc::clone(&call.server.0.published.load());
    let visited = lease.change(|mut change| {
        let Some(task) = &mut change.record.task else { return Ok((None, None)) };
        let tool = snapshot.tools.get(&task.tool);
        if tool.is_some() && caller.find(&snapshot.tools, &task.tool).is_none() {
            return Ok((None, None));
        }
        caller.authorize(tool.map_or(&task.scopes, |tool| &tool.needs().scopes))?;
        edit(task, &mut change.record.journal, change.now)?;
        // A process that lacks the tool leaves the task to one that has it.
        let run = tool.and_then(|tool| Some((tool, take_up(call, tool, &mut change)?)));
        Ok::<_, ToolError>((change.record.task.clone(), run))
    });
    let (task, run) = visited.await.map_err(ToolError::store_failed)??;
    if let (Some(task), Some((tool, (detached, journal)))) = (&task, run) {
        let call = call.for_task(task.meta.clone().into(), detached);
        let invocation = Invocation {
            name: task.tool.clone(),
            arguments: task.arguments.clone().map(Into::into),
            handler: Handler::Tool(tool.clone()),
        };
        let (attempt, lease) = (Attempt::of(journal), lease.serving(&call));
        let work = rounds::resume_task(call.clone(), Arc::new(invocation), attempt, lease);
        let span = task_span(&call, &task.tool);
        tokio::spawn(supervise(call, Role::Task, |_| work).instrument(span));
    }
    Ok(task)
}

/// Takes the lease of a task that can run here and now.
fn take_up(call: &Call, tool: &Tool, change: &mut Change<'_>) -> Option<(Detached, Journal)> {
    let is_stopping = call.is_draining();
    let (is_free, now) = (change.is_free(), change.now);
    let record = &mut *change.record;
    let unknown: Vec<_> = record.open_claims().map(|key| format!("`{key}`")).collect();
    let task = record.task.as_mut().filter(|_| is_free && !is_stopping)?;
    let fit = match (&task.status, tool.task_options()) {
        (Status::Waiting(_) | Status::Completed(_) | Status::Failed(_) | Status::Cancelled, _) => {
            return None;
        }
        _ if tool.handler_version() != task.version.as_deref() => {
            let idle = Duration::from_millis(now.saturating_sub(task.updated));
            (idle >= DEPLOY_TIME).then_some(Fit::OtherVersion)?
        }
        (_, Some(options)) if options.resumable => Fit::Resumable,
        _ => Fit::Once,
    };
    if let Some(lapsed) = record.lease.as_mut().filter(|lease| !lease.is_doubted) {
        (lapsed.until, lapsed.is_doubted) = (now + LAST_CHANCE_MILLIS, true);
        return None;
    }
    let detached = Detached::new(&call.server).ok()?;
    if let Err(reason) = task.take_up(record.lease.take().is_some(), fit) {
        let message = match unknown.join(", ") {
            steps if steps.is_empty() => reason.into(),
            steps => format!("{reason}. The outcome of {steps} is unknown"),
        };
        task.end(Status::Failed(ErrorObject::new(ErrorCode::INTERNAL_ERROR, message)), now);
        return None;
    }
    change.take();
    Some((detached, change.record.whole_journal()))
}

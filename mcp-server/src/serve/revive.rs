//! Reads a task for its owner, and takes it up in this process if it should be running and is not.
//!
//! A task whose process has stopped goes on when its owner next asks about it, and with the
//! credentials of that request. For an unattended one, `unattended` asks in the owner's place.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcp_protocol::JsonObject;
use tracing::Instrument;

use super::{
    rounds,
    supervise::{self, Role},
    telemetry::task_span,
};
use crate::{
    base::{
        Share, Target, ToolError,
        runtime::{self, Handle},
        unknown,
    },
    core::{
        Call, CallSetup, Caller, Common, Handler, Invocation, Mounted, Tool, Wanted,
        definitions_for,
    },
    durable::{Lease, RecordChange, RunningTask},
    replay::{Journal, Status, TaskState, TaskTool},
    store::StoreError,
};

/// A task whose lease this process has taken.
struct TakenUp {
    handler: Handler,
    parsed: Share,
    running: Arc<RunningTask>,
    journal: Journal,
}

/// `None` if the caller has no such task.
pub(super) async fn read_and_take_up(
    call: &Arc<Call>,
    id: &str,
) -> Result<Option<TaskState>, ToolError> {
    answer_and_take_up(call, id, None).await
}

/// Gives a task any `responses` to its questions, and gives the task after that. `None` if the
/// caller has no such task.
pub(super) fn answer_and_take_up<'a>(
    call: &'a Arc<Call>,
    id: &'a str,
    responses: Option<&'a JsonObject>,
) -> BoxFuture<'a, Result<Option<TaskState>, ToolError>> {
    Box::pin(async move {
        let (lease, caller) =
            (call.lease(call.record_key(id), Handle::current()), Caller::of(call));
        let mut snapshot = Arc::clone(&call.server.snapshot());
        if responses.is_some() || call.server.has_sources() {
            let first_look = lease.change(|change| {
                let task = change.record.task.as_ref()?;
                Some((task.tool.clone(), matches!(task.status, Status::Waiting(_))))
            });
            let Some((tool, is_waiting)) = first_look.await.map_err(StoreError::into_refusal)?
            else {
                return Ok(None);
            };
            snapshot = definitions_for(call, Wanted::Tool(&tool)).await?;
            if is_waiting && responses.is_some() {
                let tool =
                    caller.find(&snapshot.tools, &tool).filter(|it| caller.holds(it.all_scopes()));
                call.index_task(id, tool.and_then(|tool| tool.task_options())).await?;
            }
        }
        let path = call.server.storage().records.path(lease.key());
        let edited = lease.change(|change| {
            let Some(task) = &mut change.record.task else { return Ok(None) };
            let tool = snapshot.tools.get(&task.tool);
            let is_hidden = tool.is_some() && caller.find(&snapshot.tools, &task.tool).is_none();
            if is_hidden {
                return Ok(None);
            }
            caller.authorize(tool.map_or(&task.scopes[..], Mounted::all_scopes))?;
            if let Some(responses) = responses {
                task.answer(
                    &mut change.record.journal,
                    responses,
                    call.server.limits(),
                    change.now,
                )?;
            }
            // A process that lacks the tool leaves the task to one that has it.
            let was_working = change.record.has_working_task();
            let taken = tool.and_then(|tool| take_up(call, tool, change, path));
            let has_failed = was_working && change.record.has_ended_task();
            let left_unknown =
                if has_failed { change.record.open_effects(path) } else { Vec::new() };
            Ok::<_, ToolError>(change.record.task.clone().map(|task| (task, taken, left_unknown)))
        });
        let Some((task, taken, left_unknown)) =
            edited.await.map_err(StoreError::into_refusal)??
        else {
            return Ok(None);
        };
        for (_, reference) in left_unknown {
            unknown::log(&reference, &"its task has stopped, and cannot go on");
        }
        if let Some(taken) = taken {
            run(call, &task, taken, lease);
        }
        Ok(Some(task))
    })
}

/// Takes the lease of a task that can run here and now.
fn take_up(
    call: &Call,
    tool: &Mounted<Tool>,
    change: &mut RecordChange<'_>,
    path: &str,
) -> Option<TakenUp> {
    if !change.is_free() || call.is_draining() {
        return None;
    }
    let is_resumable = tool.task_options().is_some_and(|options| options.resumable);
    let as_here = TaskTool { version: tool.handler_version(), is_resumable };
    let (caller, parsed) = (call.caller_id(), &call.server.capacity().parsed);
    let reserve = || call.reserve_task().ok().filter(|_| parsed.has_room_for(caller));
    let running = change.record.take_up_task(as_here, change.now, reserve, path)?;
    change.take_lease();
    let handler = Handler::Tool(tool.clone());
    let task = change.record.task.as_ref()?;
    let arguments = task.arguments.as_deref().unwrap_or_default();
    let parsed =
        parsed.take_stored(caller, [(arguments, handler.target()), (&task.meta, Target::Tree)]);
    Some(TakenUp { handler, parsed, running, journal: change.record.journal_with_effects() })
}

/// Runs the task as a new call, with the caller of `request`, and the task's own `_meta`.
fn run(
    request: &Call,
    task: &TaskState,
    TakenUp { handler, parsed, running, journal }: TakenUp,
    lease: Lease,
) {
    let setup = CallSetup {
        transport: request.transport.clone(),
        drain: request.drain.clone(),
        is_reply_only: true,
        meta: task.meta.clone().into(),
        ..CallSetup::default()
    };
    let call = Call::new(&request.server, request.id.clone(), request.revision, setup);
    call.become_task(running, &lease);
    let arguments = task.arguments.clone().map(Into::into);
    let invocation =
        Invocation { name: task.tool.clone(), arguments, handler, parsed: Some(parsed), key: None };
    let span = task_span(&call, &task.tool);
    let work = rounds::resume_task(call.clone(), invocation, journal, lease);
    runtime::spawn(supervise::supervise(call, None, Role::Task, |_| work).instrument(span));
}

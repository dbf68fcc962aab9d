//! How an attempt gets its record and gives it up, and becomes a task.

use futures_util::future::BoxFuture;
use mcp_protocol::ErrorObject;

use super::{Ctx, save::Begins};
use crate::{
    base::{
        ToolError,
        runtime::{self, Handle},
    },
    core::call::Call,
    durable::{Lease, another_store},
    replay::{Ending, Journal, ReleaseReason, TaskState},
    store::StoreError,
};

impl Ctx {
    /// Makes the call a task from here on: the client gets a handle to poll, and the handler goes
    /// on with no time limit. It is for a tool whose task is
    /// [`manual`](crate::TaskOptions::manual), which can ask its questions first.
    ///
    /// It does nothing if the call is a task already, or if the client has no tasks.
    pub async fn detach(&self) -> Result<(), ToolError> {
        self.become_task().await
    }

    fn become_task(&self) -> BoxFuture<'_, Result<(), ToolError>> {
        Box::pin(async move {
            self.refuse_inside_step("detach")?;
            let (call, Some(invocation)) = (&self.0.call, &self.0.invocation) else {
                return Ok(());
            };
            if invocation.task_options().is_none() {
                let advice = "mark the tool with `task(manual)`";
                return Err(ToolError::misuse(format_args!("Cannot detach: {advice}")));
            }
            if call.is_task() || !call.client_has_tasks() {
                return Ok(());
            }
            self.look_for_earlier_copy().await?;
            call.effects.settled().await;
            let (running, lease) = (call.reserve_task()?, self.lease().await?);
            let id = self.0.attempt.lock().id().to_owned();
            runtime::within(&self.runtime(), call.index_task(&id, invocation.task_options()))
                .await?;
            let state = self.write_record(|change| {
                let new = || TaskState::new(call.task_request(invocation), change.now);
                (change.record.task.get_or_insert_with(new).clone(), Begins::NoEffect)
            });
            let state = state.await;
            // After an error or a cancellation the task may be in the record, but the client will not get
            // its id. An unattended one would then start by itself, beside the task of a resend.
            let is_orphan = (state.is_err() || self.is_cancelled())
                && invocation.task_options().is_some_and(|options| options.unattended)
                && !invocation.is_recognisable(call, self.input_round() > 0);
            if is_orphan {
                lease.release(ReleaseReason::TaskEnded(Err(cancelled(call)))).await;
            }
            let state = state?;
            call.become_task(running, lease);
            if self.is_cancelled() {
                // If the client sends this round again, it finds the task in the record, and its first
                // poll starts it.
                lease.release(ReleaseReason::NothingToKeep).await;
                return Err(ToolError::cancelled());
            }
            call.reply_early(call.task_reply(&id, &state));
            // The request's span ends when its work next waits (see `Observation::around`). This wait
            // makes that happen now, so that the rest of the handler runs in the task's span.
            runtime::yield_now().await;
            Ok(())
        })
    }

    /// The handle to the call's record. The lease itself is taken by the first
    /// [`write_record`](Self::write_record). This fails if the attempt may not begin an effect or a
    /// task yet.
    pub(super) fn lease(&self) -> BoxFuture<'_, Result<&Lease, ToolError>> {
        Box::pin(async move {
            let (id, began_on) = {
                let mut attempt = self.0.attempt.lock();
                attempt.check_before_recording()?;
                (attempt.id().to_owned(), attempt.store_name().map(str::to_owned))
            };
            if let Some(lease) = self.0.lease.get() {
                return Ok(lease);
            }
            // This store has no record of the call. That shows that no effect has run only if the call
            // began on this store.
            if let Some(began_on) = began_on {
                let name =
                    runtime::within(&self.runtime(), self.server().storage().records.name()).await;
                if name.map_err(StoreError::into_refusal)? != began_on {
                    return Err(another_store());
                }
            }
            let new =
                || self.0.call.lease(self.0.call.record_key(&id), self.runtime()).assume_missing();
            Ok(self.0.lease.get_or_init(new))
        })
    }

    /// Fails if a task must not begin another step: it is cancelled, or it is resumable and its
    /// server is shutting down. Stopping here lets another process go on with no step cut short.
    pub(super) fn stop_between_steps(&self) -> Result<(), ToolError> {
        let call = &self.0.call;
        if !call.is_task() {
            return Ok(());
        }
        let options = self.0.invocation.as_ref().and_then(|invocation| invocation.task_options());
        if options.is_some_and(|options| options.resumable)
            && call.is_draining()
            && !call.effects.are_running()
        {
            self.cancellation().cancel();
        }
        if self.is_cancelled() { Err(ToolError::cancelled()) } else { Ok(()) }
    }

    pub(super) fn runtime(&self) -> Handle {
        self.0.runtime.clone().unwrap_or_else(Handle::current)
    }

    pub(crate) fn end_attempt(&self) -> (Result<Ending, ToolError>, Journal) {
        self.0.attempt.lock().end(self.server().limits())
    }

    pub(crate) fn has_record(&self) -> bool {
        self.0.lease.get().is_some() || self.0.call.is_task()
    }

    /// Gives up the lease, if there is one.
    pub(crate) async fn release(&self, reason: impl FnOnce() -> ReleaseReason) {
        if let Some(lease) = self.0.lease.get() {
            lease.release(reason()).await;
        }
    }

    /// Gives up the lease of an attempt that is dropped, without waiting. After
    /// [`release`](Self::release) it only frees a task's slot.
    pub(crate) fn abandon(&self) {
        let Some(lease) = self.0.lease.get() else { return };
        let reason = match &self.0.call {
            call if !call.is_task() => ReleaseReason::NothingToKeep,
            call if call.is_interrupted() => ReleaseReason::TaskInterrupted,
            call => ReleaseReason::TaskEnded(Err(cancelled(call))),
        };
        lease.begin_release(reason);
        self.0.call.task.get().inspect(|task| task.free_slot());
    }
}

fn cancelled(call: &Call) -> ErrorObject {
    ToolError::cancelled().into_error_object(call.revision)
}

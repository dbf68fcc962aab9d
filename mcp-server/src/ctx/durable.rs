//! How an attempt moves its journal into the store, and becomes a task.

use mcp_protocol::Revision;
use tokio::runtime::Handle;

use super::Ctx;
use crate::{
    ToolError,
    call::{
        Change, Lease,
        journal::{Ending, Journal},
        record::Parting,
        recorded, within,
    },
    task::{self, Detached, Status, TaskState},
};

impl Ctx {
    /// Makes the call a task from here on: the client gets a handle to poll, and the handler goes
    /// on with no time limit. It is for a tool whose task is
    /// [`manual`](crate::TaskOptions::manual), which can ask its questions first.
    ///
    /// It does nothing if the call is a task already, or if the client has no tasks.
    pub async fn detach(&self) -> Result<(), ToolError> {
        self.refuse_inside_step("detach")?;
        let (call, Some(invocation)) = (&self.0.call, &self.0.invocation) else { return Ok(()) };
        if invocation.task_options().is_none() {
            let advice = "mark the tool with `task(manual)`";
            return Err(ToolError::misuse(format_args!("Cannot detach: {advice}")));
        }
        if call.is_task() || !task::is_declared(call) {
            return Ok(());
        }
        call.effects.settled().await;
        let (detached, lease) = (Detached::new(self.server())?, self.lease().await?);
        let state = self.record(false, |change| {
            let new = || TaskState::new(call, invocation, change.now);
            change.record.task.get_or_insert_with(new).clone()
        });
        let state = state.await?;
        _ = call.task.set(detached.into());
        if self.is_cancelled() {
            // The client never got the handle. If it sends the round again, the task starts then.
            lease.release(Parting::Nothing).await;
            return Err(ToolError::cancelled());
        }
        let id = self.0.attempt.lock().id().to_owned();
        call.finish(Some(task::handle(call, &id, &state)));
        // The request's span ends at this wait, and the handler goes on in the task's.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// The lease on the call's record, which may not be taken yet. It fails unless all that the
    /// attempt has done so far can be relied on.
    pub(super) async fn lease(&self) -> Result<&Lease, ToolError> {
        let (id, store) = self.0.attempt.lock().secure()?;
        if let Some(store) = store.filter(|_| self.0.lease.get().is_none())
            && store
                != within(&self.runtime(), self.server().0.records.name())
                    .await
                    .map_err(ToolError::store_failed)?
        {
            return Err(recorded::another_store());
        }
        let key = || recorded::call_key(&self.0.call, &id);
        Ok(self.0.lease.get_or_init(|| Lease::of_missing(&self.0.call, key(), self.runtime())))
    }

    /// Writes the journal and a change to the call's record, making it if there is none. If another
    /// attempt has come first, this one must start over from that record.
    pub(super) async fn record<R>(
        &self,
        has_effect: bool,
        mut change: impl FnMut(Change<'_>) -> R,
    ) -> Result<R, ToolError> {
        let lease = self.0.lease.get().expect("`lease` came first");
        let written = lease.change(|mut at| {
            let is_stopped = at.record.task.as_ref().is_some_and(|t| t.status != Status::Working);
            if is_stopped || !(at.is_mine() || !at.exists && at.is_free()) {
                return Ok(None);
            }
            at.record.journal =
                self.0.attempt.lock().to_keep(has_effect, self.server().limits())?;
            at.take();
            Ok::<_, ToolError>(Some(change(at)))
        });
        let value = written.await.map_err(ToolError::store_failed)??;
        let mut attempt = self.0.attempt.lock();
        match value {
            Some(value) if has_effect => Ok(value).inspect(|_| attempt.note_effect()),
            Some(value) => Ok(value),
            None if self.0.call.is_task() => {
                self.cancellation().cancel();
                Err(ToolError::cancelled())
            }
            None => Err(attempt.start_over()),
        }
    }

    /// Stores a task's journal. If the store is down, a later write will.
    pub(super) async fn save_task(&self) -> Result<(), ToolError> {
        match self.record(false, |_| ()).await {
            Err(error) if error.refusal().is_some() => Ok(()),
            outcome => outcome,
        }
    }

    /// A resumable task leaves a server that is shutting down before its next step, so that no step
    /// is cut short. Any task that was told to stop begins no more.
    pub(super) fn stop_between_steps(&self) -> Result<(), ToolError> {
        let call = &self.0.call;
        if !call.is_task() {
            return Ok(());
        }
        let options = self.0.invocation.as_ref().and_then(|invocation| invocation.task_options());
        if options.is_some_and(|options| options.resumable)
            && call.is_draining()
            && !self.has_running_effect()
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
    pub(crate) async fn release(&self, parting: impl FnOnce() -> Parting) {
        if let Some(lease) = self.0.lease.get() {
            Box::pin(lease.release(parting())).await;
        }
    }

    /// The same, for an attempt that cannot wait.
    pub(crate) fn abandon(&self) {
        let Some(lease) = self.0.lease.get() else { return };
        let parting = match &self.0.call {
            call if !call.is_task() => Parting::Nothing,
            call if call.is_interrupted() => Parting::Interrupted,
            _ => Parting::Ended(Err(ToolError::cancelled().into_error_object(Revision::LATEST))),
        };
        lease.begin_release(parting);
        self.0.call.task.get().inspect(|task| task.free_slot());
    }
}

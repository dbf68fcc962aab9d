//! What an operator can see and do, for all callers and on any replica.

use super::Server;
use crate::{
    durable::{Resolution, Resolved, TaskInfo, UnknownEffect},
    replay::CallRecord,
    store::StoreError,
};

impl Server {
    /// Tests that its store takes a write, as for a readiness probe. It leaves no record.
    pub async fn probe_store(&self) -> Result<(), StoreError> {
        self.storage().records.check().await
    }

    /// Lists up to `limit` effects whose outcome is unknown, whether or not a client has heard of
    /// them. For the next page, pass the last one's reference as `after`.
    ///
    /// An effect is listed once its step has failed, or its process has been silent for
    /// [`Limits::lease_time`](crate::Limits::lease_time). It stays until it is resolved, or for
    /// [`Limits::unknown_life`](crate::Limits::unknown_life).
    ///
    /// # Errors
    ///
    /// If the store is down, or [cannot list](StoreError::is_unsupported).
    pub async fn unknown_effects(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<UnknownEffect>, StoreError> {
        self.storage().unknown_effects(after, limit).await
    }

    /// Records what became of an effect whose outcome is unknown. The reference is in
    /// [the list](Self::unknown_effects), in the error that the client got, and in the log.
    pub async fn resolve_effect(
        &self,
        reference: &str,
        resolution: Resolution,
    ) -> Result<Resolved, StoreError> {
        let judge = |record: &CallRecord, now| {
            Some(if self.can_go_on(record, now) { Resolved::CanGoOn } else { Resolved::TaskIsOver })
        };
        self.storage().resolve_effect(reference, resolution, judge).await
    }

    /// Declares that an effect whose outcome is unknown did not happen, so that the next attempt
    /// runs it.
    ///
    /// It gives false, and changes nothing, unless [`resolve_effect`](Self::resolve_effect) would
    /// give [`Resolved::CanGoOn`]. So it gives false for the effect of a task that is over.
    pub async fn clear_effect(&self, reference: &str) -> Result<bool, StoreError> {
        let judge =
            |record: &CallRecord, now| self.can_go_on(record, now).then_some(Resolved::CanGoOn);
        let resolved = self.storage().resolve_effect(reference, Resolution::DidNotHappen, judge);
        Ok(resolved.await? == Resolved::CanGoOn)
    }

    /// Lists up to `limit` tasks of all callers, ended ones too, for as long as they are kept. For
    /// the next page, pass the last one's reference as `after`.
    ///
    /// # Errors
    ///
    /// If the store is down, or [cannot list](StoreError::is_unsupported).
    pub async fn tasks(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<TaskInfo>, StoreError> {
        self.storage().tasks(after, limit).await
    }

    /// One of [those tasks](Self::tasks), with its arguments, questions and outcome. Unlike its
    /// owner's poll, this never takes it up.
    pub async fn task(&self, reference: &str) -> Result<Option<TaskInfo>, StoreError> {
        self.storage().task(reference).await
    }

    /// Cancels one of [those tasks](Self::tasks), as its owner could. Gives false if there is no
    /// such task, or it has ended.
    pub async fn cancel_task(&self, reference: &str) -> Result<bool, StoreError> {
        self.storage().cancel_task(reference).await
    }

    /// Whether another attempt of the record's call is possible.
    fn can_go_on(&self, record: &CallRecord, now: u64) -> bool {
        let snapshot = self.snapshot();
        let tool = record.task.as_ref().and_then(|task| snapshot.tools.get(&task.tool));
        record.can_go_on(
            tool.and_then(|tool| tool.task_options()).is_some_and(|it| it.resumable),
            now,
        )
    }
}

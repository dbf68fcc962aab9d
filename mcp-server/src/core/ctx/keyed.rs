//! Finds out whether an earlier copy of a request with a call key has left a record.

use futures_util::future::BoxFuture;
use serde::de::IgnoredAny;
use tokio::sync::OnceCell;

use super::Ctx;
use crate::{
    base::{ToolError, runtime},
    replay::CallRecord,
    store::StoreError,
};

/// Whether the store had a record of the call. Steps that are awaited together share one read.
#[derive(Default)]
pub(super) struct Lookup(OnceCell<bool>);

impl Ctx {
    /// If an earlier copy of this request has left a record, this makes the attempt start over from
    /// that. Looking only now keeps a call with no step away from the store.
    pub(super) async fn look_for_earlier_copy(&self) -> Result<(), ToolError> {
        let has_key = self.0.invocation.as_ref().is_some_and(|it| it.key.is_some());
        if !has_key || self.0.lease.get().is_some() {
            return Ok(());
        }
        self.start_over_if_recorded().await
    }

    fn start_over_if_recorded(&self) -> BoxFuture<'_, Result<(), ToolError>> {
        Box::pin(async move {
            let read = || async {
                let key = self.0.call.record_key(self.0.attempt.lock().id());
                let read = self.server().storage().records.read::<IgnoredAny>(&key);
                runtime::within(&self.runtime(), read).await.map(|record| record.is_some())
            };
            let has_record = self.saving().lookup.0.get_or_try_init(read).await;
            if *has_record.map_err(StoreError::into_refusal)? {
                return Err(self.0.attempt.lock().start_over());
            }
            Ok(())
        })
    }

    /// Whether this is a resend whose earlier effects the store may have forgotten. A record with no
    /// effect and no task counts as none, since a resend whose write failed can leave such a one.
    pub(super) fn may_have_lost(&self, record: &CallRecord) -> bool {
        let key = self.0.invocation.as_ref().and_then(|it| it.key.as_ref());
        key.is_some_and(|key| key.may_be_forgotten(&self.0.call)) && record.has_begun_nothing()
    }
}

//! Writes an attempt's journal and claims to its record.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Ctx, keyed::Lookup};
use crate::{
    base::ToolError,
    durable::{RecordChange, SharedWrite},
    replay::{Effect, Status},
    store::StoreError,
};

/// Whether a write to the record is the start of an effect. No question may change after one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Begins {
    Effect,
    NoEffect,
}

/// The steps of one attempt that wait for a write.
#[derive(Default)]
pub(super) struct Saving {
    /// The effects that are about to begin, by their step's key. Each has its claim's text, unless it
    /// is a `once_for`, whose claim goes to another record.
    effects: Mutex<BTreeMap<String, Option<String>>>,
    /// See [`CallRecord::business_effects`](crate::replay::CallRecord::business_effects).
    pub(super) business_effects: Mutex<BTreeMap<String, String>>,
    write: SharedWrite<Result<Arc<Saved>, ToolError>>,
    pub(super) lookup: Lookup,
}

/// What a write found in the record.
pub(super) struct Saved {
    /// What it held already under the keys that the write tried to claim.
    earlier: BTreeMap<String, Effect>,
    /// See [`CallRecord::is_lost`](crate::replay::CallRecord::is_lost).
    pub(super) is_lost: bool,
}

impl Saved {
    pub(super) fn earlier(&self, key: &str) -> Option<Effect> {
        self.earlier.get(key).cloned()
    }
}

/// Takes an effect out of [`Saving`] when its step stops waiting, so that no later write claims it.
struct Waiting<'a>(&'a Saving, &'a str);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.effects.lock().remove(self.1);
    }
}

impl Ctx {
    /// Stores the journal, and that the effect `key` begins. If the record has an earlier claim or
    /// a value under that key, `claim` is not made.
    pub(super) async fn save_before_effect(
        &self,
        key: &str,
        claim: Option<&str>,
    ) -> Result<Arc<Saved>, ToolError> {
        let waiting = Waiting(self.saving(), key);
        waiting.0.effects.lock().insert(key.to_owned(), claim.map(str::to_owned));
        self.save().await
    }

    /// Stores a task's journal. A store that is down or full is no error, since the next write
    /// includes all that this one lacked.
    pub(super) async fn save_task(&self) -> Result<(), ToolError> {
        match self.save().await {
            Err(error) if error.refusal().is_none() => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn saving(&self) -> &Saving {
        self.0.saving.get_or_init(Box::default)
    }

    /// Waits for a write of the journal and of all the effects that wait.
    fn save(&self) -> BoxFuture<'_, Result<Arc<Saved>, ToolError>> {
        Box::pin(async move {
            let ctx = self.clone();
            let write = async move {
                let claim_all = |change: &mut RecordChange<'_>| {
                    let (effects, is_lost) = (ctx.saving().effects.lock(), change.record.is_lost);
                    let earlier = effects.iter().filter_map(|(key, claim)| {
                        let claim = claim.as_ref()?;
                        if is_lost {
                            change.record.doubt(key, claim);
                        }
                        Some((key.clone(), change.record.claim(key, claim)?))
                    });
                    let saved = Saved { earlier: earlier.collect(), is_lost };
                    change
                        .record
                        .business_effects
                        .clone_from(&ctx.saving().business_effects.lock());
                    (
                        Arc::new(saved),
                        if effects.is_empty() { Begins::NoEffect } else { Begins::Effect },
                    )
                };
                ctx.write_record(claim_all).await
            };
            self.saving().write.run(&self.runtime(), write).await
        })
    }

    /// Takes or renews the lease, and writes the journal and `edit` to the call's record, all in
    /// one write. If another attempt has made the record or taken its lease, nothing is written:
    /// this attempt must then start over from that record, or stop if it is a task's.
    pub(super) async fn write_record<R: Send>(
        &self,
        mut edit: impl FnMut(&mut RecordChange<'_>) -> (R, Begins) + Send,
    ) -> Result<R, ToolError> {
        let lease = self.0.lease.get().expect("`Ctx::lease` has been called");
        let written = lease.change(|change| {
            let attempt = self.0.attempt.lock();
            let has_task_stopped =
                change.record.task.as_ref().is_some_and(|task| task.status != Status::Working);
            let may_write = change.is_mine() || !change.exists && change.is_free();
            if has_task_stopped || !may_write || attempt.is_over() {
                return Ok(None);
            }
            let invocation = self.0.invocation.as_ref().filter(|_| attempt.is_keyed());
            let unbound = invocation.filter(|_| change.record.binding.is_none());
            let binding = unbound.map(|it| it.binding_text(&self.0.call)).transpose()?;
            let is_lost = self.may_have_lost(change.record);
            let point = attempt.copy_to(change.record, self.server().limits())?;
            drop(attempt);
            change.record.binding = change.record.binding.take().or(binding);
            change.record.is_lost |= is_lost;
            change.take_lease();
            let (value, begins) = edit(change);
            if begins == Begins::Effect {
                change.record.note_effect();
            }
            Ok::<_, ToolError>(Some((value, point, begins)))
        });
        match written.await.map_err(StoreError::into_refusal)?? {
            Some((value, point, begins)) => {
                self.0.attempt.lock().note_saved(point, begins == Begins::Effect);
                Ok(value)
            }
            None if self.0.call.is_task() => {
                self.cancellation().cancel();
                Err(ToolError::cancelled())
            }
            None => Err(self.0.attempt.lock().start_over()),
        }
    }
}

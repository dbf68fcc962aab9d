//! Finds and resolves the effects whose outcome is unknown, for an operator.
//!
//! A [`reference`] names one claim: the kind, owner and id of its record, and its step's key, with
//! slashes between them. A tag follows the id. One without a tag, as the first release gives it,
//! names whichever claim the step has.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::Value;

use super::{
    lease::Lease,
    storage::{BUSINESS, CALL, Storage},
};
use crate::{
    base::{
        Principal,
        runtime::{self, Handle},
    },
    replay::{CallRecord, ClaimNote, ClaimOutcome, Effect, StoredCaller, reference},
    store::{Key, StoreError},
};

/// A database cuts a life at 1,000 years. With a `record_life` near that, a record with a claim
/// would last no longer than others, so all are read instead.
const LONGEST_USUAL_LIFE: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// An effect that was begun, and may or may not have happened.
///
/// One that the first release of Keel began is listed only once a later release has written its
/// record, and has only the reference and the step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownEffect {
    /// What the client's error and the log call it.
    pub reference: String,
    /// The key of its `once`. It is `step` for a `once_for`.
    pub step: String,
    /// The name of the tool or prompt, or the URI of the resource, up to 1 KiB.
    pub tool: Option<String>,
    /// Who called, without scopes or claims. `None` for an anonymous caller.
    pub caller: Option<Principal>,
    /// The key of its `once_for`, up to 1 KiB.
    pub business_key: Option<String>,
    /// What [`Ctx::idempotency_key`](crate::Ctx::idempotency_key) gives in that call for the key of
    /// the `once` or `once_for`. A step that passes it to its service can be looked up there.
    pub idempotency_key: Option<String>,
    /// The Rust type of the step's value, as a guide to [`Resolution::Happened`].
    pub value_type: Option<String>,
    /// When it was begun.
    pub began: Option<SystemTime>,
}

/// What an operator has found out about an effect.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Resolution {
    /// The next attempt runs the step.
    DidNotHappen,
    /// The next attempt gets this as the step's value. If it does not fit the step's type in a way
    /// that [`Resolved::WrongType`] does not cover, or is past
    /// [`Limits::journal_bytes`](crate::Limits::journal_bytes), that attempt fails with an error
    /// which says that the step happened.
    Happened(Value),
}

/// What came of resolving an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the effect may not have been resolved"]
pub enum Resolved {
    /// It is resolved. Its call goes on when it is sent again, and its task when it is taken up.
    CanGoOn,
    /// It is resolved, but its task has ended or cannot be resumed, so nothing more will run.
    TaskIsOver,
    /// Nothing changed, since its step is still running.
    StillRunning,
    /// Nothing changed, since no effect with this reference is unknown. It may have been recorded
    /// or resolved meanwhile. If its step has run again since, that run has another reference.
    NotFound,
    /// Nothing changed, since the step gives a string, a number, a `bool` or `()`, and the value is of
    /// another kind.
    WrongType,
}

/// Whether a value is of another kind than the type with this name. Only the simplest types are known.
fn is_of_wrong_type(value: &Value, type_name: &str) -> bool {
    match type_name {
        "()" => !value.is_null(),
        "bool" => !value.is_boolean(),
        "u8" | "u16" | "u32" | "u64" | "usize" => !value.is_u64(),
        "i8" | "i16" | "i32" | "i64" | "isize" => !value.is_i64(),
        "f32" | "f64" => !value.is_number(),
        _ => type_name == std::any::type_name::<String>() && !value.is_string(),
    }
}

impl UnknownEffect {
    fn new(record: &str, step: &str, claim: &str) -> Self {
        let reference = reference(record, step, claim);
        let known = Self { reference, step: step.to_owned(), ..Self::default() };
        let Some(note) = ClaimNote::from_text(claim) else { return known };
        Self {
            tool: Some(note.tool),
            caller: note.caller.map(StoredCaller::into_principal),
            business_key: note.business_key,
            idempotency_key: Some(note.idempotency_key),
            value_type: Some(note.value_type),
            began: Some(SystemTime::UNIX_EPOCH + Duration::from_millis(note.began)),
            ..known
        }
    }
}

impl Storage {
    /// The record and the step that a reference names.
    fn locate_effect<'a>(&self, reference: &'a str) -> Option<(Key, &'a str)> {
        let [kind @ (CALL | BUSINESS), owner, id, step] =
            reference.splitn(4, '/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let id = id.split_once('.').map_or(id, |(id, _tag)| id);
        Some((self.key_of_digests(kind, owner, id)?, step))
    }

    /// The claim that `wanted` names, if the record that it names still has it.
    fn claim_named<'a>(&self, wanted: &str, record: &'a CallRecord) -> Option<&'a str> {
        let (key, step) = self.locate_effect(wanted)?;
        let (path, (_, claim)) =
            (self.records.path(&key), record.claims().find(|it| it.0 == step)?);
        (wanted == reference(path, step, claim) || wanted == format!("{path}/{step}"))
            .then_some(claim)
    }

    /// Up to `limit` of those whose reference is greater than `after`, in that order.
    pub(crate) async fn unknown_effects(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<UnknownEffect>, StoreError> {
        let usual_life = Some(self.limits.record_life).filter(|it| *it <= LONGEST_USUAL_LIFE);
        let last_record = after.and_then(|after| self.locate_effect(after)).map(|(key, _)| key);
        let mut found = Vec::new();
        if let Some(key) = &last_record {
            found = self.unknown_effects_in(key).await?;
            found.retain(|effect| Some(&*effect.reference) > after);
        }
        for kind in [CALL, BUSINESS] {
            let keys = self.records.keys(kind).outliving(usual_life.unwrap_or_default());
            let mut keys = last_record.iter().fold(keys, |keys, last| keys.after(last));
            while found.len() < limit
                && let Some(key) = keys.next().await?
            {
                found.extend(self.unknown_effects_in(&key).await?);
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    async fn unknown_effects_in(&self, key: &Key) -> Result<Vec<UnknownEffect>, StoreError> {
        // The time comes first, so that a slow read cannot make a renewed lease look lapsed.
        let now = self.records.now().await?;
        let record: CallRecord = self.records.read(key).await?.unwrap_or_default();
        let stopped =
            record.claims_of_begun_steps().filter(|(_, claim)| !record.is_running(claim, now));
        let mut effects: Vec<_> = stopped
            .map(|(step, claim)| UnknownEffect::new(self.records.path(key), step, claim))
            .collect();
        effects.sort_unstable_by(|a, b| a.reference.cmp(&b.reference));
        Ok(effects)
    }

    /// Ends the claim that a reference names, if its step is not running. `judge` says whether the
    /// record's call can go on, or gives `None` to leave the claim as it is.
    pub(crate) async fn resolve_effect(
        self: &Arc<Self>,
        reference: &str,
        resolution: Resolution,
        judge: impl Fn(&CallRecord, u64) -> Option<Resolved> + Sync,
    ) -> Result<Resolved, StoreError> {
        let Some((key, step)) = self.locate_effect(reference) else {
            return Ok(Resolved::NotFound);
        };
        let effect = match &resolution {
            Resolution::DidNotHappen => None,
            Resolution::Happened(value) => Some(Effect::of(Some(value.to_string()), &self.limits)),
        };
        let lease = Lease::new(self, key, None, Handle::current());
        let resolved = lease.change(|change| {
            let Some(claim) = self.claim_named(reference, change.record).map(str::to_owned) else {
                return Resolved::NotFound;
            };
            if change.record.is_running(&claim, change.now) {
                return Resolved::StillRunning;
            }
            if let (Resolution::Happened(value), Some(note)) =
                (&resolution, ClaimNote::from_text(&claim))
                && is_of_wrong_type(value, &note.value_type)
            {
                return Resolved::WrongType;
            }
            let Some(resolved) = judge(change.record, change.now) else {
                return Resolved::NotFound;
            };
            let (key, effect) = (step.to_owned(), effect.clone());
            change.record.end_claim(&ClaimOutcome { key, claim, effect });
            resolved
        });
        let resolved = resolved.await?;
        self.records.hint(lease.key()).await;
        Ok(resolved)
    }

    /// Waits for as long as the effect is in the operator's list, and outlasts a store that is down.
    /// Gives whether it was resolved.
    pub(crate) async fn wait_until_resolved(&self, reference: &str) -> bool {
        let Some((key, _)) = self.locate_effect(reference) else { return false };
        let (mut watch, began) = (self.records.watch(&key), runtime::Instant::now());
        // The effect may be older than this wait, which starts anew after a deploy.
        let mut age_at_first = None;
        loop {
            if let Ok(record) = self.records.read::<CallRecord>(&key).await {
                let record = record.unwrap_or_default();
                let Some(claim) = self.claim_named(reference, &record) else { return true };
                let note = ClaimNote::from_text(claim);
                let age = |note: &ClaimNote| {
                    runtime::unix_time().saturating_sub(Duration::from_millis(note.began))
                };
                let age =
                    *age_at_first.get_or_insert_with(|| note.as_ref().map(age).unwrap_or_default());
                if note.is_some_and(|it| it.is_doubt)
                    || age + began.elapsed() >= self.limits.unknown_life
                {
                    return false;
                }
            }
            watch.wait_with_others(self.limits.lease_time).await;
        }
    }
}

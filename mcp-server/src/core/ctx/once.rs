//! Effects: steps that run at most once.
//!
//! 1. A *claim* with a random id is written to the record, together with the journal and the lease.
//! 2. The step runs, but only if the record had no earlier claim or value under its key.
//! 3. Its value replaces the claim. If it gave a user error, the claim is removed.
//!
//! Otherwise the claim stays in the record until an operator resolves it. Nobody knows whether the
//! effect happened, so this attempt and each later one fail with "outcome unknown".

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Ctx,
    claim::{Claim, decode_effect},
    step::Begun,
};
use crate::{
    base::{ToolError, digest},
    core::call::Handler,
    durable::Lease,
    replay::{CallRecord, Effect, ReleaseReason},
    store::StoreError,
};

/// The key of a `once_for` has a record of its own, which holds one effect under this name.
const BUSINESS_STEP: &str = "step";

impl Ctx {
    /// Runs `step` at most once in this call, however often a round is sent again and whichever
    /// replica gets it. Later attempts get the value that it gave.
    ///
    /// | The step gives | Which means | A later attempt |
    /// | --- | --- | --- |
    /// | `Ok` | It happened | Gets the value |
    /// | [`ToolError::user`] | It did not happen | Runs it |
    /// | Another error, a panic, or nothing since the process died | Nobody knows | Gets an error that [`is_outcome_unknown`](ToolError::is_outcome_unknown), as this one does |
    ///
    /// It starts only once its claim is in the store, and never after cancellation or while a
    /// question is open. While it runs the handler is kept alive, up to its time limit, and
    /// questions wait.
    ///
    /// A first request that is sent again is a new call, unless it has a call key. So ask a
    /// question before the effect, or use [`once_for`](Self::once_for).
    pub async fn once<T, F, Fut>(&self, key: &str, step: F) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, ToolError>>,
    {
        let value = match self.begin_step(key).await? {
            Begun::Before(json) => decode_effect(key, &json),
            Begun::Now(running) => {
                let _effect = self.0.call.effects.begin();
                let claim = Claim::new::<T>(self, self.lease_for_effect().await?, key, None);
                let earlier = self.save_before_effect(key, Some(claim.text())).await?.earlier(key);
                claim.run(key, earlier, running, step).await
            }
        };
        value.inspect(|_| self.0.call.effects.note_happened())
    }

    /// Like [`once`](Self::once), but at most once for this tool, caller and key, across calls. Use
    /// a key that the client sends and that names the effect, such as an order's number.
    ///
    /// A call with the same key and other arguments, once they are mended, is an error. One that
    /// comes while the step runs waits for it. The key is remembered for
    /// [`Limits::record_life`](crate::Limits::record_life). An error, the log and an operator's list
    /// may quote it, so it must not be a secret.
    pub async fn once_for<T, F, Fut>(
        &self,
        business_key: impl AsRef<str>,
        step: F,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, ToolError>>,
    {
        let key = format!("for:{}", business_key.as_ref());
        let running = match self.begin_step(&key).await? {
            Begun::Before(json) => return decode_effect(&key, &json),
            Begun::Now(running) => running,
        };
        let _effect = self.0.call.effects.begin();
        self.lease_for_effect().await?;
        self.server().storage().records.warn_if_not_durable();

        let invocation = self.0.invocation.as_deref();
        let name = json!([invocation.map(|i| (i.method(), &i.name)), business_key.as_ref()]);
        let record = self.server().storage().business_key(self.transport().get(), &name);
        let lease = self.0.call.lease(record, self.runtime());
        if self.0.call.is_task() {
            lease.wait_out_outages();
        }
        let arguments = ArgumentDigests::of(self)?;
        // The claim is dropped at the end of this block. That queues its outcome, so that the
        // release below writes it too.
        let outcome = async {
            let claim = Claim::new::<T>(self, &lease, BUSINESS_STEP, Some(business_key.as_ref()));
            if self.0.call.is_task() {
                self.saving().business_effects.lock().insert(key.clone(), claim.reference());
            }
            let is_lost = self.save_before_effect(&key, None).await?.is_lost;
            let earlier =
                self.claim_business_key(&lease, claim.text(), &arguments, is_lost).await?;
            claim.run(&key, earlier, running, step).await
        };
        let outcome = outcome.await;
        lease.release(ReleaseReason::NothingToKeep).await;
        if self.saving().business_effects.lock().remove(&key).is_some() {
            // If this fails, the task has been cancelled, and its next step says so.
            _ = self.save_task().await;
        }
        outcome
    }

    /// Claims the key of a `once_for`, or gives what an earlier call left under it. If another call
    /// is running the step, this waits for that.
    fn claim_business_key<'a>(
        &'a self,
        lease: &'a Lease,
        claim: &'a str,
        arguments: &'a ArgumentDigests,
        is_lost: bool,
    ) -> BoxFuture<'a, Result<Option<Effect>, ToolError>> {
        Box::pin(async move {
            let claiming = lease.wait_for(|change| {
                let earlier = change.record.effects.get(BUSINESS_STEP);
                if earlier.is_some() && !arguments.match_those_of(change.record) {
                    return Some(Err(ToolError::user(
                        "This key was already used with other arguments, and its effect may have \
                     happened. For that result, send the earlier arguments. Another key would \
                     cause a second effect.",
                    )));
                }
                match earlier {
                    None | Some(Effect::Claimed(_)) if !change.is_free() => return None,
                    None => {
                        change.take_lease();
                        change.record.arguments = Some(arguments.sent.clone());
                        change.record.mended_arguments = Some(arguments.mended.clone());
                        if is_lost {
                            change.record.doubt(BUSINESS_STEP, claim);
                        }
                    }
                    Some(_) => {}
                }
                Some(Ok(change.record.claim(BUSINESS_STEP, claim)))
            });
            let claimed = self.cancellation().run_until_cancelled(claiming).await;
            claimed.ok_or_else(ToolError::cancelled)?.map_err(StoreError::into_refusal)?
        })
    }

    /// The call's lease, if an effect may begin.
    async fn lease_for_effect(&self) -> Result<&Lease, ToolError> {
        if self.0.call.is_past_drain() {
            self.cancellation().cancel();
        }
        if self.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        self.lease().await
    }
}

/// What the key of a `once_for` is bound to. Replicas of the first release write and compare only
/// the digest of the arguments as they were sent.
struct ArgumentDigests {
    sent: String,
    mended: String,
}

impl ArgumentDigests {
    fn of(ctx: &Ctx) -> Result<Self, ToolError> {
        let invocation = ctx.0.invocation.as_deref();
        let sent = invocation.map(|it| it.argument_values(&ctx.0.call)).transpose()?;
        let sent = digest::short(&sent.unwrap_or_default());
        let mended = invocation.and_then(|invocation| match &invocation.handler {
            Handler::Tool(tool) => tool.mended_arguments(ctx, invocation.arguments()),
            Handler::Prompt(prompt) => prompt.mended_arguments(ctx, invocation.arguments()).ok(),
            _ => None,
        });
        Ok(Self { mended: mended.as_ref().map_or_else(|| sent.clone(), digest::short), sent })
    }

    fn match_those_of(&self, record: &CallRecord) -> bool {
        let mut stored = record.arguments.iter().chain(&record.mended_arguments);
        stored.any(|it| *it == self.sent || *it == self.mended)
    }
}

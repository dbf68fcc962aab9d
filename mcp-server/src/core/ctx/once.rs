//! Effects: steps that run at most once.
//!
//! 1. A *claim* with a random id is written to the record, together with the journal and the lease.
//! 2. The step runs, but only if the record had no earlier claim or value under its key.
//! 3. Its value replaces the claim. If it gave a user error, the claim is removed.
//!
//! A claim that is never replaced or removed stays in the record. A later attempt that finds it
//! cannot know whether the effect happened, so it fails with "outcome unknown".

use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Ctx,
    step::{Begun, RunningStep, decode, encode},
};
use crate::{
    base::{ToolError, digest, token},
    durable::Lease,
    replay::{ClaimOutcome, Effect, ReleaseReason},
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
    /// | Another error, a panic, or nothing since the process died | Nobody knows | Gets an error that [`is_outcome_unknown`](ToolError::is_outcome_unknown) |
    ///
    /// It starts only once its claim is in the store, and never after cancellation or while a
    /// question is open. While it runs the handler is kept alive, up to its time limit, and
    /// questions wait.
    ///
    /// A first request that is sent again is a new call. So ask a question before the effect, or
    /// use [`once_for`](Self::once_for).
    pub async fn once<T, F, Fut>(&self, key: &str, step: F) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, ToolError>>,
    {
        let running = match self.begin_step(key)? {
            Begun::Before(json) => return decode(key, &json),
            Begun::Now(running) => running,
        };
        let _effect = self.0.call.effects.begin();
        let claim = Claim::new(self, self.lease_for_effect().await?, key);
        let earlier = self.save_before_effect(key, Some(&claim.id)).await?;
        claim.run(key, earlier, running, step).await
    }

    /// Like [`once`](Self::once), but at most once for this tool, caller and key, across calls. Use
    /// a key that the client sends and that names the effect, such as an order's number.
    ///
    /// A call with the same key and other arguments is an error. One that comes while the step runs
    /// waits for it. The key is remembered for [`Limits::record_life`](crate::Limits::record_life).
    /// An error or a warning may quote it, so it must not be a secret.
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
        let running = match self.begin_step(&key)? {
            Begun::Before(json) => return decode(&key, &json),
            Begun::Now(running) => running,
        };
        let _effect = self.0.call.effects.begin();
        self.lease_for_effect().await?;
        self.save_before_effect(&key, None).await?;
        self.server().storage().records.warn_if_not_durable();

        let invocation = self.0.invocation.as_deref();
        let name = json!([invocation.map(|i| (i.method(), &i.name)), business_key.as_ref()]);
        let record = self.server().storage().business_key(self.transport().get(), &name);
        let lease = self.0.call.lease(record, self.runtime());
        if self.0.call.is_task() {
            lease.wait_out_outages();
        }
        let arguments = invocation.map(|it| it.argument_values(&self.0.call)).transpose()?;
        // The claim is dropped at the end of this block. That queues its outcome, so that the
        // release below writes it too.
        let outcome = async {
            let claim = Claim::new(self, &lease, BUSINESS_STEP);
            let earlier =
                claim.claim_business_key(digest::short(&arguments.unwrap_or_default())).await?;
            claim.run(&key, earlier, running, step).await
        };
        let outcome = outcome.await;
        lease.release(ReleaseReason::NothingToKeep).await;
        outcome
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

/// The right to run one effect. Dropping it queues the outcome for the record. If the step never
/// started, that outcome is "did not happen".
struct Claim<'a> {
    ctx: &'a Ctx,
    lease: &'a Lease,
    key: &'a str,
    id: String,
    /// The step has started, and it is not known whether its effect happened.
    is_unknown: bool,
    outcome: Option<Effect>,
}

impl<'a> Claim<'a> {
    fn new(ctx: &'a Ctx, lease: &'a Lease, key: &'a str) -> Self {
        Self { ctx, lease, key, id: token::random_id(), is_unknown: false, outcome: None }
    }

    /// Claims the key of a `once_for`, or gives what an earlier call left under it. If another call
    /// is running the step, this waits for that.
    async fn claim_business_key(&self, arguments: String) -> Result<Option<Effect>, ToolError> {
        let claiming = self.lease.wait_for(|change| {
            let earlier = change.record.effects.get(self.key);
            if earlier.is_some() && change.record.arguments.as_ref() != Some(&arguments) {
                return Some(Err(ToolError::user(
                    "This key was already used with other arguments; use a new one for a new request.",
                )));
            }
            match earlier {
                None | Some(Effect::Claimed(_)) if !change.is_free() => return None,
                None => change.take_lease(),
                Some(_) => {}
            }
            change.record.arguments = Some(arguments.clone());
            Some(Ok(change.record.claim(self.key, &self.id)))
        });
        let claimed = self.ctx.cancellation().run_until_cancelled(claiming).await;
        claimed.ok_or_else(ToolError::cancelled)?.map_err(StoreError::into_refusal)?
    }

    /// Runs the step, unless an `earlier` claim has. `name` is what errors call it.
    async fn run<T, Fut>(
        mut self,
        name: &str,
        earlier: Option<Effect>,
        mut running: RunningStep<'_>,
        step: impl FnOnce() -> Fut,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, ToolError>>,
    {
        let effect = match earlier {
            Some(effect) => Ok(effect),
            None if self.ctx.is_cancelled() => return Err(ToolError::cancelled()),
            None => {
                self.is_unknown = true;
                let ended = running.enter(step).await.map(|value| self.effect_of(name, &value));
                self.is_unknown = ended.as_ref().is_err_and(|error| !error.is_user());
                self.outcome = ended.as_ref().ok().cloned();
                ended
            }
        };
        let (lease, reference) = (self.lease, self.reference());
        drop(self);
        lease.write_outcomes().await;
        match effect? {
            Effect::Done(json) => decode(name, running.value.insert(json)),
            Effect::Claimed(_) => Err(ToolError::outcome_unknown(name, &reference)),
            Effect::Unrecorded => Err(ToolError::misuse(format_args!(
                "The step `{name}` happened and will not run again, but its value was not kept: \
                 it is not JSON, is past the journal's limit, or found the store full"
            ))),
        }
    }

    fn effect_of(&self, name: &str, value: &impl Serialize) -> Effect {
        let limit = self.ctx.server().limits().journal_bytes;
        let json = encode(name, value).ok().filter(|json| json.len() <= limit);
        json.map_or(Effect::Unrecorded, Effect::Done)
    }

    fn reference(&self) -> String {
        self.ctx.server().storage().effect_reference(self.lease.key(), self.key)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if self.is_unknown {
            let reference = self.reference();
            return tracing::warn!(reference, "the outcome of an effect is unknown");
        }
        let (key, claim) = (self.key.to_owned(), self.id.clone());
        self.lease.queue_outcome(ClaimOutcome { key, claim, effect: self.outcome.take() });
    }
}

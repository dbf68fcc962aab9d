//! Effects: steps that run at most once.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Ctx,
    step::{Begun, Running, decode, encode},
};
use crate::{
    ToolError,
    call::{
        Lease,
        record::{Effect, Parting, Settlement},
        recorded,
    },
    digest, token,
};

/// The one effect in the record of a business key.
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
        let earlier = self.record(true, |change| change.record.claim(key, &claim.id)).await?;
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
        self.record(true, |_| ()).await?;
        self.server().0.records.warn_if_forgetful();

        let invocation = self.0.invocation.as_deref();
        let name = json!([invocation.map(|i| (i.method(), &i.name)), business_key.as_ref()]);
        let record = recorded::business_key(&self.0.call, &name);
        let lease = Lease::new(&self.0.call, record, self.runtime()).aside();
        let arguments = invocation.map(|it| it.argument_values(&self.0.call)).transpose()?;
        // The claim ends with this block, so that the release carries its settlement.
        let outcome = async {
            let claim = Claim::new(self, &lease, BUSINESS_STEP);
            let earlier = claim.across_calls(digest::short(&json!(arguments))).await?;
            claim.run(&key, earlier, running, step).await
        };
        let outcome = outcome.await;
        lease.release(Parting::Nothing).await;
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

/// The right to run one effect. Dropped before the step starts, it frees the effect.
struct Claim<'a> {
    ctx: &'a Ctx,
    lease: &'a Lease,
    key: &'a str,
    id: String,
    /// The step has started, and has not said how it ended.
    is_open: bool,
    outcome: Option<Effect>,
}

impl<'a> Claim<'a> {
    fn new(ctx: &'a Ctx, lease: &'a Lease, key: &'a str) -> Self {
        Self { ctx, lease, key, id: token::random_id(), is_open: false, outcome: None }
    }

    /// Claims a business key once no other call is running its step, or gives what one left.
    async fn across_calls(&self, arguments: String) -> Result<Option<Effect>, ToolError> {
        let claiming = self.lease.wait_for(|mut change| {
            let earlier = change.record.effects.get(self.key);
            if earlier.is_some() && change.record.arguments.as_ref() != Some(&arguments) {
                return Some(Err(ToolError::user(
                    "This key was already used with other arguments; use a new one for a new request.",
                )));
            }
            match earlier {
                None | Some(Effect::Claimed(_)) if !change.is_free() => return None,
                None => change.take(),
                Some(_) => {}
            }
            change.record.arguments = Some(arguments.clone());
            Some(Ok(change.record.claim(self.key, &self.id)))
        });
        let claimed = self.ctx.cancellation().run_until_cancelled(claiming).await;
        claimed.ok_or_else(ToolError::cancelled)?.map_err(ToolError::store_failed)?
    }

    /// Runs the step, unless an `earlier` claim has. `name` is what errors call it.
    async fn run<T, Fut>(
        mut self,
        name: &str,
        earlier: Option<Effect>,
        mut running: Running<'_>,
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
                self.is_open = true;
                let ended = running.enter(step).await.map(|value| self.effect_of(name, &value));
                self.is_open = ended.as_ref().is_err_and(|error| !error.is_user());
                self.outcome = ended.as_ref().ok().cloned();
                ended
            }
        };
        let (lease, reference) = (self.lease, self.reference());
        drop(self);
        lease.pay().await;
        match effect? {
            Effect::Done(json) => decode(name, running.value.insert(json)),
            Effect::Claimed(_) => Err(ToolError::outcome_unknown(name, &reference)),
            Effect::Unrecorded => Err(ToolError::misuse(format_args!(
                "The step `{name}` happened and will not run again, but its value was not kept: \
                 it is not JSON, or is past the journal's limit"
            ))),
        }
    }

    fn effect_of(&self, name: &str, value: &impl Serialize) -> Effect {
        let limit = self.ctx.server().limits().journal_bytes;
        let json = encode(name, value).ok().filter(|json| json.len() <= limit);
        json.map_or(Effect::Unrecorded, Effect::Done)
    }

    fn reference(&self) -> String {
        recorded::reference(self.ctx.server(), self.lease.key(), self.key)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if self.is_open {
            let reference = self.reference();
            return tracing::warn!(reference, "the outcome of an effect is unknown");
        }
        let (key, claim) = (self.key.to_owned(), self.id.clone());
        self.lease.owe(Settlement { key, claim, outcome: self.outcome.take() });
    }
}

//! What exists for a caller, and what they may use.

mod entry;
mod rate;
mod scopes;
mod shared_rate;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

pub use entry::{DefinitionRef, Entry};
use mcp_protocol::ErrorObject;
pub(crate) use rate::RateLimit;
pub(crate) use scopes::{Hierarchy, scope_fault};
use serde_json::{Value, json};
pub(crate) use shared_rate::SharedRateLimit;

use super::{
    call::Call,
    catalog::{Listing, Reader, Snapshot},
    ctx::Ctx,
    definition::Definition,
    server::Server,
    toolset::Mounted,
};
use crate::{
    base::{Principal, ProcessOwner, Refusal, ToolError, TransportContext, excerpt, panic_error},
    wire::CacheHint,
};

// The specification has no error codes for these three, and reserves JSON-RPC's range for its own.
// So they are the numbers of HTTP's statuses.
const UNAUTHENTICATED: i32 = 401;
const INSUFFICIENT_SCOPE: i32 = 403;
const RATE_LIMITED: i32 = 429;
/// The most that the scopes of a 403 may take in its `WWW-Authenticate` header. nginx gives all of
/// a response's headers 4 KiB by default.
const CHALLENGE_BYTES: usize = 2048;

/// A server's rules of access.
#[derive(Default)]
pub(crate) struct Policy {
    /// Set if any toolset has a filter or a source, so that anything may differ between callers.
    pub(crate) is_filtered: bool,
    pub(crate) hierarchy: Hierarchy,
    pub(crate) rate: Option<RateLimit>,
    pub(crate) shared_rate: Option<SharedRateLimit>,
}

impl Policy {
    /// What every request must pass, whatever it asks for.
    pub(crate) async fn admit(
        &self,
        server: &Server,
        transport: &TransportContext,
    ) -> Result<(), ToolError> {
        check_expiry(transport)?;
        self.check_rate(|| Principal::identity(transport.get()))?;
        match &self.shared_rate {
            Some(limit) => limit.admit(server, transport).await,
            None => Ok(()),
        }
    }

    /// What a cancellation must pass if it is written to the store. Cancellations have an allowance
    /// of their own, so a caller who is past the rate limit can still cancel each of its requests.
    pub(crate) fn admit_cancellation(&self, transport: &TransportContext) -> Result<(), ToolError> {
        self.check_rate(|| json!({ "cancellations": Principal::identity(transport.get()) }))
    }

    fn check_rate(&self, allowance: impl FnOnce() -> Value) -> Result<(), ToolError> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.check(&allowance()).map_err(|wait| too_many_requests(wait).at_limit("rate_limit"))
    }

    pub(crate) fn grants(&self, transport: &TransportContext, scope: &str) -> bool {
        match transport.get::<Principal>() {
            Some(principal) => principal.scopes().any(|held| self.hierarchy.covers(held, scope)),
            None => transport.get::<ProcessOwner>().is_some(),
        }
    }
}

/// The policy as it applies to one request.
pub(crate) struct Caller<'a> {
    server: &'a Server,
    transport: &'a TransportContext,
    /// The context that filters and conditions are called with. `None` if the server has neither.
    ctx: Option<Ctx>,
}

impl<'a> Caller<'a> {
    /// `call` is used only if the server has filters or conditions, which need a `Ctx`.
    pub(crate) fn new(
        server: &'a Server,
        snapshot: &Snapshot,
        transport: &'a TransportContext,
        call: impl FnOnce() -> Arc<Call>,
    ) -> Self {
        let needs_ctx = server.policy().is_filtered || snapshot.tools.has_conditions();
        let ctx = needs_ctx.then(|| Ctx::without_rounds(call()));
        Self { server, transport, ctx }
    }

    pub(crate) fn of(call: &'a Arc<Call>) -> Self {
        let ctx = Some(Ctx::without_rounds(call.clone()));
        Self { server: &call.server, transport: &call.transport, ctx }
    }

    pub(crate) fn sees_all<D: Definition>(&self, listing: &Listing<D>) -> bool {
        self.server.is_same_for_all() && !listing.has_conditions()
    }

    pub(crate) fn sees(&self, entry: Entry<'_>) -> bool {
        self.server.shows(entry) && self.passes_filters(entry)
    }

    fn passes_filters(&self, entry: Entry<'_>) -> bool {
        let (Some(ctx), mount) = (&self.ctx, entry.mount()) else { return true };
        let all = || {
            let mut filters = mount.filters.iter();
            filters.all(|it| {
                (it.function)(&ctx.within(it.mount), entry.without_prefix(it.prefix_length))
            }) && entry.conditions().iter().all(|holds| holds(&ctx.within(mount.index)))
        };
        // A filter runs outside any handler, and one that panics hides the entry.
        catch_unwind(AssertUnwindSafe(all)).map_err(|panic| panic_error(&*panic)).unwrap_or(false)
    }

    pub(crate) fn find<'s, D: Definition>(
        &self,
        listing: &'s Listing<D>,
        key: &str,
    ) -> Option<&'s Mounted<D>> {
        listing.get(key).filter(|definition| self.sees(Entry::new(key, definition)))
    }

    /// What reads a URI for this caller.
    pub(crate) fn resolve<'s>(
        &self,
        snapshot: &'s Snapshot,
        uri: &'s str,
    ) -> Option<(Entry<'s>, Reader<'s>)> {
        // The caller chooses the selection. If that could hide the best match, the URI would go to a
        // wider template, which may need fewer scopes.
        let found = snapshot.resolve(uri, |entry| self.passes_filters(entry));
        found.filter(|(entry, _)| self.server.shows(*entry))
    }

    pub(crate) fn holds(&self, scopes: &[String]) -> bool {
        scopes.iter().all(|scope| self.server.policy().grants(self.transport, scope))
    }

    /// Fails unless the caller holds all the scopes. The refusal names all of them, so that the
    /// client has to ask for a new token only once.
    pub(crate) fn authorize(&self, scopes: &[String]) -> Result<(), ToolError> {
        if self.holds(scopes) {
            return Ok(());
        }
        if self.transport.get::<Principal>().is_none() {
            return Err(unauthenticated("This needs a caller who has signed in"));
        }
        let message = format!("This needs the scopes: {}", scopes.join(" "));
        let error = ErrorObject::new(INSUFFICIENT_SCOPE, message);
        let error = error.data(json!({ "requiredScopes": scopes }));
        Err(ToolError::refused(error, Refusal::InsufficientScope { needed: scopes.to_vec() }))
    }

    /// Like [`authorize`](Self::authorize), for scopes that a handler names at run time. They may
    /// contain a client's text, and would go into a header, so their form is checked first.
    pub(crate) fn authorize_untrusted(&self, scopes: &[String]) -> Result<(), ToolError> {
        let is_short = scopes.iter().map(|scope| scope.len() + 1).sum::<usize>() <= CHALLENGE_BYTES;
        if self.holds(scopes) || is_short && scopes.iter().all(|it| scope_fault(it).is_none()) {
            return self.authorize(scopes);
        }
        Err(ToolError::user(format_args!(
            "This needs scopes that no client can ask for, since one has a space, a quote or a \
             character outside ASCII, or they are past {CHALLENGE_BYTES} bytes: {}",
            excerpt(&scopes.join(" "))
        )))
    }

    /// Refuses a subscription that lacks scopes. A hidden URI passes, as an unknown one does.
    pub(crate) fn authorize_watching(
        &self,
        snapshot: &Snapshot,
        uris: &[impl AsRef<str>],
    ) -> Result<(), ToolError> {
        let found = uris.iter().filter_map(|uri| self.resolve(snapshot, uri.as_ref()));
        let mut needed: Vec<_> = found.flat_map(|(entry, _)| entry.scopes().to_vec()).collect();
        needed.sort_unstable();
        needed.dedup();
        self.authorize(&needed)
    }

    /// Whether a subscriber may hear that this resource changed.
    pub(crate) fn may_hear(&self, snapshot: &Snapshot, uri: &str) -> bool {
        match self.resolve(snapshot, uri) {
            Some((entry, _)) => self.holds(entry.scopes()),
            None => self.server.is_same_for_all(),
        }
    }

    /// Replaces `known` with `now`, and gives whether the entries that this caller sees differ.
    pub(crate) fn update_and_compare<D: Definition>(
        &self,
        known: &mut Arc<Listing<D>>,
        now: &Arc<Listing<D>>,
    ) -> bool {
        let before = std::mem::replace(known, now.clone());
        let [before, now] = [&before, now].map(|listing| {
            let entries = listing.entries().iter();
            entries.filter(|(key, d)| self.sees(Entry::new(key, d))).collect::<Vec<_>>()
        });
        before.len() != now.len()
            || before.iter().zip(now).any(|((was, a), (is, b))| was != is || !a.is(b))
    }

    /// How a list of registered definitions may be cached.
    pub(crate) fn list_hint<D: Definition>(
        &self,
        listing: &Listing<D>,
        ttl: Duration,
    ) -> CacheHint {
        if self.sees_all(listing) { CacheHint::public(ttl) } else { CacheHint::private(ttl) }
    }
}

pub(crate) fn check_expiry(transport: &TransportContext) -> Result<(), ToolError> {
    if transport.get().and_then(Principal::time_left) == Some(Duration::ZERO) {
        return Err(unauthenticated("The credentials have expired"));
    }
    Ok(())
}

fn too_many_requests(retry_after: Duration) -> ToolError {
    let millis = u64::try_from(retry_after.as_millis() + 1).unwrap_or(u64::MAX);
    let error =
        ErrorObject::new(RATE_LIMITED, format!("Too many requests; try again in {millis} ms"));
    let error = error.data(json!({ "retryAfterMs": millis }));
    ToolError::refused(error, Refusal::RateLimited { retry_after })
}

fn unauthenticated(message: &str) -> ToolError {
    ToolError::refused(ErrorObject::new(UNAUTHENTICATED, message), Refusal::Unauthenticated)
}

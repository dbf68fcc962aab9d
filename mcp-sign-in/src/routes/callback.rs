//! Where the provider sends the browser back. This is the first step that stores anything.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    extract::{RawQuery, State},
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use mcp_server::store::StoreError;
use quick_cache::sync::Cache;

use super::{cookies::Cookies, parameters::Parameters, request::Approval};
use crate::{
    Applicant,
    grant::{Grant, GrantId, Grants, Kind, Token},
    keys::{Purpose, from_text},
    pages::{self, Notice},
    provider::{Callback, Provider},
    sign_in::Inner,
    time::Time,
};

const CODE_LIFE: Duration = Duration::from_secs(5 * 60);
const MAX_USED_APPROVALS: usize = 16 * 1024;

/// The approvals that came back to this replica lately. A browser drops its cookie at the callback,
/// but whoever kept a copy could send one code after another to the provider.
pub(crate) struct UsedApprovals(Cache<String, ()>);

impl Default for UsedApprovals {
    fn default() -> Self {
        Self(Cache::new(MAX_USED_APPROVALS))
    }
}

impl UsedApprovals {
    /// Whether this is the first use of the approval with this `state`.
    fn spend(&self, state: &str) -> bool {
        let mut is_first = false;
        let Ok(()) = self.0.get_or_insert_with(state, || {
            is_first = true;
            Ok::<_, Infallible>(())
        });
        is_first
    }
}

pub(super) async fn finish(
    State(inner): State<Arc<Inner>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let cookies = Cookies::of(&headers, &inner.site);
    let given = Parameters::parse(query.unwrap_or_default().as_bytes()).ok();
    let approval = given.as_ref().and_then(|given| find_approval(&inner, &cookies, given));
    let Some((given, approval)) = given.zip(approval) else {
        return Notice::Stale.show(&inner, None);
    };
    let back = |outcome: (&str, &str)| approval.request.response(&inner.site, outcome);
    let response = match (given.get("error"), given.get("code")) {
        (None, Some(_)) => match make_grant(&inner.grants, &approval, &given.to_callback()).await {
            Ok(code) => pages::redirect(back(("code", &code.write(&inner.keys))).as_str()),
            Err(notice) => notice.show(&inner, Some(&back(("error", notice.error_code())))),
        },
        (Some("access_denied"), _) => pages::redirect(back(("error", "access_denied")).as_str()),
        (error, _) => {
            // Anyone can write this parameter, so it is cut, and is not shown.
            let error: String = error.unwrap_or_default().chars().take(64).collect();
            tracing::warn!(?error, "the provider sent a user back with no code");
            Notice::ProviderRefused.show(&inner, Some(&back(("error", "server_error"))))
        }
    };
    ([cookies.remove_approval(approval.attempt.state())], response).into_response()
}

/// `None` unless this very browser approved the request that has this `state`, and it is not used.
fn find_approval(inner: &Inner, cookies: &Cookies, given: &Parameters) -> Option<Approval> {
    let state = given.get("state")?;
    let seal = from_text(cookies.approval(state)?)?;
    let approval: Approval = inner.keys.open(Purpose::Approval(state), &seal)?;
    let has_same_terms = approval.terms == inner.grants.records.terms.digest();
    let is_valid = has_same_terms && !approval.request.has_expired();
    (is_valid && inner.used_approvals.spend(state)).then_some(approval)
}

/// Gives the new grant's code.
async fn make_grant(
    grants: &Grants,
    approval: &Approval,
    callback: &Callback,
) -> Result<Token, Notice> {
    let Approval { request, attempt, .. } = approval;
    let exchanged = grants.provider.exchange(attempt, callback).await;
    let (tokens, account) =
        exchanged.map_err(|error| Notice::of_provider(&grants.provider, &error))?;
    let (issuer, subject, email) = (account.issuer(), account.id(), account.email());
    let applicant = Applicant::new(&account, &tokens, &request.client);
    let decision = grants.admission.decide(&applicant, &request.scopes).await;
    let decision = decision.map_err(|error| {
        tracing::warn!(%error, "a rule of admission failed");
        Notice::Unavailable("your account cannot be checked".into())
    })?;
    let Some(scopes) = decision else {
        let verified_domains = account.domains().collect::<Vec<_>>().join(" ");
        tracing::info!(issuer, subject, email, verified_domains, "an account is not admitted");
        return Err(Notice::NotAdmitted(Box::new(account)));
    };

    let id = GrantId::new(&account, attempt.code_verifier());
    let grant = Grant {
        account: account.clone(),
        terms: grants.records.terms.clone(),
        tokens: tokens.kept,
        client: request.client.clone(),
        scopes,
        code_challenge: request.code_challenge.clone(),
        redirect_uri: request.redirect_uri.clone(),
        end: Time::now().plus(grants.lifetimes.grant),
        state: Default::default(),
    };
    let now = grants.records.now().await.map_err(store_failed)?;
    if !grants.records.write(id, None, &grant).await.map_err(store_failed)? {
        return Err(Notice::Stale);
    }
    tracing::info!(grant = %id, issuer, subject, email, client = grant.client, "a user has signed in");
    Ok(Token { kind: Kind::Code, grant: id, generation: 0, expiry: now.plus(CODE_LIFE) })
}

fn store_failed(error: StoreError) -> Notice {
    tracing::error!(%error, "a grant cannot be stored");
    let cause = if error.is_full() { "has no room for it" } else { "cannot be reached" };
    Notice::Unavailable(format!("the store of sign-ins {cause}"))
}

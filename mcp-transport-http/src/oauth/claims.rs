//! Decides whether a token's claims are valid for this server now, and who the caller is.

use std::time::{Duration, SystemTime};

use mcp_server::{Principal, protocol::JsonObject};
use reqwest::Url;
use serde_json::Value;

use super::rejection::Rejection;

/// How far the provider's clock may be ahead, when `nbf` is checked. `exp` gets no such allowance,
/// since a client can simply refresh its token.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// OpenID's own scopes, which belong to no API and so take no prefix.
const OPENID_SCOPES: [&str; 6] =
    ["openid", "profile", "email", "address", "phone", "offline_access"];

#[derive(Debug)]
pub(super) struct ClaimRules {
    pub(super) issuer: String,
    /// The public URL, and then any others.
    pub(super) audiences: Vec<String>,
    /// The `client_id`s that stand in for a missing `aud`.
    pub(super) clients: Vec<String>,
    pub(super) admits_clients: bool,
    pub(super) scope_prefix: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Jwt,
    /// The provider itself has just said that the token is active, and may omit `iss` and `exp`.
    Introspection,
}

impl ClaimRules {
    pub(super) fn principal(
        &self,
        mut claims: JsonObject,
        source: Source,
    ) -> Result<Principal, Rejection> {
        claims.retain(|_, claim| !claim.is_null());
        let text = |name: &str| claims.get(name)?.as_str().filter(|text| !text.is_empty());
        let time = |name: &str| claims.get(name).map(instant).transpose();
        let (expiry, now) = (time("exp")?, SystemTime::now());
        let id = |name: &str| identifier(claims.get(name)?);
        let client = ["client_id", "azp", "appid", "cid"].into_iter().find_map(id);
        let is_for = |ours: &[String]| {
            let mut named = strings(claims.get("aud")?);
            Some(named.any(|named| ours.iter().any(|ours| is_same_audience(named, ours))))
        };
        let is_ours = is_for(&self.audiences);
        let kind = |name| text(name).map(str::to_ascii_lowercase);
        let is_access =
            |name| kind(name).is_none_or(|it| it == "bearer" || it.starts_with("access"));
        let is_other_kind = !is_access("token_use")
            || !is_access("token_type")
            || kind("typ").is_some_and(|it| ["id", "refresh", "offline"].contains(&&*it))
            || is_id_token(&claims, client.is_some() || is_for(&self.audiences[..1]) == Some(true));
        let invalid_if = [
            (claims.get("iss").is_some_and(|it| *it != *self.issuer), "it has another issuer"),
            (is_ours == Some(false), "it has another audience"),
            (expiry.is_some_and(|expiry| expiry <= now), "it has no time left"),
            (time("nbf")?.is_some_and(|start| start > now + CLOCK_SKEW), "it is not yet valid"),
            (claims.contains_key("cnf"), "it is bound to a key, and so is no bearer token"),
            (is_other_kind, "it is no access token"),
        ];
        let is_for_our_client = id("client_id").is_some_and(|id| self.clients.contains(&id));
        let incomplete_if = [
            (source == Source::Jwt && !claims.contains_key("iss"), "it names no issuer"),
            (source == Source::Jwt && expiry.is_none(), "it has no expiry"),
            (is_ours.is_none() && !is_for_our_client, "it names no audience"),
        ];
        let first = |checks: &[(bool, &'static str)]| checks.iter().find(|it| it.0).map(|it| it.1);
        if let Some(rejection) = first(&invalid_if)
            .map(Rejection::Invalid)
            .or(first(&incomplete_if).map(Rejection::Incomplete))
        {
            return Err(rejection);
        }

        // A missing `sub` does not prove that a client acts for itself: Keycloak's lightweight
        // tokens for users lack it too. Those have `sid`, the id of the user's session.
        let has_user =
            claims.contains_key("username") || source == Source::Jwt && claims.contains_key("sid");
        let subject = match (claims.get("sub"), &client) {
            (Some(subject), _) => {
                identifier(subject).ok_or(Rejection::Invalid("its subject is no id"))?
            }
            (None, Some(client)) if self.admits_clients && !has_user => {
                format!("client:{client}")
            }
            (None, _) => return Err(Rejection::Incomplete("it names no subject")),
        };
        let scopes = scopes_in_token(&claims)
            .map(|scope| scope.strip_prefix(&self.scope_prefix).unwrap_or(scope));
        let mut principal = Principal::new(subject).with_issuer(&self.issuer).with_scopes(scopes);
        if let Some(client) = client {
            principal = principal.with_client(client);
        }
        if let Some(expiry) = expiry {
            principal = principal.with_expiry(expiry);
        }
        Ok(principal.with_claims(claims))
    }

    /// The scopes that a caller holds, spelled as its client must request them from the provider.
    ///
    /// Cognito keeps the scope prefix in its tokens, so their scopes are returned as they are.
    /// Entra removes the prefix and uses the claim `scp`, so there the prefix is added back. With
    /// other providers, a scope without the prefix may belong to another API, and is left out.
    pub(super) fn scopes_to_ask_again(&self, principal: &Principal) -> Vec<String> {
        let (claims, prefix) = (principal.claims().unwrap_or_default(), &self.scope_prefix);
        let keeps_prefix = scopes_in_token(&claims).any(|scope| scope.starts_with(prefix));
        let asked = |scope| match keeps_prefix || OPENID_SCOPES.contains(&scope) {
            true => Some(scope.to_owned()),
            false => claims.contains_key("scp").then(|| format!("{prefix}{scope}")),
        };
        scopes_in_token(&claims).filter_map(asked).collect()
    }
}

fn scopes_in_token(claims: &JsonObject) -> impl Iterator<Item = &str> {
    let lists = ["scope", "scp"].into_iter().filter_map(|name| claims.get(name));
    lists.flat_map(strings).flat_map(str::split_ascii_whitespace)
}

/// Whether the claims are those of an ID token or a logout token. The audience does not tell: such
/// a token's audience is a client id, and a server may use that same id as its own audience.
///
/// Neither kind has scopes, and most have a claim such as `nonce` that access tokens lack. Entra's
/// ID tokens, known by `tid`, may have no such claim. But unlike Entra's access tokens, they name
/// neither a client nor this server's URL.
fn is_id_token(claims: &JsonObject, names_client_or_url: bool) -> bool {
    let has = |name| claims.contains_key(name);
    let has_id_token_claim = ["nonce", "at_hash", "c_hash", "events"].into_iter().any(has);
    !has("scope") && !has("scp") && (has_id_token_claim || has("tid") && !names_client_or_url)
}

/// Reads an id: a non-empty string, or an integer that fits 64 bits. A larger number may have lost
/// digits in parsing, so two different ids could look equal.
pub(super) fn identifier(claim: &Value) -> Option<String> {
    match claim {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) if number.is_u64() || number.is_i64() => Some(number.to_string()),
        _ => None,
    }
}

/// A number of seconds, which may have a fraction or be in a string.
pub(super) fn seconds(claim: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(claim.as_f64().or_else(|| claim.as_str()?.parse().ok())?).ok()
}

fn instant(claim: &Value) -> Result<SystemTime, Rejection> {
    let instant = seconds(claim).and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
    instant.ok_or(Rejection::Invalid("it has a bad time"))
}

/// A claim that is a string or a list of them.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice)
        .iter()
        .flat_map(Value::as_str)
}

/// Ignores a final slash, and the case of the scheme and host, since clients differ in those.
fn is_same_audience(named: &str, ours: &str) -> bool {
    let canonical = |text: &str| {
        let text = Url::parse(text).map_or_else(|_| text.to_owned(), String::from);
        text.strip_suffix('/').unwrap_or(&text).to_owned()
    };
    canonical(named) == canonical(ours)
}

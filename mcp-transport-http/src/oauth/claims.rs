//! Decides whether a token's claims are for this server and this moment, and who they name.

use std::time::{Duration, SystemTime};

use mcp_server::{Principal, protocol::JsonObject};
use reqwest::Url;
use serde_json::Value;

/// How far the provider's clock may be ahead. An expiry gets no such allowance, since a client can
/// simply refresh.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// OpenID's own scopes, which are no API's and so take no prefix.
const OPENID_SCOPES: [&str; 6] =
    ["openid", "profile", "email", "address", "phone", "offline_access"];

#[derive(Debug)]
pub(super) struct Rules {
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

/// Why a token is not admitted, in words for the log.
#[derive(Clone, Copy)]
pub(super) enum Flaw {
    Wrong(&'static str),
    /// Nothing in it is wrong, but it lacks a claim. Introspection may supply that.
    Incomplete(&'static str),
}

impl Rules {
    pub(super) fn principal(
        &self,
        mut claims: JsonObject,
        source: Source,
    ) -> Result<Principal, Flaw> {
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
        let wrong = [
            (claims.get("iss").is_some_and(|it| *it != *self.issuer), "it has another issuer"),
            (is_ours == Some(false), "it has another audience"),
            (expiry.is_some_and(|expiry| expiry <= now), "it has no time left"),
            (time("nbf")?.is_some_and(|start| start > now + CLOCK_SKEW), "it is not yet valid"),
            (claims.contains_key("cnf"), "it is bound to a key, and so is no bearer token"),
            (is_other_kind, "it is no access token"),
        ];
        let is_for_our_client = id("client_id").is_some_and(|id| self.clients.contains(&id));
        let lacking = [
            (source == Source::Jwt && !claims.contains_key("iss"), "it names no issuer"),
            (source == Source::Jwt && expiry.is_none(), "it has no expiry"),
            (is_ours.is_none() && !is_for_our_client, "it names no audience"),
        ];
        let first = |flaws: &[(bool, &'static str)]| flaws.iter().find(|it| it.0).map(|it| it.1);
        if let Some(flaw) = first(&wrong).map(Flaw::Wrong).or(first(&lacking).map(Flaw::Incomplete))
        {
            return Err(flaw);
        }

        // A lightweight token of a user has no `sub` either, but has the id of the user's session.
        let has_user =
            claims.contains_key("username") || source == Source::Jwt && claims.contains_key("sid");
        let subject = match (claims.get("sub"), &client) {
            (Some(subject), _) => identifier(subject).ok_or(Flaw::Wrong("its subject is no id"))?,
            (None, Some(client)) if self.admits_clients && !has_user => {
                format!("client:{client}")
            }
            (None, _) => return Err(Flaw::Incomplete("it names no subject")),
        };
        let scopes = written_scopes(&claims)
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

    /// Cognito keeps the prefix in a token, so its scopes are right as they stand. Entra takes it
    /// off, and writes `scp`. Any other scope without it may be another API's, and is left out.
    pub(super) fn scopes_to_ask_again(&self, principal: &Principal) -> Vec<String> {
        let (claims, prefix) = (principal.claims().unwrap_or_default(), &self.scope_prefix);
        let keeps_prefix = written_scopes(&claims).any(|scope| scope.starts_with(prefix));
        let asked = |scope| match keeps_prefix || OPENID_SCOPES.contains(&scope) {
            true => Some(scope.to_owned()),
            false => claims.contains_key("scp").then(|| format!("{prefix}{scope}")),
        };
        written_scopes(&claims).filter_map(asked).collect()
    }
}

fn written_scopes(claims: &JsonObject) -> impl Iterator<Item = &str> {
    let lists = ["scope", "scp"].into_iter().filter_map(|name| claims.get(name));
    lists.flat_map(strings).flat_map(str::split_ascii_whitespace)
}

/// An ID token or a logout token is made out to a client's id, and a server may have that same id
/// as its audience. Neither token has scopes. Entra's, which have `tid`, may have no other mark,
/// but unlike its access tokens they name no client and no URL.
fn is_id_token(claims: &JsonObject, names_client_or_url: bool) -> bool {
    let has = |name| claims.contains_key(name);
    let has_mark = ["nonce", "at_hash", "c_hash", "events"].into_iter().any(has);
    !has("scope") && !has("scp") && (has_mark || has("tid") && !names_client_or_url)
}

/// An id that is text, or an integer that has lost no digit.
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

fn instant(claim: &Value) -> Result<SystemTime, Flaw> {
    let instant = seconds(claim).and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
    instant.ok_or(Flaw::Wrong("it has a bad time"))
}

/// A claim that is a string or a list of them.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice)
        .iter()
        .flat_map(Value::as_str)
}

/// Clients differ on a final slash, and on the case of the scheme and host.
fn is_same_audience(named: &str, ours: &str) -> bool {
    let canonical = |text: &str| {
        let text = Url::parse(text).map_or_else(|_| text.to_owned(), String::from);
        text.strip_suffix('/').unwrap_or(&text).to_owned()
    };
    canonical(named) == canonical(ours)
}

//! Bearer tokens (RFC 6750): reading one from a request, and challenging for a better one.

use std::{error::Error, fmt, panic::AssertUnwindSafe, sync::Arc};

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::Response,
};
use futures_util::{FutureExt, future::BoxFuture};
use mcp_server::Principal;

use crate::response::refuse;

/// Above any real token, and a bound on the work that a stranger can cause.
const MAX_TOKEN_BYTES: usize = 16 * 1024;
/// nginx gives all of a response's headers 4 KiB by default.
const MAX_CHALLENGED_SCOPE_BYTES: usize = 2048;

pub(crate) type Cause = Box<dyn Error + Send + Sync>;
pub(crate) type Verdict = Result<Option<Arc<Principal>>, Cause>;

/// Finds who a bearer token, such as an API key, belongs to.
///
/// ```
/// use mcp_server::Principal;
/// use mcp_transport_http::Verifier;
///
/// struct ApiKeys;
///
/// impl Verifier for ApiKeys {
///     async fn verify(
///         &self,
///         token: &str,
///     ) -> Result<Option<Principal>, Box<dyn std::error::Error + Send + Sync>> {
///         # async fn owner_by_digest_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
///         let owner = owner_by_digest_of(token).await?;
///         Ok(owner.map(|owner| Principal::new(owner).with_scopes(["orders:read"])))
///     }
/// }
/// ```
pub trait Verifier: Send + Sync + 'static {
    /// The token's owner, or `None` for a 401. An error means that it cannot be told just now: the
    /// client gets 503 and keeps its token. The error is logged, so keep the token out of it.
    /// A panic counts as such an error.
    ///
    /// It is called for every request.
    fn verify(
        &self,
        token: &str,
    ) -> impl Future<Output = Result<Option<Principal>, Box<dyn Error + Send + Sync>>> + Send;
}

/// A verifier in a form that can stand behind a pointer, and share a cached principal.
pub(crate) trait Check: Send + Sync {
    fn check<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Verdict>;

    /// The scopes that a caller holds, as its client must spell them to be granted them again.
    fn scopes_to_ask_again(&self, principal: &Principal) -> Vec<String> {
        principal.scopes().map(Into::into).collect()
    }
}

impl<V: Verifier> Check for V {
    fn check<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Verdict> {
        let verifying = AssertUnwindSafe(async { Ok(self.verify(token).await?.map(Arc::new)) });
        Box::pin(verifying.catch_unwind().map(|outcome| {
            outcome.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                tracing::error!(panic = text, "the verifier panicked");
                Err("the verifier panicked".into())
            })
        }))
    }
}

/// The `Authorization` header of an admitted request. Handlers cannot name this type, and so cannot
/// pass the token on.
pub(crate) struct Credentials(HeaderValue);

impl Credentials {
    pub(crate) fn token(&self) -> Option<&str> {
        let (scheme, token) = str::from_utf8(self.0.as_bytes()).ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_ascii())
    }
}

/// Lets in only requests with a valid token.
pub(crate) struct Gate {
    pub(crate) check: Box<dyn Check>,
    pub(crate) advice: Advice,
}

impl Gate {
    /// Takes the token out of the headers. A refusal never says what was wrong with it.
    pub(crate) async fn admit(
        &self,
        headers: &mut HeaderMap,
    ) -> Result<(Arc<Principal>, Credentials), Box<Response>> {
        let turn_away = |status, challenge: Challenge, reason| {
            let mut response = refuse(status, reason);
            response.extensions_mut().insert(challenge);
            Box::new(response)
        };
        if headers.get_all(header::AUTHORIZATION).iter().count() > 1 {
            let reason = "Send one `Authorization` header";
            return Err(turn_away(StatusCode::BAD_REQUEST, Challenge::Malformed, reason));
        }
        let credentials = headers.remove(header::AUTHORIZATION).map(Credentials);
        let verdict = match credentials.as_ref().and_then(Credentials::token) {
            None => {
                let reason = "Send a token in the header `Authorization: Bearer`";
                return Err(turn_away(StatusCode::UNAUTHORIZED, Challenge::Missing, reason));
            }
            Some(token) if token.is_empty() || token.len() > MAX_TOKEN_BYTES => Ok(None),
            Some(token) => self.check.check(token).await,
        };
        match verdict.map(|principal| principal.zip(credentials)) {
            Ok(Some(admitted)) => Ok(admitted),
            Ok(None) => Err(turn_away(
                StatusCode::UNAUTHORIZED,
                Challenge::Invalid,
                "The token is not valid",
            )),
            Err(error) => {
                tracing::warn!(%error, "a token could not be checked");
                let reason = "The token cannot be checked just now; try again shortly";
                Err(refuse(StatusCode::SERVICE_UNAVAILABLE, reason).into())
            }
        }
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("advice", &self.advice).finish_non_exhaustive()
    }
}

/// What a challenge says about getting a token. All of it was checked to be safe in quotes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Advice {
    pub(crate) metadata_url: String,
    /// The scopes that a client should start with.
    pub(crate) first_scopes: Vec<String>,
    /// What the provider wants before each scope.
    pub(crate) scope_prefix: String,
}

impl Advice {
    pub(crate) fn qualified(&self, scopes: &[String]) -> Vec<String> {
        scopes.iter().map(|scope| format!("{}{scope}", self.scope_prefix)).collect()
    }
}

/// RFC 6749, section 3.3. Such text is also safe in quotes.
pub(crate) fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"\"\\".contains(c))
}

/// Why a response asks for a token. It travels in the response's extensions.
#[derive(Clone)]
pub(crate) enum Challenge {
    Missing,
    Malformed,
    Invalid,
    StepUp {
        needed: Vec<String>,
        /// Further scopes to name, with their prefix. They come from a token, and are not checked.
        held: Vec<String>,
    },
}

impl Challenge {
    /// The value of `WWW-Authenticate`.
    pub(crate) fn header(&self, advice: &Advice) -> HeaderValue {
        let (error, scopes) = match self {
            Self::Missing => ("", &advice.first_scopes),
            Self::Malformed => ("invalid_request", &advice.first_scopes),
            Self::Invalid => ("invalid_token", &advice.first_scopes),
            Self::StepUp { needed, .. } => ("insufficient_scope", needed),
        };
        let mut scopes = advice.qualified(scopes);
        if let Self::StepUp { held, .. } = self {
            let mut all = scopes.clone();
            all.extend(held.iter().filter(|it| is_scope(it) && !scopes.contains(it)).cloned());
            if all.iter().map(|scope| scope.len() + 1).sum::<usize>() <= MAX_CHALLENGED_SCOPE_BYTES
            {
                scopes = all;
            }
        }
        let (scope, url) = (&*scopes.join(" "), &*advice.metadata_url);
        // RFC 6750 wants at least one parameter, which the realm always is.
        let mut text = String::from(r#"Bearer realm="mcp""#);
        for (name, value) in [("error", error), ("scope", scope), ("resource_metadata", url)] {
            text.extend((!value.is_empty()).then(|| format!(r#", {name}="{value}""#)));
        }
        text.try_into().expect("scopes and URLs are printable")
    }
}

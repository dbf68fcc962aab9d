//! The `WWW-Authenticate` header, which tells a client why it needs a token and how to get one
//! (RFC 6750, section 3).

use axum::http::HeaderValue;

/// The limit on a scope list that includes the caller's held scopes. By default, nginx allows only
/// 4 KiB for all of a response's headers.
const MAX_CHALLENGED_SCOPE_BYTES: usize = 2048;

/// What a challenge tells a client about getting a token. Each field was checked at start-up to be
/// safe inside a quoted header value.
#[derive(Clone, Debug, Default)]
pub(crate) struct SignInHints {
    pub(crate) metadata_url: String,
    /// The scopes that a client should start with.
    pub(crate) initial_scopes: Vec<String>,
    /// The prefix that the provider expects on each scope that a client requests.
    pub(crate) scope_prefix: String,
}

impl SignInHints {
    pub(crate) fn with_prefix(&self, scopes: &[String]) -> Vec<String> {
        scopes.iter().map(|scope| format!("{}{scope}", self.scope_prefix)).collect()
    }
}

/// Whether `text` is one scope by RFC 6749, section 3.3. Such text is safe inside a quoted header
/// value.
pub(crate) fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"\"\\".contains(c))
}

/// Why a response asks for a token. It is put in the response's extensions, and the endpoint turns
/// it into the header.
#[derive(Clone)]
pub(crate) enum Challenge {
    Missing,
    Malformed,
    Invalid,
    /// The token is valid, but lacks a scope.
    StepUp {
        needed: Vec<String>,
        /// Scopes that the caller has and should request again, already prefixed. They come from a
        /// token, so [`Challenge::header`] must check that they are safe to quote.
        held: Vec<String>,
    },
}

impl Challenge {
    /// The value of `WWW-Authenticate`.
    pub(crate) fn header(&self, hints: &SignInHints) -> HeaderValue {
        let (error, scopes) = match self {
            Self::Missing => ("", &hints.initial_scopes),
            Self::Malformed => ("invalid_request", &hints.initial_scopes),
            Self::Invalid => ("invalid_token", &hints.initial_scopes),
            Self::StepUp { needed, .. } => ("insufficient_scope", needed),
        };
        let mut scopes = hints.with_prefix(scopes);
        if let Self::StepUp { held, .. } = self {
            let mut all = scopes.clone();
            all.extend(held.iter().filter(|it| is_scope(it) && !scopes.contains(it)).cloned());
            if all.iter().map(|scope| scope.len() + 1).sum::<usize>() <= MAX_CHALLENGED_SCOPE_BYTES
            {
                scopes = all;
            }
        }
        let (scope, url) = (&*scopes.join(" "), &*hints.metadata_url);
        // RFC 6750 requires at least one parameter, so the realm is always sent.
        let mut text = String::from(r#"Bearer realm="mcp""#);
        for (name, value) in [("error", error), ("scope", scope), ("resource_metadata", url)] {
            text.extend((!value.is_empty()).then(|| format!(r#", {name}="{value}""#)));
        }
        text.try_into().expect("scopes and URLs are printable")
    }
}

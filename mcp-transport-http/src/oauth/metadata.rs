//! The document that tells a client where to sign in (RFC 9728).

use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use reqwest::Url;
use serde_json::json;

use super::provider::secure_url;
use crate::{
    challenge::{SignInHints, is_scope},
    settings::check_path,
};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

pub(crate) struct Metadata {
    resource: Url,
    path: String,
    pub(crate) hints: SignInHints,
    json: String,
}

impl Metadata {
    pub(super) fn new(
        issuer: &str,
        public: String,
        mut hints: SignInHints,
    ) -> Result<Self, String> {
        let resource = secure_url(&public)?;
        let scopes = hints.with_prefix(&hints.initial_scopes);
        let prefix = Some(&hints.scope_prefix).filter(|prefix| !prefix.is_empty());
        let mut parts = hints.initial_scopes.iter().chain(prefix);
        if let Some(bad) = parts.find(|part| !is_scope(part)) {
            return Err(format!("`{bad}` is not a scope; write each on its own, with no quote"));
        }
        if resource.query().is_some() || resource.fragment().is_some() {
            return Err(format!("`{public}` has a query or fragment, so it cannot be an audience"));
        }
        check_path(resource.path())?;
        let mut json = json!({
            "resource": public,
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        });
        if !scopes.is_empty() {
            json["scopes_supported"] = json!(scopes);
        }
        let path = format!("{WELL_KNOWN}{}", resource.path().trim_end_matches('/'));
        hints.metadata_url = resource.origin().ascii_serialization() + &path;
        Ok(Self { resource, path, hints, json: json.to_string() })
    }

    pub(crate) fn host(&self) -> &str {
        self.resource.host_str().unwrap_or_default()
    }

    /// Serves the document at the well-known path, both with and without the resource's path after
    /// it. The document is public, so CORS lets any page read it.
    pub(crate) fn routes(&self) -> Router {
        let cors = [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, "*"),
        ];
        let about =
            [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "max-age=300")];
        let document = get((cors.clone(), about, self.json.clone()));
        let document = document.options((StatusCode::NO_CONTENT, cors));
        let mut paths = vec![WELL_KNOWN.to_owned(), self.path.clone(), format!("{}/", self.path)];
        paths.dedup();
        paths.iter().fold(Router::new(), |router, path| router.route(path, document.clone()))
    }
}

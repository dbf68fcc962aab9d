//! A stand-in for an identity provider, which can be made to misbehave.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri, header},
};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use mcp_transport_http::oauth::{OAuth, OAuthBuilder};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

pub(crate) const PUBLIC_URL: &str = "https://mcp.example.com/mcp";

pub(crate) struct Key {
    pub(crate) id: Option<String>,
    secret: EncodingKey,
}

impl Key {
    pub(crate) fn new(id: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let secret = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        Self { id: Some(id.into()), secret }
    }

    pub(crate) fn public(&self) -> Value {
        let mut jwk = Jwk::from_encoding_key(&self.secret, Algorithm::ES256).unwrap();
        jwk.common.key_id = self.id.clone();
        json!(jwk)
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        self.sign_as(Some("JWT"), claims)
    }

    pub(crate) fn sign_as(&self, kind: Option<&str>, claims: &Value) -> String {
        let (kid, typ) = (self.id.clone(), kind.map(Into::into));
        let header = Header { kid, typ, ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &self.secret).unwrap()
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) is_down: bool,
    pub(crate) metadata: Value,
    pub(crate) keys: Vec<Value>,
    /// What is served in place of a list of `keys`.
    pub(crate) key_set: Option<Value>,
    pub(crate) opaque: HashMap<String, Value>,
    /// What the token endpoint gives in place of a new token.
    pub(crate) grant: Option<(StatusCode, Value)>,
    /// The path and form of each request.
    pub(crate) seen: Vec<(String, HashMap<String, String>)>,
}

pub(crate) struct Provider {
    pub(crate) issuer: String,
    pub(crate) key: Key,
    state: Arc<Mutex<State>>,
    _serving: JoinSet<()>,
}

impl Provider {
    pub(crate) async fn start() -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (issuer, key) =
            (format!("http://{}/realm", socket.local_addr().unwrap()), Key::new("a"));
        let metadata = json!({
            "issuer": issuer,
            "jwks_uri": format!("{issuer}/keys"),
            "token_endpoint": format!("{issuer}/token"),
            "introspection_endpoint": format!("{issuer}/introspect"),
        });
        let state =
            Arc::new(Mutex::new(State { metadata, keys: vec![key.public()], ..State::default() }));
        let shared = state.clone();
        let app =
            Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: String| async move {
                let (status, json) = shared.lock().unwrap().answer(uri.path(), &headers, &body);
                (status, json.to_string())
            });
        let _serving = JoinSet::from_iter([async { axum::serve(socket, app).await.unwrap() }]);
        Self { issuer, key, state, _serving }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn requests(&self, path: &str) -> usize {
        self.state().seen.iter().filter(|(seen, _)| seen.ends_with(path)).count()
    }

    pub(crate) fn oauth(&self) -> OAuthBuilder {
        OAuth::builder(&self.issuer, PUBLIC_URL).credentials("server", "hush")
    }

    /// Good claims with these changes, where `null` removes one.
    pub(crate) fn claims(&self, changes: Value) -> Value {
        let expiry = get_current_timestamp() + 3600;
        let good = json!({ "iss": self.issuer, "aud": PUBLIC_URL, "sub": "ada", "exp": expiry });
        let mut claims = good.as_object().unwrap().clone();
        claims.extend(changes.as_object().unwrap().clone());
        claims.retain(|_, claim| !claim.is_null());
        claims.into()
    }

    pub(crate) fn jwt(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }

    pub(crate) fn opaque(&self, changes: Value) -> String {
        let token = format!("opaque-{}", self.state().opaque.len());
        self.vouch_for(&token, changes);
        token
    }

    /// Makes introspection give good claims with these changes.
    pub(crate) fn vouch_for(&self, token: &str, changes: Value) {
        let mut claims = self.claims(changes);
        (claims["active"], claims["jti"]) = (true.into(), json!(token));
        self.state().opaque.insert(token.into(), claims);
    }
}

impl State {
    fn answer(&mut self, path: &str, headers: &HeaderMap, body: &str) -> (StatusCode, Value) {
        let form: HashMap<_, _> =
            url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
        self.seen.push((path.into(), form.clone()));
        let endpoint = if path == "/realm/token" { "token" } else { "introspection" };
        let method = &self.metadata[format!("{endpoint}_endpoint_auth_methods_supported")][0];
        let is_known = if method == "client_secret_post" {
            form.get("client_secret").is_some_and(|it| it == "hush")
        } else {
            // `server:hush`
            headers.get(header::AUTHORIZATION).is_some_and(|it| it == "Basic c2VydmVyOmh1c2g=")
        };
        let found = match path {
            _ if self.is_down => return (StatusCode::BAD_GATEWAY, Value::Null),
            "/realm/.well-known/openid-configuration" => self.metadata.clone(),
            "/realm/keys" => self.key_set.clone().unwrap_or(json!({ "keys": self.keys })),
            _ if !is_known => {
                return (StatusCode::UNAUTHORIZED, json!({ "error": "invalid_client" }));
            }
            "/realm/introspect" => {
                self.opaque.get(&form["token"]).cloned().unwrap_or(json!({ "active": false }))
            }
            _ if self.grant.is_some() => return self.grant.clone().unwrap(),
            _ => {
                let token = format!("granted-{}", self.seen.len());
                json!({ "access_token": token, "token_type": "Bearer", "expires_in": 600 })
            }
        };
        (StatusCode::OK, found)
    }
}

//! The dialects of OpenID, from a stand-in on loopback. These are not wire tests, since the public
//! API knows Google and Entra by their real hosts.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, Uri},
};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use super::{
    Account, Attempt, Callback, OpenId, Provider, ProviderError, Tokens, id_token::Dialect,
};
use crate::time::Time;

struct StandIn {
    origin: String,
    answers: Arc<Mutex<HashMap<&'static str, Value>>>,
    last_body: Arc<Mutex<String>>,
    key: EncodingKey,
}

fn new_key() -> EncodingKey {
    EncodingKey::from_ec_der(
        &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
    )
}

fn merged(mut object: Value, changes: &Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

impl StandIn {
    /// `issuer_path` is what its metadata has after the origin.
    async fn start(issuer_path: &str, scopes: &[&str]) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (answers, last_body) = Default::default();
        let this = Self { origin: origin.clone(), answers, last_body, key: new_key() };
        let (answers, last_body) = (this.answers.clone(), this.last_body.clone());
        let app = Router::new().fallback(async move |uri: Uri, body: String| {
            *last_body.lock() = body;
            let answer = answers.lock()[uri.path().rsplit('/').next().unwrap()].to_string();
            let status = answer.parse().unwrap_or(StatusCode::OK);
            (status, [("content-type", "application/json")], answer)
        });
        tokio::spawn(axum::serve(listener, app).into_future());
        let configuration = json!({
            "issuer": format!("{origin}{issuer_path}"),
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "userinfo_endpoint": format!("{origin}/userinfo"),
            "jwks_uri": format!("{origin}/keys"),
            "scopes_supported": scopes,
        });
        this.set("openid-configuration", configuration);
        this.publish_key(json!({}));
        this
    }

    fn set(&self, name: &'static str, answer: Value) {
        self.answers.lock().insert(name, answer);
    }

    fn publish_key(&self, more: Value) {
        let key = json!(Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap());
        self.set("keys", json!({"keys": [merged(key, &more)]}));
    }

    async fn discover(&self, dialect: Dialect) -> std::io::Result<OpenId> {
        OpenId::discover_as(dialect, &self.origin, ("us".into(), "secret".into())).await
    }

    async fn sign_in(&self, provider: &OpenId, changes: Value) -> Result<Account, ProviderError> {
        let attempt = Attempt::new("http://localhost/oauth/callback");
        let claims = json!({
            "iss": self.origin, "aud": "us", "sub": "s1", "exp": Time::now().0 / 1000 + 300,
            "nonce": attempt.nonce(), "email": "ada@example.com", "email_verified": true,
        });
        let claims = merged(claims, &changes);
        let id_token =
            jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &self.key).unwrap();
        self.set(
            "token",
            json!({"access_token": "a", "token_type": "Bearer", "id_token": id_token}),
        );
        Ok(provider
            .exchange(&attempt, &Callback::new([("code", "c"), ("iss", &*self.origin)]))
            .await?
            .1)
    }
}

const ALL_SCOPES: [&str; 4] = ["openid", "profile", "email", "offline_access"];

async fn parameters(provider: &OpenId) -> HashMap<String, String> {
    let attempt = Attempt::new("http://localhost/oauth/callback");
    let url = provider.authorization_url(&attempt).await.unwrap();
    Url::parse(&url).unwrap().query_pairs().into_owned().collect()
}

#[tokio::test]
async fn an_id_token_must_be_the_providers_for_this_client_and_attempt() {
    let mut stand_in = StandIn::start("", &ALL_SCOPES).await;
    let provider = stand_in.discover(Dialect::Standard).await.unwrap();
    let account =
        stand_in.sign_in(&provider, json!({"aud": ["us", "api"], "azp": "us"})).await.unwrap();
    assert_eq!((account.issuer(), account.id()), (&*stand_in.origin, "s1"));
    for (changes, cause) in [
        (json!({"iss": "https://other.example"}), "is from"),
        (json!({"iss": "accounts.google.com"}), "is from"),
        (json!({"aud": "them"}), "another client"),
        (json!({"aud": ["us", "them"]}), "another client"),
        (json!({"azp": "them"}), "another client"),
        (json!({"aud": "them", "azp": "us"}), "another client"),
        (json!({"exp": 1}), "expired"),
        (json!({"nonce": "other"}), "nonce"),
        (json!({"nonce": null}), "nonce"),
        (json!({"sub": ""}), "no account"),
    ] {
        let error = stand_in.sign_in(&provider, changes).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let mixed_up = Callback::new([("code", "c"), ("iss", "https://other.example")]);
    let error = provider.exchange(&Attempt::new("http://localhost"), &mixed_up).await.unwrap_err();
    assert!(error.to_string().contains("another issuer"));
    stand_in.key = new_key();
    assert!(
        stand_in.sign_in(&provider, json!({})).await.unwrap_err().to_string().contains("signature")
    );
    stand_in.publish_key(json!({}));
    stand_in.sign_in(&provider, json!({})).await.unwrap();
}

#[tokio::test]
async fn metadata_must_name_its_own_issuer() {
    let error = StandIn::start("/other", &[]).await.discover(Dialect::Standard).await.unwrap_err();
    assert!(error.to_string().contains("names the issuer"), "{error}");
}

#[tokio::test]
async fn an_address_counts_only_if_verified_and_may_come_from_userinfo() {
    let stand_in = StandIn::start("", &ALL_SCOPES).await;
    let provider = stand_in.discover(Dialect::Standard).await.unwrap();
    assert_eq!(parameters(&provider).await["prompt"], "consent");
    let account = stand_in
        .sign_in(&provider, json!({"email_verified": false, "hd": "example.com", "tid": "t"}));
    let account = account.await.unwrap();
    assert_eq!((account.email(), account.domains().count(), account.tenant()), (None, 0, None));

    stand_in.set(
        "userinfo",
        json!({"sub": "s1", "email": "a@b@example.org", "email_verified": "true"}),
    );
    let account = stand_in.sign_in(&provider, json!({"email": null})).await.unwrap();
    assert!(account.domains().eq(["example.org"]));
    assert_eq!(provider.account(&Tokens::new("a"), &account).await.unwrap(), account);
    assert!(stand_in.sign_in(&provider, json!({"email": null, "sub": "s2"})).await.is_err());

    for (status, is_refusal) in [(401, true), (403, false)] {
        stand_in.set("userinfo", json!(status));
        let bare = stand_in.sign_in(&provider, json!({"email": null})).await.unwrap();
        assert_eq!(bare.email(), None);
        assert_eq!(provider.account(&Tokens::new("a"), &bare).await.is_err(), is_refusal);
        let error = provider.account(&Tokens::new("a"), &account).await.unwrap_err();
        assert_eq!(error.is_refused(), is_refusal);
    }
}

#[tokio::test]
async fn at_google_only_a_workspace_gives_a_domain() {
    let stand_in = StandIn::start("", &ALL_SCOPES[..3]).await;
    let google = stand_in.discover(Dialect::Google).await.unwrap();
    let asked = parameters(&google).await;
    assert_eq!(
        [&asked["access_type"], &asked["prompt"], &asked["scope"]],
        ["offline", "consent", "openid profile email"]
    );
    for rule in ["tenant:1", "account:ada@example.com"] {
        assert!(google.check_rule(&rule.parse().unwrap()).is_err(), "{rule}");
    }
    let private = stand_in.sign_in(&google, json!({"iss": "accounts.google.com"})).await.unwrap();
    assert_eq!((private.issuer(), private.domains().count()), (&*stand_in.origin, 0));
    let employee = stand_in.sign_in(&google, json!({"hd": "example.org"})).await.unwrap();
    assert!(employee.domains().eq(["example.org"]));
}

#[tokio::test]
async fn at_entra_the_tenant_is_part_of_the_issuer_and_an_address_proves_nothing() {
    let stand_in = StandIn::start("/{tenantid}/v2.0", &ALL_SCOPES).await;
    let issuer = |tenant: &str| format!("{}/{tenant}/v2.0", stand_in.origin);
    stand_in.publish_key(json!({"issuer": issuer("{tenantid}")}));
    let entra = stand_in.discover(Dialect::Entra).await.unwrap().scopes(["api://x/read"]);
    assert!(!parameters(&entra).await.contains_key("prompt"));
    assert!(entra.check_rule(&"account:o1".parse().unwrap()).is_err());
    assert!(entra.check_rule(&"account:t1/o1".parse().unwrap()).is_ok());
    let claims = json!({"iss": issuer("t1"), "tid": "t1", "oid": "o1"});
    let account = stand_in.sign_in(&entra, claims.clone()).await.unwrap();
    assert_eq!(account, Account::new(issuer("t1"), "o1").with_tenant("t1"));
    let verified =
        stand_in.sign_in(&entra, merged(claims.clone(), &json!({"xms_edov": true}))).await;
    assert!(verified.unwrap().domains().eq(["example.com"]));
    for wrong in [
        json!({"tid": "t2"}),
        json!({"oid": null}),
        json!({"tid": null, "iss": issuer("{tenantid}")}),
    ] {
        assert!(stand_in.sign_in(&entra, merged(claims.clone(), &wrong)).await.is_err(), "{wrong}");
    }
    entra.refresh("r").await.unwrap();
    assert!(stand_in.last_body.lock().contains("scope=openid+profile+email+offline_access+api"));

    stand_in.publish_key(json!({"issuer": issuer("consumers")}));
    let entra = stand_in.discover(Dialect::Entra).await.unwrap();
    assert!(
        stand_in.sign_in(&entra, claims).await.unwrap_err().to_string().contains("another tenant")
    );
}

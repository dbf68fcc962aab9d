//! Registration, and how clients authenticate.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{EncodingKey, Header};
use mcp_sign_in::KnownClient;
use reqwest::Method;
use serde_json::json;

use crate::{
    host::Host,
    site::{ORIGIN, REDIRECT, Site, send},
    web::{Signer, Web, now, response_with, with_assertion},
};

#[tokio::test]
async fn registration_drops_the_addresses_that_are_not_allowed() {
    let site = Site::start().await;
    let good = [REDIRECT, "http://localhost:8787/back", "http://127.0.0.1/", "http://[::1]:1/?a"];
    let bad = [
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "javascript://app.example.com/%0aalert(1)",
        "data:text/html,x",
        "http://app.example.com/back",
        "http://localhost.evil.example/",
        "https://app.example.com/#part",
        "https://app.example.com@evil.example/",
        "https://app.example.com\\.evil.example/",
        "https://app.example.com/\r\nx",
        "/back",
        "https://app.example.com/back?iss=https://evil.example",
        "https://app.example.com/back?a=1&%73tate=x",
    ];
    let all = json!({"redirect_uris": ([&bad[..], &good].concat()), "grant_types": ["anything"]});
    let registered = site.register(all.clone()).await;
    assert_eq!((registered.status, &registered.json()["redirect_uris"]), (201, &json!(good)));
    site.register(json!({"redirect_uris": bad})).await.assert_error(400, "invalid_redirect_uri");

    let for_cursor = site.replica(|it| it.allow_redirect_scheme("cursor")).await;
    let registered = for_cursor.register(all).await;
    let host = Host::new(&registered.member("client_id")).with("redirect_uri", bad[0]);
    host.page(&for_cursor).await.assert_page(200, "<strong>cursor:</strong>");
    assert!(host.code(&for_cursor, "ada").await.starts_with("keel_ac_"));
    host.page(&site).await.assert_page(400, "redirect_uri");
}

#[tokio::test]
async fn bad_metadata_is_refused_with_its_cause() {
    let site = Site::start().await;
    let many: Vec<_> = (0..100).map(|index| format!("{REDIRECT}/{index}")).collect();
    for (metadata, cause) in [
        (json!("text"), "expected an object"),
        (json!({"redirect_uris": [1]}), "expected a string"),
        (json!({"redirect_uris": many}), "over 2048 bytes"),
        (json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "x"}), "not offered"),
    ] {
        let reply = site.register(metadata).await;
        reply.assert_error(400, "invalid_client_metadata");
        assert!(reply.member("error_description").contains(cause), "{reply:?}");
    }
    assert_eq!(site.register(json!({"client_name": "x".repeat(20_000)})).await.status, 413);
}

#[tokio::test]
async fn the_author_restricts_registration_or_turns_it_off() {
    let site = Site::start().await;
    let metadata = json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"});
    let host = Host::new(&site.register(metadata.clone()).await.member("client_id"));
    let pair = host.sign_in(&site, "ada").await;

    let local = site.replica(|it| it.registration_hosts(["localhost"])).await;
    local.register(metadata.clone()).await.assert_error(400, "invalid_redirect_uri");
    assert_eq!(local.register(json!({"redirect_uris": ["http://localhost/a"]})).await.status, 201);
    host.refresh(&local, &pair.refresh).await.assert_error(401, "invalid_client");

    let none = site.replica(|it| it.without_registration()).await;
    assert_eq!(none.register(metadata).await.status, 404);
    assert!(
        !none.get("/.well-known/oauth-authorization-server").await.body.contains("registration")
    );
    host.page(&none).await.assert_page(400, "not registered");
    assert!(!none.accepts(&pair.access).await);
    assert!(none.accepts(&Host::app().sign_in(&none, "ada").await.access).await);
}

#[tokio::test]
async fn a_client_of_a_lost_key_is_told_to_register_again() {
    let site = Site::start().await;
    let metadata = json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"});
    let host = Host::new(&site.register(metadata).await.member("client_id"));
    let pair = host.sign_in(&site, "ada").await;
    let restarted = site.replica(|it| it.keys(["another key, of at least 32 bytes"])).await;
    host.refresh(&restarted, &pair.refresh).await.assert_error(401, "invalid_client");
}

#[tokio::test]
async fn a_secret_goes_in_the_body_or_the_header() {
    let site =
        Site::with(|it| it.client(KnownClient::new("listed", [REDIRECT]).secret("a b:c"))).await;
    let metadata =
        json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "client_secret_post"});
    let (registered, twin) = (site.register(metadata.clone()).await, site.register(metadata).await);
    let (id, secret) = (registered.member("client_id"), registered.member("client_secret"));
    for (id, secret, encoded) in [(&*id, &*secret, &*secret), ("listed", "a b:c", "a+b%3Ac")] {
        let (host, with_secret) = (Host::new(id), Host::new(id).with("client_secret", secret));
        let code = host.code(&site, "ada").await;
        for wrong in ["", "wrong", &twin.member("client_secret")] {
            let reply = host.with("client_secret", wrong).redeem(&site, &code).await;
            reply.assert_error(401, "invalid_client");
        }
        let pair = with_secret.redeem(&site, &code).await.pair();
        host.refresh(&site, &pair.refresh).await.assert_error(401, "invalid_client");
        host.revoke(&site, &pair.refresh).await.assert_error(401, "invalid_client");
        let with_basic = |host: Host| {
            let form = site.form("/oauth/token", &host.refreshing(&pair.refresh).pairs());
            send(form.basic_auth(id, Some(encoded)))
        };
        with_basic(Host::app()).await.assert_error(400, "invalid_request");
        assert_eq!(with_basic(Host::new("")).await.status, 200);
    }
}

#[tokio::test]
async fn an_assertion_must_be_the_clients_own_for_this_server_and_works_once() {
    let (site, signer) = (Site::start().await, Signer::new());
    let metadata = json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "private_key_jwt", "jwks": signer.keys()});
    let id = &site.register(metadata).await.member("client_id");
    let code = Host::new(id).code(&site, "ada").await;
    let claims = json!({"iss": id, "sub": id, "aud": ORIGIN, "exp": now() + 300, "jti": "1"});
    let public_key =
        EncodingKey::from_secret(signer.keys()["keys"][1].to_string().as_bytes()).unwrap();
    let unsigned =
        [json!({"alg": "none"}), claims.clone()].map(|it| URL_SAFE_NO_PAD.encode(it.to_string()));
    for wrong in [
        Host::new(id),
        Signer::new().assert(id, json!({})),
        with_assertion(
            id,
            &jsonwebtoken::encode(&Header::default(), &claims, &public_key).unwrap(),
        ),
        with_assertion(id, &(unsigned.join(".") + ".")),
        signer.assert(id, json!({"iss": "app"})),
        signer.assert(id, json!({"sub": "app"})),
        signer.assert(id, json!({"aud": "https://other.example"})),
        signer.assert(id, json!({"aud": [ORIGIN, "https://other.example"]})),
        signer.assert(id, json!({"exp": now() - 100})),
        signer.assert(id, json!({"exp": now() + 7200})),
        signer.assert(id, json!({"nbf": now() + 600})),
        signer.assert(id, json!({"jti": null})),
    ] {
        wrong.redeem(&site, &code).await.assert_error(401, "invalid_client");
    }
    let right = signer.assert(id, json!({"aud": [ORIGIN]})).with("client_id", "");
    let pair = right.redeem(&site, &code).await.pair();
    let other = site.replica(|it| it).await;
    right.refresh(&other, &pair.refresh).await.assert_error(401, "invalid_client");
    assert_eq!(signer.assert(id, json!({})).refresh(&other, &pair.refresh).await.status, 200);
}

#[tokio::test]
async fn a_listed_client_can_change_its_keys_and_causes_few_fetches() {
    let (web, old, new) = (Web::start().await, Signer::new(), Signer::new());
    let publish = |signer: &Signer| web.serve("/keys", response_with("200 OK", signer.keys()));
    let client = KnownClient::new("listed", [REDIRECT]).jwks_uri(publish(&old));
    let site = Site::with(|it| web.trust(it).client(client)).await;
    let pair = old.assert("listed", json!({})).sign_in(&site, "ada").await;
    publish(&new);
    let mut refusals = 0;
    while new.assert("listed", json!({})).refresh(&site, &pair.refresh).await.status == 401 {
        refusals += 1;
        assert!(refusals < 150, "the new key is never fetched");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(web.connections(), 2);
    let with_old_key = old.assert("listed", json!({}));
    with_old_key.refresh(&site, &pair.refresh).await.assert_error(401, "invalid_client");
}

#[tokio::test]
async fn a_host_in_a_browser_may_call_all_but_the_pages() {
    let site = Site::start().await;
    for (path, origin) in [("token", "*"), ("register", "*"), ("revoke", "*"), ("authorize", "")] {
        let reply = send(site.request(Method::OPTIONS, &format!("/oauth/{path}"))).await;
        assert_eq!(reply.header("access-control-allow-origin"), origin);
    }
}

//! Tokens and answers as real providers give them, which is not always as the standards say.

use axum::http::StatusCode;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::join_all;
use jsonwebtoken::get_current_timestamp;
use serde_json::{Value, json};

use crate::{
    bearer::holding,
    client::{OLDER, assert_has},
    oauth::{Log, serve, status},
    provider::{PUBLIC_URL, Provider},
};

/// A JWT with this header, and a signature that nobody checks.
fn unsigned(header: Value, claims: &Value) -> String {
    let [header, claims] = [&header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.c2lnbmF0dXJl")
}

#[tokio::test]
async fn a_jwt_of_another_type_is_refused() {
    let provider = Provider::start().await;
    let (site, claims) = (serve(provider.oauth()).await, provider.claims(json!({})));
    for (kind, expected) in [
        (None, 200),
        (Some("JWT"), 200),
        (Some("at+jwt"), 200),
        (Some("application/AT+JWT"), 200),
        (Some("application/okta-internal-at+jwt"), 200),
        (Some("logout+jwt"), 401),
        (Some("application/secevent+jwt"), 401),
        (Some("oauth-id-jag+jwt"), 401),
        (Some("dpop+jwt"), 401),
        (Some("id_token"), 401),
    ] {
        assert_eq!(status(&site, &provider.key.sign_as(kind, &claims)).await, expected, "{kind:?}");
    }
    let logout = json!({ "events": { "http://schemas.openid.net/event/backchannel-logout": {} } });
    assert_eq!(status(&site, &provider.jwt(logout)).await, 401);
}

#[tokio::test]
async fn the_type_of_an_access_token_can_be_demanded() {
    let provider = Provider::start().await;
    let (site, claims) =
        (serve(provider.oauth().require_at_jwt()).await, provider.claims(json!({})));
    for (kind, expected) in [(None, 401), (Some("JWT"), 401), (Some("application/at+jwt"), 200)] {
        assert_eq!(status(&site, &provider.key.sign_as(kind, &claims)).await, expected, "{kind:?}");
    }
    assert_eq!(status(&site, &provider.opaque(json!({}))).await, 200);
}

/// Where one registration is both the client and the API, both its tokens have the same audience.
#[tokio::test]
async fn the_settings_for_entra_admit_no_id_token() {
    let provider = Provider::start().await;
    let site = serve(provider.oauth().audience("app").scope_prefix(format!("{PUBLIC_URL}/"))).await;
    for (mut claims, expected) in [
        (json!({ "tid": "t", "azp": "app", "scp": "read" }), 200),
        (json!({ "tid": "t", "azp": "robot", "roles": ["sync"] }), 200),
        (json!({ "nonce": "n", "scope": "openid read" }), 200),
        (json!({ "tid": "t", "preferred_username": "ada", "roles": ["admin"] }), 401),
        (json!({ "nonce": "n" }), 401),
        (json!({ "azp": "app", "at_hash": "h" }), 401),
    ] {
        claims["aud"] = "app".into();
        assert_eq!(status(&site, &provider.jwt(claims.clone())).await, expected, "{claims}");
    }
    assert_eq!(status(&site, &provider.jwt(json!({ "tid": "t" }))).await, 200);
}

#[tokio::test]
async fn a_users_lightweight_token_is_not_taken_for_its_clients_own() {
    let provider = Provider::start().await;
    let site = serve(provider.oauth().admit_clients()).await;
    let token = provider.jwt(json!({ "sub": null, "azp": "host", "sid": "session" }));
    provider.vouch_for(&token, json!({}));
    assert_has(&holding(&site, &token).call("whoami", json!({})).text().await, r#"subject: "ada""#);
}

#[tokio::test]
async fn a_jwt_that_cannot_be_judged_here_is_introspected() {
    let provider = Provider::start().await;
    provider.state().keys.push(json!({ "kty": "OKP", "crv": "Ed448", "x": "AA", "kid": "448" }));
    let (site, claims) = (serve(provider.oauth()).await, provider.claims(json!({})));
    let by_key = unsigned(json!({ "alg": "EdDSA", "kid": "448" }), &claims);
    let lightweight = provider.jwt(json!({ "aud": null, "sub": null, "azp": "host" }));
    let by_algorithm = |name| unsigned(json!({ "alg": name, "kid": "a" }), &claims);
    for token in [lightweight, by_key, by_algorithm("ES256K"), by_algorithm("HS512")] {
        provider.vouch_for(&token, json!({ "scope": "read write" }));
        assert_eq!(holding(&site, &token).call("write", json!({})).text().await, "written");
    }
    assert_eq!(provider.requests("/introspect"), 4);

    // What shows by itself that it is no good is not worth a request, whatever the provider says.
    let foreign = provider.claims(json!({ "aud": "other", "sub": null }));
    for token in [
        crate::provider::Key::new("a").sign(&provider.claims(json!({ "aud": null }))),
        provider.key.sign(&foreign),
        unsigned(json!({ "alg": "ES256K" }), &foreign),
        by_algorithm("none"),
    ] {
        provider.vouch_for(&token, json!({}));
        assert_eq!(status(&site, &token).await, 401);
    }
    assert_eq!(provider.requests("/introspect"), 4);
}

#[tokio::test]
async fn a_key_set_with_no_list_leaves_every_token_to_introspection() {
    let provider = Provider::start().await;
    provider.state().key_set = Some(json!({}));
    let (site, token) = (serve(provider.oauth()).await, provider.jwt(json!({})));
    provider.vouch_for(&token, json!({}));
    assert_eq!(status(&site, &token).await, 200);
}

#[tokio::test]
async fn the_log_names_an_algorithm_that_cannot_be_checked() {
    let provider = Provider::start().await;
    let (log, _logging) = Log::start(tracing::Level::WARN);
    let site = serve(mcp_transport_http::oauth::OAuth::builder(&provider.issuer, PUBLIC_URL)).await;
    for subject in ["ada", "bob"] {
        let claims = provider.claims(json!({ "sub": subject }));
        assert_eq!(status(&site, &unsigned(json!({ "alg": "ES256K" }), &claims)).await, 401);
    }
    assert_eq!(log.text().matches("ES256K").count(), 1, "{}", log.text());
}

#[tokio::test]
async fn forged_tokens_cause_few_introspections_and_lock_out_no_known_user() {
    let provider = Provider::start().await;
    let brief = std::time::Duration::from_millis(1);
    let (site, user) = (
        serve(provider.oauth().cache_time(brief).bad_token_rate(1)).await,
        provider.opaque(json!({})),
    );
    assert_eq!(status(&site, &user).await, 200);

    let (claims, began) = (provider.claims(json!({})), std::time::Instant::now());
    for batch in 0..10 {
        let forged = (0..25).flat_map(|number| {
            let header = json!({ "alg": "ES256K", "kid": format!("{batch}-{number}") });
            [unsigned(header, &claims), format!("opaque-{batch}-{number}")]
        });
        let statuses = join_all(forged.map(async |token| status(&site, &token).await)).await;
        assert!(statuses.iter().all(|status| [401, 503].contains(status)), "{statuses:?}");
    }
    let allowed = 64 + began.elapsed().as_secs() as usize + 1;
    assert!(
        provider.requests("/introspect") <= 1 + allowed,
        "{}",
        provider.requests("/introspect")
    );

    let lightweight = provider.jwt(json!({ "aud": null }));
    provider.vouch_for(&lightweight, json!({}));
    for _ in 0..20 {
        assert_eq!([status(&site, &user).await, status(&site, &lightweight).await], [200, 200]);
    }
}

#[tokio::test]
async fn many_new_users_and_one_stale_token_spend_nothing_of_that_allowance() {
    let provider = Provider::start().await;
    let site = serve(provider.oauth()).await;
    let began = std::time::Instant::now();
    for _ in 0..100 {
        assert_eq!(status(&site, "revoked").await, 401);
    }
    assert!(provider.requests("/introspect") as u64 <= 1 + began.elapsed().as_secs() / 5);
    let users: Vec<_> = (0..150).map(|_| provider.opaque(json!({}))).collect();
    assert_eq!(join_all(users.iter().map(|token| status(&site, token))).await, [200; 150]);
}

#[tokio::test]
async fn each_endpoint_gets_its_own_kind_of_authentication() {
    let methods = ["client_secret_basic", "client_secret_post"];
    for [token_method, introspection_method] in [methods, [methods[1], methods[0]]] {
        let provider = Provider::start().await;
        provider.state().metadata["token_endpoint_auth_methods_supported"] = json!([token_method]);
        provider.state().metadata["introspection_endpoint_auth_methods_supported"] =
            json!([introspection_method]);
        let site = serve(provider.oauth()).await;
        let user = holding(&site, &provider.opaque(json!({})));
        assert_has(&user.call("token", json!({ "text": "own" })).text().await, "granted-");
    }
}

#[tokio::test]
async fn numbers_and_strings_are_read_in_each_others_place() {
    let provider = Provider::start().await;
    let (site, now) = (serve(provider.oauth()).await, get_current_timestamp());
    for expiry in [json!(now as f64 + 600.5), json!((now + 600).to_string())] {
        let mut claims = provider.claims(json!({ "sub": 7, "client_id": 8, "exp": expiry }));
        (claims["iat"], claims["token_type"], claims["jti"]) = (0.5.into(), Value::Null, 9.into());
        let (jwt, opaque) =
            (provider.key.sign(&claims), format!("opaque{expiry}").replace('"', "-"));
        claims["active"] = true.into();
        provider.state().opaque.insert(opaque.clone(), claims);
        for token in [jwt, opaque] {
            let seen = holding(&site, &token).call("whoami", json!({})).text().await;
            assert_has(&seen, r#"subject: "7", client: Some("8")"#);
        }
    }
    // Rounded, it could be another user's.
    assert_eq!(status(&site, &provider.jwt(json!({ "sub": 1e30 }))).await, 401);

    let user = holding(&site, &provider.jwt(json!({})));
    for (scope, mut grant) in [
        ("scope-a", json!({ "token_type": "Bearer", "expires_in": "3599" })),
        ("scope-b", json!({ "token_type": null, "expires_in": 3599.5, "scope": ["b"] })),
        ("scope-c", json!({ "expires_in": null })),
    ] {
        grant["access_token"] = scope.into();
        provider.state().grant = Some((StatusCode::OK, grant));
        assert_eq!(user.call("token", json!({ "text": scope })).text().await, scope);
    }
}

#[tokio::test]
async fn an_older_client_is_challenged_for_the_scopes_that_it_holds_too() {
    let provider = Provider::start().await;
    let site = serve(provider.oauth().scope_prefix("api/")).await;
    for (held, asked) in [
        // As Entra writes them, and as Cognito does.
        (json!({ "scp": "profile read tags" }), "api/read api/write profile api/tags"),
        (json!({ "scope": "admin api/read api/tags" }), "api/read api/write admin api/tags"),
        (json!({ "scope": "openid admin" }), "api/read api/write openid"),
        (json!({ "scope": "api/tags bad\"quote" }), "api/read api/write api/tags"),
        (json!({ "scope": format!("api/{}", "long".repeat(600)) }), "api/read api/write"),
    ] {
        let modern = holding(&site, &provider.jwt(held));
        for (client, asked) in
            [(modern.handshake(OLDER).await, asked), (modern, "api/read api/write")]
        {
            let response = client.call("write", json!({})).send().await;
            assert_eq!(response.status, 403);
            assert_has(response.header("www-authenticate"), &format!(r#"scope="{asked}""#));
        }
    }
}

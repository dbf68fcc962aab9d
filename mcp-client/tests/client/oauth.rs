//! Tokens, against a server that is its own issuer. `cargo xtask conformance` has the other ways to
//! discover and register, and `cargo xtask oauth` a real provider.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures_util::future::try_join_all;
use mcp_client::{
    Client, ErrorKind, Outcome,
    oauth::{FileStore, MemoryStore, OAuth, TokenStore},
    transport::Http,
};
use serde_json::json;

use crate::{
    builder, fails,
    script::discovered,
    web::{Heard, Web, respond},
};

#[derive(Default)]
struct Issuer {
    /// The number of the only tokens that work.
    serial: u32,
    is_expired: bool,
    /// The status and body with which its token endpoint fails.
    outage: Option<(u16, &'static str)>,
    scope: String,
    /// In place of its own origin.
    named_issuer: Option<String>,
}

fn fields(encoded: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(encoded.as_bytes()).into_owned().collect()
}

fn serve(state: &mut Issuer, request: &Heard) -> axum::response::Response {
    let (origin, ok) = (request.origin(), |body| respond(200, &[], body));
    let form = fields(&request.text);
    match request.uri.path() {
        "/.well-known/oauth-protected-resource/mcp" => ok(json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [state.named_issuer.as_ref().unwrap_or(&origin)],
        })),
        "/.well-known/oauth-authorization-server" => ok(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "revocation_endpoint": format!("{origin}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        })),
        "/register" => ok(json!({ "client_id": "registered" })),
        "/revoke" => ok(json!({})),
        "/token" if let Some((status, body)) = state.outage => respond(status, &[], body),
        "/token"
            if form
                .get("refresh_token")
                .is_some_and(|it| *it != format!("refresh-{}", state.serial)) =>
        {
            respond(400, &[], json!({ "error": "invalid_grant" }))
        }
        "/token" => {
            assert_eq!(form["resource"], format!("{origin}/mcp"));
            (state.serial, state.is_expired) = (state.serial + 1, false);
            state.scope = form.get("code").unwrap_or(&state.scope).clone();
            let [access, refresh] =
                ["access", "refresh"].map(|kind| format!("{kind}-{}", state.serial));
            ok(json!({ "access_token": access, "refresh_token": refresh, "expires_in": "3600" }))
        }
        _ if state.is_expired
            || request.header("authorization")
                != Some(&format!("Bearer access-{}", state.serial)) =>
        {
            respond(401, &[("www-authenticate", r#"Basic realm="a, b", Bearer scope="read""#)], "")
        }
        _ if request.json["params"]["name"]
            .as_str()
            .is_some_and(|needed| !state.scope.contains(needed)) =>
        {
            respond(
                403,
                &[("www-authenticate", r#"Bearer error="insufficient_scope", scope="write""#)],
                "",
            )
        }
        _ if request.method() == "server/discover" => request.reply(discovered()),
        _ => {
            let scope =
                if request.json["params"]["uri"] == "public" { "public" } else { "private" };
            request
                .reply(json!({ "tools": [], "contents": [], "ttlMs": 60_000, "cacheScope": scope }))
        }
    }
}

struct Setup {
    web: Web,
    issuer: Arc<Mutex<Issuer>>,
    /// The scopes of each sign-in.
    visits: Arc<Mutex<Vec<String>>>,
}

impl Setup {
    async fn new() -> Self {
        let issuer = Arc::<Mutex<Issuer>>::default();
        let state = issuer.clone();
        let web = Web::start(move |request| serve(&mut state.lock().unwrap(), request)).await;
        Self { web, issuer, visits: Arc::default() }
    }

    /// Its user approves, and the code is the scopes.
    fn user(&self) -> OAuth {
        let visits = self.visits.clone();
        OAuth::browser(move |address| {
            let query = fields(address.split_once('?').unwrap().1);
            visits.lock().unwrap().push(query["scope"].clone());
            tokio::spawn(async move {
                let browser =
                    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
                for (state, status) in [("forged", 404), (&query["state"], 200)] {
                    let back =
                        format!("{}?state={state}&code={}", query["redirect_uri"], query["scope"]);
                    assert_eq!(browser.get(back).send().await.unwrap().status(), status);
                }
            });
        })
    }

    fn http(&self, oauth: OAuth) -> Http {
        Http::new(&self.web.url).oauth(oauth)
    }

    fn client(&self, oauth: OAuth) -> Client {
        builder().limits(|it| it.resends = 0).build(self.http(oauth))
    }

    fn visits(&self) -> Vec<String> {
        self.visits.lock().unwrap().clone()
    }

    fn expire(&self) {
        self.issuer.lock().unwrap().is_expired = true;
    }
}

async fn call_often(clients: &[Client], tool: &str) {
    try_join_all(clients.iter().cycle().take(20).map(|it| it.call_tool(tool, ()).into_future()))
        .await
        .unwrap();
}

#[tokio::test]
async fn many_calls_share_a_sign_in_and_a_step_up() {
    let setup = Setup::new().await;
    let clients = [setup.client(setup.user())];
    call_often(&clients, "read").await;
    call_often(&clients, "write").await;
    fails(
        clients[0].call_tool("never granted", ()).await,
        ErrorKind::Server,
        Outcome::Refused,
        "would not help",
    );
    assert_eq!(setup.visits(), ["read", "read write"]);
    assert_eq!(setup.web.heard("/register").len(), 1);
}

#[tokio::test]
async fn clients_that_share_a_store_share_one_refresh() {
    let (setup, folder) = (Setup::new().await, tempfile::tempdir().unwrap());
    let store = || FileStore::new(folder.path().join("tokens"));
    setup.http(setup.user().store(store())).sign_in().await.unwrap();
    let clients: Vec<_> = (0..4).map(|_| setup.client(OAuth::stored(store()))).collect();
    for grants in [2, 3] {
        setup.expire();
        call_often(&clients, "read").await;
        assert_eq!(setup.web.heard("/token").len(), grants);
    }
    assert!(setup.http(OAuth::stored(store())).sign_out().await.unwrap());
    assert_eq!(fields(&setup.web.heard("/revoke")[0].text)["token"], "refresh-3");
    fails(
        setup.client(OAuth::stored(store())).list_tools().await,
        ErrorKind::Authorization,
        Outcome::Refused,
        "sign-in",
    );
}

#[tokio::test]
async fn an_outage_keeps_the_refresh_token_and_a_refusal_leads_to_a_sign_in() {
    let (setup, store) = (Setup::new().await, MemoryStore::new());
    setup.http(setup.user().store(store.clone())).sign_in().await.unwrap();
    let client = setup.client(setup.user().store(store));
    setup.expire();
    let busy = r#"{"error":"temporarily_unavailable"}"#;
    for outage in [(503, ""), (403, "<html>"), (200, "<html>"), (408, ""), (400, busy)] {
        setup.issuer.lock().unwrap().outage = Some(outage);
        assert_eq!(client.call_tool("read", ()).await.unwrap_err().outcome(), Outcome::Refused);
    }
    setup.issuer.lock().unwrap().outage = None;
    client.call_tool("read", ()).await.unwrap();
    assert_eq!(setup.visits().len(), 1);
    setup.issuer.lock().unwrap().serial += 1;
    client.call_tool("read", ()).await.unwrap();
    assert_eq!(setup.visits().len(), 2);
}

#[tokio::test]
async fn a_private_result_does_not_outlast_its_token() {
    let setup = Setup::new().await;
    let client = setup.client(setup.user());
    let reads = async || {
        client.read_resource("public").await.unwrap();
        client.read_resource("private").await.unwrap();
        setup.web.heard("resources/read").len()
    };
    assert_eq!([reads().await, reads().await], [2, 2]);
    client.call_tool("write", ()).await.unwrap();
    assert_eq!(reads().await, 3);
}

#[tokio::test]
async fn a_secret_and_a_refresh_token_go_to_no_other_issuer() {
    let (setup, other) = (Setup::new().await, Setup::new().await);
    let client = setup.client(OAuth::client_credentials("machine").client_secret("hunter2"));
    client.list_tools().await.unwrap();
    setup.issuer.lock().unwrap().named_issuer = Some(other.web.origin.clone());
    setup.expire();
    fails(
        client.call_tool("read", ()).await,
        ErrorKind::Authorization,
        Outcome::Refused,
        "names the issuers",
    );
    assert!(other.web.heard("GET").is_empty() && other.web.heard("POST").is_empty());
}

/// The public server is only a name here, since its proxy on loopback answers for it.
#[tokio::test]
async fn a_public_server_cannot_name_a_private_address() {
    let (proxy, private) = (Setup::new().await, Setup::new().await);
    for issuer in [private.web.origin.clone(), private.web.origin.replace("127.0.0.1", "localhost")]
    {
        proxy.issuer.lock().unwrap().named_issuer = Some(issuer);
        let server =
            Http::new("http://203.0.113.7/mcp").proxy(&proxy.web.origin).oauth(proxy.user());
        fails(
            builder().connect(server).await,
            ErrorKind::Authorization,
            Outcome::Refused,
            "a private address",
        );
    }
    assert!(proxy.web.heard("/.well-known/oauth-authorization-server").is_empty());
}

#[tokio::test]
async fn stored_tokens_of_version_1_open_and_a_later_version_is_left_alone() {
    let (setup, store) = (Setup::new().await, MemoryStore::new());
    let sample = include_str!("../samples/tokens-1.json").replace("ORIGIN", &setup.web.origin);
    let later = sample.replace(r#""version":1"#, r#""version":2"#);
    store.save(&setup.web.url, Some(&later)).await.unwrap();
    let refused = setup.client(setup.user().store(store.clone())).list_tools().await;
    fails(refused, ErrorKind::Authorization, Outcome::NeverSent, "newer Keel");
    assert_eq!(store.load(&setup.web.url).await.unwrap(), Some(later));

    store.save(&setup.web.url, Some(&sample)).await.unwrap();
    setup.client(OAuth::stored(store)).list_tools().await.unwrap();
    assert_eq!(setup.web.heard("server/discover").len(), 1, "it was refreshed before it was sent");
}

#[tokio::test]
async fn stored_tokens_of_version_1_keep_their_callback_port_and_their_named_issuer() {
    let (setup, store) = (Setup::new().await, MemoryStore::new());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let sample = include_str!("../samples/tokens-1-named.json")
        .replace("PORT", &port.to_string())
        .replace("ORIGIN", &setup.web.origin);
    store.save(&setup.web.url, Some(&sample)).await.unwrap();

    setup.http(setup.user().store(store.clone())).sign_in().await.unwrap();
    let form = fields(&setup.web.heard("/token").pop().unwrap().text);
    assert_eq!(form["redirect_uri"], format!("http://127.0.0.1:{port}/callback"));
    // This sign-in named no issuer, so the trust in its record can only come from the sample.
    let stored = store.load(&setup.web.url).await.unwrap().unwrap();
    assert!(stored != sample && stored.contains(r#""is_issuer_named":true"#), "{stored}");
}

#[tokio::test]
async fn a_second_sign_in_keeps_the_client_its_scopes_and_its_issuer() {
    let (setup, other, store) = (Setup::new().await, Setup::new().await, MemoryStore::new());
    let user = || setup.user().store(store.clone());
    let registered = || user().client_id("mine").client_secret("hunter2");
    let signed_in = setup.http(registered().scopes(["admin"])).sign_in().await.unwrap();
    assert!(signed_in.scopes().contains(&"admin".to_owned()), "{signed_in:?}");
    setup.http(user().scopes(["write"])).sign_in().await.unwrap();
    assert_eq!(setup.visits(), ["read admin", "read admin write"]);
    assert!(setup.web.heard("/register").is_empty());

    setup.issuer.lock().unwrap().named_issuer = Some(other.web.origin.clone());
    let moved = setup.http(registered()).sign_in().await;
    fails(moved, ErrorKind::Authorization, Outcome::NeverSent, "names the issuers");
}

/// The public server is only a name here, since its proxy on loopback answers for it.
#[tokio::test]
async fn a_token_crosses_no_public_network_in_clear() {
    let proxy = Setup::new().await;
    proxy.issuer.lock().unwrap().named_issuer = Some(proxy.web.origin.clone());
    let oauth = proxy.user().issuer(&proxy.web.origin);
    let server = Http::new("http://203.0.113.7/mcp").proxy(&proxy.web.origin).oauth(oauth);
    fails(server.sign_in().await, ErrorKind::Authorization, Outcome::NeverSent, "needs HTTPS");
    assert!(proxy.visits().is_empty());
}

#[tokio::test]
async fn closing_waits_for_a_refresh_to_be_stored() {
    let (setup, store) = (Setup::new().await, MemoryStore::new());
    setup.http(setup.user().store(store.clone())).sign_in().await.unwrap();
    setup.expire();
    let client = setup.client(OAuth::stored(store.clone()));
    let refresh_has_begun = async {
        while setup.web.heard("/token").len() < 2 {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        () = refresh_has_begun => client.close().await,
        _ = client.list_tools() => panic!("no refresh was needed"),
    }
    assert!(store.load(&setup.web.url).await.unwrap().unwrap().contains("refresh-2"));
}

//! Who gets in, and to what.

use serde_json::json;

use crate::scene::{Scene, call, tools, until};

#[tokio::test]
async fn keys_have_scopes_and_processes_of_their_own_and_are_revoked_by_an_edit() {
    let scene = Scene::new().await;
    let ada = json!({ "key": "${ADA}", "subject": "ada", "scopes": ["tea"] });
    let bob = json!({ "key": "hunter2-bob", "subject": "bob" });
    let mut file = json!({
        "servers": { "a": scene.at_url(), "b": scene.as_process("b") },
        "keel": {
            "apiKeys": [ada, bob],
            "servers": {
                "a": { "scopes": ["tea"], "startTime": 60 },
                "b": { "perPrincipal": true, "startTime": 60 },
            },
        },
    });
    scene.save("f.json", &file);
    let gateway =
        scene.on_http(&["--config", "f.json", "--var", "ADA=hunter2-ada", "--trace"]).await;
    let status = async |key: &str, tool: &str| {
        call(&gateway.client_with(key), tool, json!({})).await.err().map(|it| it.status().unwrap())
    };
    assert_eq!(status("hunter2", "b_buy").await, Some(401));
    assert_eq!(status("hunter2-bob", "a_buy").await, Some(403));
    for (key, tool) in
        [("hunter2-ada", "a_buy"), ("hunter2-ada", "b_buy"), ("hunter2-bob", "b_buy")]
    {
        assert_eq!(status(key, tool).await, None);
    }
    assert_eq!(scene.ids("b").len(), 2);

    file["keel"]["apiKeys"] = json!([bob]);
    scene.save("f.json", &file);
    until("one is revoked", async || status("hunter2-ada", "b_buy").await == Some(401)).await;
    assert_eq!(status("hunter2-bob", "b_buy").await, None);

    file["keel"]["apiKeys"].take();
    scene.save("f.json", &file);
    gateway.logs("`keel.apiKeys` needs a restart").await;
    assert_eq!(status("hunter2-bob", "b_buy").await, Some(401));
    assert!(!gateway.log().contains("hunter2"), "{}", gateway.log());
}

#[tokio::test]
async fn hosts_origins_and_the_rate_are_limited() {
    let scene = Scene::new().await;
    let keel = json!({
        "allowedHosts": ["hub.example"],
        "allowedOrigins": ["https://app.example"],
        "rateLimit": { "requests": 5, "period": 86_400 },
    });
    scene.save("f.json", json!({ "servers": { "a": scene.at_url() }, "keel": keel }));
    let gateway = scene.on_http(&["--config", "f.json", "--no-auth"]).await;
    assert_eq!(tools(&gateway.client()).await.len(), 3);

    let is_refused = |headers| gateway.get("/mcp", headers).starts_with("HTTP/1.1 403");
    assert!(!is_refused("Host: hub.example\r\nOrigin: https://app.example"));
    assert!(is_refused("Host: other.example"));
    assert!(is_refused("Host: hub.example\r\nOrigin: https://other.example"));

    let client = gateway.client();
    let mut last = Ok(String::new());
    for _ in 0..5 {
        last = call(&client, "buy", json!({})).await;
    }
    assert_eq!(last.unwrap_err().status(), Some(429));
}

//! What each way of naming servers, and each setting, gives a client.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::scene::{KEEL, Scene, call, tools, until};

#[tokio::test]
async fn one_server_keeps_its_names_and_instructions_between_the_transports() {
    let scene = Scene::new().await;
    let gateway = scene.on_http(&["--", KEEL, "gateway", "--url", &scene.url]).await;
    let client = gateway.client();
    gateway.lists(&["buy", "hang", "repeat"]).await;
    assert_eq!(call(&client, "repeat", json!({ "times": 2 })).await.unwrap(), "tea tea ");
    assert!(gateway.get("/ready", "Host: localhost").ends_with("ok"));
    assert!(gateway.get("/metrics", "Host: localhost").contains("404"));

    let client = scene.on_stdio(&["--url", &scene.url]);
    assert_eq!(client.server().await.unwrap().instructions.unwrap(), "Buy tea.");
    client.close().await;
}

#[tokio::test]
async fn several_servers_get_prefixes_and_their_own_settings() {
    let scene = Scene::new().await;
    let url = &scene.url;
    scene.save(
        "f.toml",
        format!(
            r#"
            [mcp_servers]
            "my shop (new)".url = "{url}"
            plain.url = "{url}"
            off = {{ url = "{url}", enabled = false }}
            itself = {{ command = "keel", args = ["gateway", "--config", "f.toml"], envFile = "none" }}
            [keel.servers]
            "my shop (new)" = {{ exceptTools = ["hang"], revision = "2025-11-25", startTime = 60 }}
            off.lazy = true
            [keel.servers.plain]
            prefix = ""
            startTime = 60
            onlyTools = ["repeat"]
            rename.repeat = "again"
            describe.repeat = "Repeats ${{WHAT}}."
            mendArguments = true
            scopes = ["tea"]
            "#
        ),
    );
    let client = scene.on_stdio(&["--config", "f.toml", "--var", "WHAT=tea", "--trace"]);
    assert_eq!(tools(&client).await, ["again", "my_shop_new_buy", "my_shop_new_repeat"]);
    assert!(json!(client.list_tools().await.unwrap()).to_string().contains("Repeats tea."));
    assert_eq!(call(&client, "again", json!({ "times": "1" })).await.unwrap(), "tea ");
    assert_eq!(call(&client, "my_shop_new_buy", json!({})).await.unwrap(), "1");
    let instructions = client.server().await.unwrap().instructions.unwrap();
    assert!(instructions.contains("begin with `my_shop_new_`.\n\nBuy tea."), "{instructions}");
    client.close().await;
}

#[tokio::test]
async fn a_script_that_starts_the_gateway_again_does_not_loop() {
    let scene = Scene::new().await;
    scene.save("again.sh", format!("exec '{KEEL}' gateway --config f.json 2>> inner.log"));
    let again = json!({ "command": "sh", "args": ["again.sh"] });
    let gateway = scene.serve(&json!({ "mcpServers": { "a": scene.at_url(), "b": again } })).await;
    gateway.lists(&["a_buy", "a_hang", "a_repeat"]).await;
    until("it is refused", async || scene.read("inner.log").contains("has started this one")).await;
}

#[tokio::test]
async fn search_the_budget_the_audit_log_and_metrics_can_be_turned_on() {
    let scene = Scene::new().await;
    let keel =
        json!({ "search": true, "resultBudget": 1000, "audit": "audit.jsonl", "metrics": true });
    let mut gateway =
        scene.serve(&json!({ "servers": { "a": scene.at_url() }, "keel": keel })).await;
    gateway.lists(&["call_read_tool", "call_write_tool", "read_more", "search_tools"]).await;
    let client = gateway.client();
    let found = call(&client, "search_tools", json!({ "query": "repeat" })).await.unwrap();
    assert!(found.contains("times"), "{found}");
    let long = json!({ "name": "repeat", "arguments": { "times": 1000 } });
    let first_part = call(&client, "call_read_tool", long).await.unwrap();
    assert!(first_part.starts_with("tea tea") && first_part.len() <= 1000, "{first_part}");
    let metrics = gateway.get("/metrics", "Host: localhost");
    assert!(metrics.contains("mcp_server_operation_duration"), "{metrics}");

    gateway.signal(rustix::process::Signal::TERM);
    assert!(gateway.ended().await.success());
    let audit = scene.read("audit.jsonl");
    let lines = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let calls: Vec<_> = lines.filter(|line| line["method"] == "tools/call").collect();
    assert_eq!(calls.len(), 2, "{audit}");
    assert!(calls.iter().all(|it| it["outcome"] == "success" && it["time"].is_string()), "{audit}");
}

#[tokio::test]
async fn only_the_server_that_the_file_guards_gets_one_call_for_one_key() {
    let scene = Scene::new().await;
    let servers = json!({ "a": scene.at_url(), "b": scene.at_url() });
    scene.save(
        "f.json",
        json!({ "servers": servers, "keel": { "servers": { "a": { "guard": true } } } }),
    );
    let mut replies = Vec::new();
    for tool in ["a_buy", "a_buy", "b_buy", "b_buy"] {
        let gateway = scene.command(&["--config", "f.json", "--store", "calls.db"]);
        let mut keel = tokio::process::Command::new(gateway.get_program());
        keel.args(["call", tool, "--call-key", &tool.repeat(8), "--"]);
        keel.arg(gateway.get_program()).args(gateway.get_args()).current_dir(scene.path(""));
        keel.envs(gateway.get_envs().filter_map(|(name, value)| Some((name, value?))));
        replies.push(String::from_utf8(keel.output().await.unwrap().stdout).unwrap());
    }
    assert_eq!(replies, ["1\n", "1\n", "2\n", "3\n"]);
}

#[tokio::test]
async fn an_operator_resolves_the_call_that_a_killed_gateway_had_guarded() {
    let scene = Scene::new().await;
    scene.save(
        "f.json",
        json!({ "servers": { "a": scene.at_url() }, "keel": { "leaseTime": 0.5 } }),
    );
    let mut gateway =
        scene.on_http(&["--config", "f.json", "--store", "calls.db", "--guard"]).await;
    let client = gateway.client();
    let calling = tokio::spawn(async move { call(&client, "hang", json!({})).await });
    until("the call arrives", async || scene.calls.load(Ordering::SeqCst) == 1).await;
    gateway.child.kill().unwrap();
    calling.abort();

    let console = scene.on_stdio(&["--config", "f.json", "--store", "calls.db", "--operator"]);
    let unknown = async || {
        let page = call(&console, "list_unknown_effects", json!({})).await.unwrap();
        serde_json::from_str::<Value>(&page).unwrap()["items"][0].clone()
    };
    until("the effect is listed", async || unknown().await["tool"] == "hang").await;
    let decision = json!({ "reference": unknown().await["reference"], "happened": false });
    let reply = call(&console, "resolve_effect", decision).await.unwrap();
    assert_eq!(unknown().await, Value::Null, "{reply}");
    console.close().await;
}

//! `--sign-in`, with a stand-in for GitHub.

#[path = "../../../examples/tests/common/sign_in.rs"]
mod by_hand;

use std::process::Command;

use serde_json::{Value, json};

use self::by_hand::{Approval, KEY, PUBLIC_URL, SECRET, metadata, start_github};
use crate::scene::{Gateway, KEEL, Scene, call, until};

fn keel(scene: &Scene, options: &str) -> Command {
    let mut keel = scene.command(&options.split_whitespace().collect::<Vec<_>>());
    keel.env("KEEL_SIGN_IN_SECRET", SECRET).env("KEEL_SIGN_IN_KEYS", KEY);
    keel
}

fn signing_in(github: &str) -> String {
    format!(
        "--http 127.0.0.1:0 --sign-in github:{github} --public-url {PUBLIC_URL} --client-id app"
    )
}

/// The status with which a call is refused.
async fn status(gateway: &Gateway, token: &str, tool: &str) -> Option<u16> {
    call(&gateway.client_with(token), tool, json!({})).await.err().map(|it| it.status().unwrap())
}

#[tokio::test]
async fn users_have_their_rules_scopes_their_own_processes_and_their_lines_in_the_audit() {
    let (scene, github) = (Scene::new().await, start_github());
    let mut file = json!({
        "servers": { "a": scene.at_url(), "b": scene.as_process("b") },
        "keel": {
            "audit": "audit.jsonl",
            "servers": {
                "a": { "scopes": ["tea"], "startTime": 60 },
                "b": { "perPrincipal": true, "startTime": 60 },
            },
        },
    });
    scene.save("f.json", &file);
    let options = signing_in(&github) + " --config f.json --admit account:1=tea --admit account:2";
    let gateway = scene.listening(keel(&scene, &options)).await;
    let resource = metadata(&gateway.url, "oauth-protected-resource");
    assert_eq!(resource["scopes_supported"], json!(["tea"]));
    assert!(gateway.get("/mcp", "Host: mcp.example").starts_with("HTTP/1.1 401"));

    let approval = Approval::new(&gateway.url, "");
    assert!(approval.page.contains("Keel gateway") && approval.provider_url.starts_with(&github));
    assert_eq!(approval.finish("3"), Err(403));
    let [ada, ada_again, bob] =
        ["1", "1", "2"].map(|id| Approval::new(&gateway.url, "").finish(id).unwrap());
    assert_eq!(status(&gateway, "guess", "b_buy").await, Some(401));
    assert_eq!(status(&gateway, &bob, "a_buy").await, Some(403));
    for (token, tool) in [(&ada, "a_buy"), (&ada, "b_buy"), (&ada_again, "b_buy"), (&bob, "b_buy")]
    {
        assert_eq!(status(&gateway, token, tool).await, None);
    }
    assert_eq!(scene.ids("b").len(), 2);
    let is_bobs =
        |it: Value| it["issuer"] == *github && it["subject"] == "2" && it["name"] == "b_buy";
    let has_line = async || scene.read("audit.jsonl").lines().flat_map(str::parse).any(is_bobs);
    until("the call is audited", has_line).await;

    file["keel"]["servers"]["a"]["scopes"] = json!(["coffee"]);
    scene.save("f.json", &file);
    gateway.logs("no `--admit` rule gives its scope `coffee`").await;
    file["keel"]["apiKeys"] = json!([{ "key": "hunter2", "subject": "eve" }]);
    scene.save("f.json", &file);
    gateway.logs("use either this or `--sign-in`; the running configuration is kept").await;
    assert_eq!(status(&gateway, "hunter2", "b_buy").await, Some(401));

    let log = gateway.log() + &scene.read("audit.jsonl");
    assert!(log.contains("a user has signed in"), "{log}");
    assert!(!log.contains("hunter2") && !log.contains(&ada), "{log}");
}

#[tokio::test]
async fn a_token_outlives_a_restart_and_an_upstream_gets_no_secret() {
    let scene = Scene::new().await;
    let options = signing_in(&start_github()) + " --admit anyone --store calls.db --";
    let start = || {
        let script = r#"env > variables; exec "$0" gateway --url "$1""#;
        let mut keel = keel(&scene, &options);
        keel.args(["sh", "-c", script, KEEL, &scene.url]);
        scene.listening(keel)
    };
    let token = Approval::new(&start().await.url, "").finish("1").unwrap();
    assert_eq!(status(&start().await, &token, "buy").await, None);
    let variables = scene.read("variables");
    assert!(variables.contains("KEEL_HOME=") && !variables.contains("KEEL_SIGN_IN"));
}

#[tokio::test]
async fn wrong_usage_is_found_before_an_upstream_starts() {
    let (scene, github) = (Scene::new().await, start_github());
    let save = |keel| {
        scene.save("f.json", json!({ "servers": { "a": scene.as_process("a") }, "keel": keel }));
    };
    let refuses = |keel: &mut Command, cause| {
        let output = keel.output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{cause}: {error}");
        assert!(error.contains(cause) && !error.contains("hunter2"), "{cause}: {error}");
        assert!(scene.ids("a").is_empty());
    };
    let valid = signing_in(&github) + " --admit anyone --config f.json";
    let with = |from: &str, to| keel(&scene, &valid.replace(from, to));
    save(json!({}));
    for (from, to, cause) in [
        ("--admit anyone", "", "--admit <RULE>"),
        ("--client-id app", "", "--client-id <ID>"),
        ("--http 127.0.0.1:0", "", "--http <ADDR>"),
        ("--client-id app", "--client-id=", "client id"),
        ("anyone", "ada", "`ada` is no rule"),
        ("anyone", "anyone=\"tea\"", "is not a scope"),
        ("anyone", "anyone --no-auth", "cannot be used with '--no-auth'"),
        (&signing_in(&github), "--http 127.0.0.1:0 --no-auth", "cannot be used with"),
        (&signing_in(&github), "--http 127.0.0.1:0", "--sign-in <PROVIDER>"),
        ("github:", "gitlab:", "is no provider"),
        (&format!("--public-url {PUBLIC_URL}"), "", "needs the URL that hosts use"),
        ("https://mcp", "http://mcp", "public URL `http://mcp.example/mcp` must be https"),
    ] {
        refuses(&mut with(from, to), cause);
    }
    let own = format!("--public-url {0} --url {0}", scene.url);
    let own =
        valid.replace("--config f.json", "").replace(&format!("--public-url {PUBLIC_URL}"), &own);
    refuses(&mut keel(&scene, &own), "`--url` is the gateway's own address");

    let valid = || keel(&scene, &valid);
    refuses(valid().env_remove("KEEL_SIGN_IN_SECRET"), "in KEEL_SIGN_IN_SECRET");
    refuses(valid().env_remove("KEEL_SIGN_IN_KEYS").args(["--store", "calls.db"]), "needs a key");
    refuses(
        valid().env("KEEL_SIGN_IN_KEYS", format!("{KEY},hunter2")),
        "key 2 in KEEL_SIGN_IN_KEYS",
    );
    assert!(
        !String::from_utf8(valid().arg("--help").output().unwrap().stdout)
            .unwrap()
            .contains("hunter2")
    );
    save(json!({ "apiKeys": [] }));
    refuses(&mut valid(), "`keel.apiKeys`: use either this or `--sign-in`");
    save(json!({ "oauth": { "issuer": github, "publicUrl": PUBLIC_URL } }));
    refuses(&mut valid(), "`keel.oauth`: use either this or `--sign-in`");
}

//! What the gateway refuses to start with.

use serde_json::json;

use crate::scene::Scene;

/// The error, which must be one of usage and hold no secret.
fn refusal(scene: &Scene, arguments: &[&str]) -> String {
    let output = scene.command(arguments).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{arguments:?}: {error}");
    assert!(!error.contains("hunter2") && scene.ids("a").is_empty(), "{error}");
    error
}

#[tokio::test]
async fn a_faulty_file_is_refused_with_its_name_place_and_cause() {
    let scene = Scene::new().await;
    let of_a = |settings| json!({ "servers": { "a": settings } });
    let key = json!({ "key": "hunter2", "subject": "ada" });
    let oauth = json!({ "issuer": scene.url, "publicUrl": scene.url });
    for (keel, cause) in [
        (json!("hunter2"), "`keel`: expected an object"),
        (json!({ "apikeys": [key] }), "unknown field `apikeys`"),
        (json!({ "apiKeys": ["hunter2"] }), "`keel.apiKeys[0]`: expected an object with `key`"),
        (json!({ "apiKeys": { "hunter2": "ada" } }), "`keel.apiKeys`: expected a"),
        (json!({ "apiKeys": [key, key] }), "`keel.apiKeys[1]`: it has the same `key`"),
        (json!({ "apiKeys": [{ "key": "", "subject": "ada" }] }), "not empty"),
        (json!({ "apiKeys": [{ "key": "${UNSET_IN_TESTS}" }] }), "`keel.apiKeys[0].key` needs"),
        (json!({ "apiKeys": [key], "oauth": oauth }), "either this or `apiKeys`"),
        (json!({ "leaseTime": 0.001 }), "`keel.leaseTime`"),
        (json!({ "allowedHosts": ["https://hub.example"] }), "`keel.allowedHosts`: write each"),
        (json!({ "search": 1 }), "`keel.search`: expected true"),
        (json!({ "servers": { "aa": {} } }), "`keel.servers.aa`: the file has no such server"),
        (of_a(json!({ "onlytools": [] })), "unknown field `onlytools`"),
        (of_a(json!({ "timeout": -1 })), "`keel.servers.a.timeout`: expected a number of seconds"),
        (of_a(json!({ "guard": true })), "`keel.servers.a.guard` needs a gateway that was started"),
        (of_a(json!({ "exclusive": 0 })), "`keel.servers.a.exclusive`"),
        (of_a(json!({ "prefix": "a b" })), "`keel.servers.a.prefix`: use only"),
        (of_a(json!({ "scopes": ["a b"] })), "`keel.servers.a.scopes[0]`"),
        (of_a(json!({ "revision": "2025" })), "expected one of \"2026-07-28\""),
    ] {
        scene.save("f.json", json!({ "servers": { "a": scene.as_process("a") }, "keel": keel }));
        let error = refusal(&scene, &["--config", "f.json"]);
        assert!(error.contains("f.json: ") && error.contains(cause), "{cause}: {error}");
    }
    for (servers, cause) in [
        (json!({ "b": { "url": "localhost:1/hunter2" } }), "`b` has a `url` that is no http"),
        (json!({ "a": scene.as_process("a"), "b": { "args": ["hunter2"] } }), "the server `b` has"),
        (
            json!({ "a b": scene.as_process("a"), "a.b": scene.at_url() }),
            "both get the prefix `a_b_`",
        ),
    ] {
        scene.save("f.json", json!({ "servers": servers }));
        let error = refusal(&scene, &["--config", "f.json"]);
        assert!(error.contains("f.json: ") && error.contains(cause), "{cause}: {error}");
    }
}

#[tokio::test]
async fn options_that_are_not_safe_together_are_refused() {
    let scene = Scene::new().await;
    scene.save("f.json", json!({ "servers": { "a": scene.as_process("a"), "b": scene.at_url() } }));
    for (options, cause) in [
        ("--http 0.0.0.0:0", "or pass `--no-auth`"),
        ("--http 127.0.0.1:0 --allow-host hub.example", "or pass `--no-auth`"),
        ("--http 0.0.0.0:0 --no-auth", "`--allow-host`"),
        ("--http 8080", "such as 127.0.0.1:8080"),
        ("--guard", "--store"),
        ("--guard --store :memory:", "a file's path"),
        ("--header Key:hunter2", "would go to all of them"),
        ("--server c", "the server `c` is not there"),
    ] {
        let arguments: Vec<_> = options.split(' ').chain(["--config", "f.json"]).collect();
        let error = refusal(&scene, &arguments);
        assert!(error.contains(cause), "{options}: {error}");
    }
    assert!(refusal(&scene, &["--url", "hunter2"]).contains("is no http"));
    assert!(refusal(&scene, &[]).contains("--url"));
}

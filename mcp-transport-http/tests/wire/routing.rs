//! Routing headers, and the order and statuses of the checks on a request.

use base64::{Engine, engine::general_purpose::STANDARD};
use mcp_server::{Prompt, ResourceTemplate, Tool};
use serde_json::{Value, json};

use crate::{
    client::{META_CAPABILITIES, META_VERSION, MODERN, OLDER, SESSION, VERSION},
    site::{Site, Text},
};

async fn start() -> Site {
    let marked = |kind: &str, name: &str| json!({ "type": kind, "x-mcp-header": name });
    let properties = json!({
        "region": marked("string", "Region"),
        "shard": marked("integer", "Shard"),
        "options": { "type": "object", "properties": { "dry": marked("boolean", "Dry") } },
    });
    let schema = json!({ "type": "object", "properties": properties });
    let page = |_, _, Text { text }| async { text };
    Site::with(|builder| {
        builder
            .tool(Tool::with_schema("routed", schema, |_, _| async { "served" }))
            .prompt(Prompt::new("greet", |_, Text { text }| async { text }))
            .resource(ResourceTemplate::new("pages://{text}", "pages", page))
    })
    .await
}

fn encoded(text: &str) -> String {
    format!("=?base64?{}?=", STANDARD.encode(text))
}

#[tokio::test]
async fn each_standard_header_must_match_the_body() {
    let site = start().await;
    let requests = [
        ("tools/call", json!({ "name": "client" }), "client"),
        ("prompts/get", json!({ "name": "greet", "arguments": { "text": "" } }), "greet"),
        ("resources/read", json!({ "uri": "test://page" }), "test://page"),
    ];
    for (method, params, name) in requests {
        let request = || site.request(method, params.clone());
        assert!(request().reply().await["result"].is_object());
        for (header, right) in [(VERSION, MODERN), ("mcp-method", method), ("mcp-name", name)] {
            let wrong = [
                request().without(header),
                request().and(header, "other"),
                request().with(header, &format!("{right}, other")),
                request().with(header, &format!("{right}x")),
                request().with(header, "é"),
            ];
            for request in wrong {
                assert_eq!(request.refused(400, -32020, header).await["id"], 1);
            }
        }
        request().with("mcp-method", &method.to_uppercase()).refused(400, -32020, "").await;
        request().with(VERSION, OLDER).refused(400, -32020, VERSION).await;
    }
}

#[tokio::test]
async fn a_header_that_is_repeated_with_one_value_is_that_value() {
    let site = start().await;
    for client in site.in_both_eras().await {
        let request = || {
            let request = client.call("routed", json!({ "region": "eu, us" }));
            request.with("mcp-param-region", "eu, us").with("origin", "http://localhost")
        };
        let headers = request().inner.headers().clone();
        let names = [VERSION, SESSION, "mcp-method", "mcp-name", "mcp-param-region", "origin"];
        for name in names.into_iter().chain(["content-type"]) {
            let Some(value) = headers.get(name).map(|it| it.to_str().unwrap()) else { continue };
            for repeated in [
                request().and(name, value),
                request().with(name, &format!("{value}, {value}")),
                request().with(name, &format!("{value},{value} ,\t{value}")).and(name, value),
            ] {
                assert_eq!(repeated.text().await, "served", "{name}");
            }
        }
    }
    let twice = || site.call("routed", json!({ "region": "eu, eu" }));
    assert_eq!(twice().with("mcp-param-region", "eu, eu").text().await, "served");
    twice().with("mcp-param-region", "eu").refused(400, -32020, "does not match").await;
}

#[tokio::test]
async fn a_name_outside_ascii_comes_in_base64() {
    let site = start().await;
    let read = || site.request("resources/read", json!({ "uri": "pages://世界" }));
    let reply = read().with("mcp-name", &encoded("pages://世界")).reply().await;
    assert_eq!(reply["result"]["contents"][0]["text"], "世界");
    read().refused(400, -32020, "base64").await;
}

#[tokio::test]
async fn marked_arguments_must_be_repeated_in_headers() {
    let site = start().await;
    let (region, shard, dry) = ("mcp-param-region", "mcp-param-shard", "mcp-param-dry");
    let sentinel = encoded("eu");
    let cases: [(Value, &str, Option<&str>, bool); 22] = [
        (json!({ "region": "eu" }), region, Some("eu"), true),
        (json!({ "region": "eu" }), region, Some(&sentinel), true),
        (json!({ "region": "eu" }), region, Some("EU"), false),
        (json!({ "region": "eu" }), region, Some("=?base64?!?="), false),
        (json!({ "region": "eu" }), region, Some("=?BASE64?ZXU=?="), false),
        (json!({ "region": "eu" }), region, None, false),
        (json!({ "region": "" }), region, Some(""), true),
        (json!({ "region": " é\n" }), region, Some(&encoded(" é\n")), true),
        (json!({ "region": sentinel }), region, Some(&encoded(&sentinel)), true),
        (json!({ "region": sentinel }), region, Some(&sentinel), false),
        (json!({ "region": null }), region, None, true),
        (json!({ "region": null }), region, Some("null"), false),
        (json!({}), region, Some("eu"), false),
        (json!({}), "mcp-param-unknown", Some("any"), true),
        (json!({ "shard": -7 }), shard, Some("-7"), true),
        (json!({ "shard": 42 }), shard, Some("42.0"), true),
        (json!({ "shard": 42 }), shard, Some("43"), false),
        (json!({ "shard": (1_u64 << 53) + 1 }), shard, Some("9007199254740992"), false),
        // The body counts as it was sent, before any mending.
        (json!({ "shard": "42.0" }), shard, Some("42"), false),
        (json!({ "options": { "dry": true } }), dry, Some("true"), true),
        (json!({ "options": { "dry": true } }), dry, Some("True"), false),
        (json!({ "options": { "dry": false } }), dry, None, false),
    ];
    for (arguments, header, value, is_served) in cases {
        let request = value.iter().fold(site.call("routed", arguments), |r, v| r.with(header, v));
        if is_served {
            assert_eq!(request.text().await, "served");
        } else {
            request.refused(400, -32020, header).await;
        }
    }
}

/// A gateway sees no header here, so the handler must not see an argument.
#[tokio::test]
async fn mending_cannot_bring_a_marked_argument_past_its_header() {
    let site = start().await;
    for arguments in [json!({ "options": r#"{"dry":true}"# }), json!(r#"{"region":"eu"}"#)] {
        site.call("routed", arguments).refused(400, -32020, "is missing").await;
    }
    assert_eq!(site.call("routed", json!({ "options": "{}" })).text().await, "served");
}

#[tokio::test]
async fn an_older_client_sends_no_routing_headers() {
    let site = start().await;
    let client = site.handshake(OLDER).await;
    assert_eq!(client.call("routed", json!({ "region": "eu" })).text().await, "served");
}

#[tokio::test]
async fn meta_is_checked_first_then_headers_then_the_version_then_the_method() {
    let site = start().await;
    let mut message = site.message(1, "no/such", json!({}));
    message["params"]["_meta"] = json!({ META_VERSION: "2099-01-01" });
    site.post(&message).refused(400, -32602, META_CAPABILITIES).await;
    message["params"]["_meta"][META_CAPABILITIES] = json!({});
    site.post(&message).refused(400, -32020, VERSION).await;
    let reply = site.post(&message).with(VERSION, "2099-01-01").refused(400, -32022, "").await;
    assert_eq!(reply["error"]["data"]["supported"][0], MODERN);
    message["params"]["_meta"][META_VERSION] = MODERN.into();
    site.post(&message).refused(404, -32601, "no/such").await;
    message["params"] = json!({});
    site.post(&message).refused(400, -32602, META_VERSION).await;
}

#[tokio::test]
async fn an_unknown_method_is_404_only_in_the_newest_revision() {
    let site = start().await;
    let [modern, older] = site.in_both_eras().await;
    for method in ["no/such", "initialize", "ping", "logging/setLevel", "resources/subscribe"] {
        modern.request(method, json!({})).refused(404, -32601, method).await;
    }
    for method in ["no/such", "subscriptions/listen"] {
        older.request(method, json!({})).refused(200, -32601, method).await;
    }
    for client in [modern, older] {
        client.call("missing", json!({})).refused(200, -32602, "missing").await;
    }
}

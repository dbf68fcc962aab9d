//! The limits on a message's values and on URIs, and large calls beside small ones.

use std::{
    collections::HashMap,
    sync::{Barrier, mpsc},
    time::Duration,
};

use mcp_server::{
    Ctx, Extension, Method, Prompt, ResourceTemplate, Server, ServerBuilder, Tool,
    testing::TestClient,
};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct List<T> {
    v: Vec<T>,
}

fn counter<T: JsonSchema + for<'de> Deserialize<'de> + Send + 'static>(name: &str) -> Tool {
    Tool::new(name, |list: List<T>| async move { list.v.len() })
}

fn server(builder: ServerBuilder) -> Server {
    let odd = json!({ "anyOf": [{ "items": { "multipleOf": 2 } }, { "type": "null" }] });
    let written = |name, properties| {
        let schema = json!({ "type": "object", "properties": properties });
        Tool::with_schema(name, schema, |_, _| async { "ran" })
    };
    let confirm = |ctx: Ctx, _: List<Number>| async move { ctx.confirm("go", "Go?").await };
    let read = |_, _, _: HashMap<String, String>| async { "read" };
    builder
        .tool(counter::<Number>("structs"))
        .tool(counter::<u32>("numbers"))
        .tool(counter::<String>("strings"))
        .tool(counter::<Value>("values"))
        .tool(counter::<HashMap<String, u8>>("maps"))
        .tool(counter::<Vec<Number>>("lists"))
        .tool(Tool::new("confirm", confirm))
        .tool(written("written", json!({})))
        .tool(written("even", json!({ "v": odd })))
        .prompt(Prompt::new("prompt", |_, _: HashMap<String, String>| async { "" }))
        .resource(ResourceTemplate::new("a://{name}", "any", read))
        .extension(
            Extension::new("a.b/c").method(Method::new("a/b", |_, _: Value| async { Ok(()) })),
        )
        .build()
        .unwrap()
}

fn with_values(limit: usize) -> Server {
    server(limited(|limits| limits.message_values = limit))
}

fn rows(count: usize) -> Value {
    vec![json!({ "n": 1 }); count].into()
}

#[track_caller]
fn assert_says(reply: &Value, part: &str) {
    assert!(reply["id"] == 1 && reply.to_string().contains(part), "{part}: {reply}");
}

/// The id comes first, where a refusal finds it.
async fn ask(server: &Server, message: impl ToString) -> Value {
    let mut pipe = Pipe::new(server);
    let reply = pipe.ask(message).await;
    assert_eq!(pipe.ask(call(2, "numbers", json!({ "v": [] }))).await["id"], 2);
    reply
}

#[tokio::test]
async fn arguments_that_become_a_tree_count_for_more_than_structs_do() {
    let (server, v) = (with_values(16_000), rows(2000));
    let fitting = ask(&server, call(1, "structs", json!({ "v": v }))).await;
    assert_eq!(fitting["result"]["content"][0]["text"], "2000");

    let half = rows(1000).to_string();
    for message in [
        call(1, "structs", json!({ "v": rows(4000) })),
        call(1, "numbers", json!({ "v": vec![1; 16_000] })),
        call(1, "written", json!({ "v": v })),
        call(1, "values", json!({ "v": v })),
        call(1, "maps", json!({ "v": v })),
        call(1, "numbers", json!({ "v": v })),
        call(1, "confirm", json!({ "v": v })),
        call(1, "confirm", json!({ "v": [], "_meta": v })),
        call(1, "structs", json!({ "v": vec![json!({ "n": "1" }); 2000] })),
        call(1, "structs", json!({ "v": v.to_string() })),
        call(1, "structs", json!({ "v": v }).to_string().into()),
        call(1, "lists", json!({ "v": [half, half] })),
        modern(1, "prompts/get", json!({ "name": "prompt", "arguments": { "v": v } })),
        modern(1, "a/b", json!({ "v": v })),
    ] {
        assert_says(&ask(&server, message).await, "JSON values past the limit of 16000");
    }
    let within = ask(&server, call(1, "lists", json!({ "v": [half] }))).await;
    assert_eq!(within["result"]["content"][0]["text"], "1");
}

#[tokio::test]
async fn the_rest_of_a_message_has_a_sixteenth() {
    let (server, v) = (with_values(16_000), rows(100));
    let capabilities = json!({ "experimental": { "a": { "v": v } } });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
    for message in [
        older(1, "initialize", hello),
        modern(1, "tools/call", json!({ "name": "written", "_meta": { "v": v } })),
        modern(1, "tools/call", json!({ "name": "written", "inputResponses": { "v": v } })),
        modern(1, "completion/complete", json!({ "ref": { "v": v } })),
        modern(1, "subscriptions/listen", json!({ "notifications": { "v": v } })),
        modern(1, "a/b", json!({ "_meta": { "v": v } })),
    ] {
        assert_says(&ask(&server, message).await, "JSON values past the limit of 1000");
    }
    assert!(ask(&server, modern(1, "a/b", json!({ "v": v }))).await["result"].is_object());
}

#[tokio::test]
async fn a_batch_is_counted_as_a_whole() {
    let mut pipe = Pipe::after_handshake(&with_values(16_000), "2025-03-26").await;
    let one =
        |id| older(id, "tools/call", json!({ "name": "values", "arguments": { "v": rows(500) } }));
    assert_eq!(pipe.ask((1..3).map(one).collect::<Value>()).await.as_array().unwrap().len(), 2);
    let refusal = pipe.ask((3..7).map(one).collect::<Value>()).await;
    assert!(refusal["error"]["message"].as_str().unwrap().contains("limit of 16000"), "{refusal}");
}

#[tokio::test]
async fn an_answer_past_the_limit_fails_its_call() {
    let mut pipe = Pipe::after_handshake(&with_values(16_000), "2025-11-25").await;
    for (id, padding, is_taken) in [(1, 10, true), (2, 100, false)] {
        let params = json!({ "name": "confirm", "arguments": { "v": [] } });
        let question = pipe.ask(older(id, "tools/call", params)).await;
        let result = json!({ "action": "decline", "padding": rows(padding) });
        let reply =
            pipe.ask(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result })).await;
        assert_eq!((&reply["id"], reply["error"].is_null()), (&json!(id), is_taken), "{reply}");
    }
}

/// serde_json would parse the string under this key, past every limit.
#[tokio::test]
async fn the_reserved_key_is_refused_wherever_it_would_be_parsed() {
    let (server, v) = (server(builder()), json!({ "KEY": "[1]" }));
    for message in [
        modern(1, "tools/call", json!({ "name": "written", "_meta": { "v": v } })),
        modern(1, "prompts/get", json!({ "name": "prompt", "arguments": { "v": v } })),
        modern(1, "a/b", json!({ "v": v })),
        call(1, "values", json!({ "v": [v] })),
        call(1, "confirm", json!({ "v": [], "_meta": v })),
    ] {
        for key in [
            "$serde_json::private::RawValue",
            r"\u0024serde_json::private::RawValue",
            r"$serde_json::private::Raw\u0056alue",
        ] {
            let reply = ask(&server, message.to_string().replace("KEY", key)).await;
            assert_says(&reply, "reserved field name");
        }
    }
}

/// What `Limits::message_values` says that a value counts in a tree. An empty array or object
/// counts as if it had an item.
fn counted(value: &Value) -> usize {
    match value {
        Value::Array(items) => 3 + items.iter().map(counted).sum::<usize>().max(1),
        Value::Object(fields) => 9 + fields.values().map(|v| 1 + counted(v)).sum::<usize>().max(1),
        _ => 1,
    }
}

#[tokio::test]
async fn any_value_is_taken_at_its_count_and_refused_below_it() {
    let text = || {
        prop::collection::vec(
            prop::sample::select(&['"', '\\', ',', ':', '[', '{', 'é', '\n'][..]),
            0..12,
        )
        .prop_map(String::from_iter)
    };
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    let values = leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    });
    let mut runner = TestRunner::deterministic();
    for case in 0..100 {
        // The rows make the limit large enough for the rest of the message.
        let value = values.new_tree(&mut runner).unwrap().current();
        let arguments = json!({ "v": [rows(150), value] });
        let (count, message) =
            (counted(&arguments), call(1, ["values", "written"][case % 2], arguments));
        let message = if case % 3 == 0 { format!("{message:#}") } else { message.to_string() };
        let taken = ask(&with_values(count), &message).await;
        assert!(taken["result"].is_object() && taken["result"]["isError"].is_null(), "{taken}");
        assert_says(
            &ask(&with_values(count - 1), &message).await,
            &format!("limit of {}", count - 1),
        );
    }
}

#[tokio::test]
async fn large_ordinary_arguments_are_within_the_default_limit() {
    let client = TestClient::new(&server(builder()));
    for (tool, v) in [
        ("strings", json!(["[{,".repeat(5 << 20)])),
        ("numbers", json!(vec![7; 500_000])),
        ("structs", rows(100_000)),
        ("values", rows(50_000)),
    ] {
        let length = v.as_array().unwrap().len().to_string();
        assert_eq!(text(&client.tool(tool, json!({ "v": v })).await.unwrap()), length);
    }
}

#[tokio::test]
async fn the_validator_lists_no_faults_for_a_large_value_in_a_union() {
    let server = server(builder());
    let even =
        async |n: u8, count| ask(&server, call(1, "even", json!({ "v": vec![n; count] }))).await;
    assert_says(&even(1, 10).await, "`v`: ");
    assert_says(&even(1, 20_000).await, "with up to 10000 values");
    assert_says(&even(2, 20_000).await, "ran");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_small_call_is_served_while_a_large_one_is_decoded() {
    /// The decoding waits here twice: to say that it has begun, and to be let go.
    static DECODING: Barrier = Barrier::new(2);

    #[derive(Deserialize, JsonSchema)]
    struct Slow {
        #[serde(deserialize_with = "slowly")]
        #[schemars(with = "String")]
        text: String,
    }

    fn slowly<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
        DECODING.wait();
        DECODING.wait();
        String::deserialize(input)
    }

    let slow = Tool::new("slow", |args: Slow| async move {
        tokio::time::sleep(Duration::from_millis(1)).await;
        args.text.len()
    });
    let client = TestClient::new(&server(builder().tool(slow)));
    let large =
        tokio::spawn(client.tool("slow", json!({ "text": "x".repeat(200_000) })).into_future());
    DECODING.wait();
    let (sender, replies) = mpsc::channel();
    tokio::spawn(async move { sender.send(client.tool("written", json!({})).await) });
    let small = replies.recv_timeout(Duration::from_secs(30));
    DECODING.wait();
    assert_eq!(text(&small.unwrap().unwrap()), "ran");
    assert_eq!(text(&large.await.unwrap().unwrap()), "200000");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_large_call_hears_of_its_cancellation() {
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let wait = Tool::new("wait", move |ctx: Ctx, _: List<String>| {
        let sender = sender.clone();
        async move {
            sender.send("began").unwrap();
            ctx.cancellation().cancelled().await;
            sender.send("cancelled").unwrap();
        }
    });
    let mut pipe = Pipe::new(&serving(wait));
    pipe.send(call(1, "wait", json!({ "v": ["x".repeat(200_000)] }))).await;
    assert_eq!(events.recv().await, Some("began"));
    pipe.send(cancel(1)).await;
    assert_eq!(events.recv().await, Some("cancelled"));
}

#[tokio::test]
async fn a_uri_has_one_limit_in_every_method_of_the_protocol() {
    let server = server(limited(|limits| limits.uri_bytes = 100));
    for (length, is_refused) in [(100, false), (101, true)] {
        let uri = format!("a://{}", "x".repeat(length - 4));
        let argument = json!({ "name": "name", "value": "" });
        let completion =
            json!({ "ref": { "type": "ref/resource", "uri": uri }, "argument": argument });
        for message in [
            modern(1, "resources/read", json!({ "uri": uri })),
            older(1, "resources/subscribe", json!({ "uri": uri })),
            older(1, "resources/unsubscribe", json!({ "uri": uri })),
            modern(1, "completion/complete", completion),
            modern(
                1,
                "subscriptions/listen",
                json!({ "notifications": { "resourceSubscriptions": [uri] } }),
            ),
        ] {
            let reply = Pipe::after_handshake(&server, "2025-11-25").await.ask(&message).await;
            let says = reply["error"]["message"] == "The URI is past the limit of 100 bytes";
            assert_eq!(says, is_refused, "{message}: {reply}");
        }
        // What an extension calls `uri` is its own business.
        assert!(ask(&server, modern(1, "a/b", json!({ "uri": uri }))).await["result"].is_object());
    }
}

#[tokio::test]
async fn the_uris_of_a_subscription_are_limited_together() {
    let server = server(builder());
    let listen = async |count| {
        let uris: Vec<_> = (0..count).map(|n| format!("a://{n:08188}")).collect();
        let params = json!({ "notifications": { "resourceSubscriptions": uris } });
        Pipe::new(&server).ask(modern(1, "subscriptions/listen", params)).await
    };
    assert_eq!(listen(32).await["method"], "notifications/subscriptions/acknowledged");
    assert_says(&listen(33).await, "together are past the limit of 262144 bytes");
}

//! An extension that a user writes.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use mcp_protocol::ErrorCode;
use mcp_server::{
    CacheHint, Ctx, DefinitionRef, Extension, Method, Principal, State, Tool, ToolError,
    testing::TestClient,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Approval, Pipe, both_eras, builder, limited, modern, older};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair {
    a: u32,
    b: u32,
}

fn sum() -> Method {
    Method::new("math/sum", |ctx: Ctx, Pair { a, b }| async move {
        Ok(
            json!({ "sum": a + b, "cacheScope": "public", "_meta": { "com.example/in": ctx.protocol_version() } }),
        )
    })
}

fn math(method: Method) -> Extension {
    Extension::new("com.example/math").setting("exact", true).method(method)
}

#[tokio::test]
async fn both_eras_declare_it_and_serve_its_methods() {
    let hint = CacheHint::public(Duration::from_secs(2));
    let server = builder().extension(math(sum().cache(hint))).build().unwrap();
    let mut pipe = Pipe::new(&server);
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {} });
    for request in [modern(1, "server/discover", json!({})), older(2, "initialize", hello)] {
        let declared = &pipe.ask(request).await["result"]["capabilities"]["extensions"];
        assert_eq!(*declared, json!({ "com.example/math": { "exact": true } }));
    }
    let pair = json!({ "a": 2, "b": 3 });
    let old = pipe.ask(older(3, "math/sum", pair.clone())).await;
    assert_eq!(old["result"], json!({ "sum": 5, "_meta": { "com.example/in": "2025-06-18" } }));
    let new = pipe.ask(modern(4, "math/sum", pair)).await;
    let info = json!({ "name": "test", "version": "1.0.0" });
    let meta =
        json!({ "com.example/in": "2026-07-28", "io.modelcontextprotocol/serverInfo": info });
    assert_eq!(
        new["result"],
        json!({ "sum": 5, "resultType": "complete", "ttlMs": 2000, "cacheScope": "public", "_meta": meta })
    );

    let bad = pipe.ask(modern(5, "math/sum", json!({ "a": 2, "b": "x" }))).await;
    assert_eq!(bad["error"]["code"], -32602);
    assert!(bad["error"]["message"].as_str().unwrap().contains("b: invalid type"), "{bad}");
    assert_eq!(pipe.ask(modern(6, "math/other", json!({}))).await["error"]["code"], -32601);
}

#[tokio::test]
async fn params_may_be_absent_and_a_result_must_be_an_object() {
    let extension = math(Method::new("unit", |_, ()| async { Ok(()) }))
        .method(Method::new("number", |_, ()| async { Ok(1) }));
    let server = builder().extension(extension).build().unwrap();
    let mut pipe = Pipe::after_handshake(&server, "2025-11-25").await;
    let bare = pipe.ask(json!({ "jsonrpc": "2.0", "id": 1, "method": "unit" })).await;
    assert_eq!(bare["result"], json!({}));
    for params in [json!(null), json!([])] {
        assert_eq!(pipe.ask(older(2, "unit", params)).await["result"], json!({}));
    }
    assert!(pipe.ask(older(3, "number", json!({}))).await["error"].is_object());
}

#[tokio::test]
async fn middleware_can_change_the_result_of_a_method() {
    let server = builder().extension(math(sum())).around(|_, next| async move {
        let mut output = next.run().await?;
        output.as_method_mut().unwrap().insert("sum".into(), json!(0));
        Ok(output)
    });
    let server = server.build().unwrap();
    let mut pipe = Pipe::new(&server);
    let reply = pipe.ask(modern(1, "math/sum", json!({ "a": 2, "b": 3 }))).await;
    assert_eq!(reply["result"]["sum"], 0);
}

#[tokio::test]
async fn scopes_filters_and_middleware_apply() {
    let extension = math(sum().scopes(["math"])).setup(|builder| {
        builder.around(|_, next| async move {
            let seen = json!([next.method(), next.arguments()]);
            Ok(next.run().await?.meta("com.example/seen", seen))
        })
    });
    let server = builder()
        .extension(extension)
        .tool(Tool::new("idle", || async {}))
        .visible(|ctx, entry| {
            !matches!(entry.definition(), DefinitionRef::Method(_)) || !ctx.has_scope("banned")
        })
        .build()
        .unwrap();
    assert_eq!(server.scopes(), ["math"]);
    let holding = |scopes: &[&str]| {
        let principal = Principal::new("ada").with_scopes(scopes.iter().copied());
        let client = TestClient::new(&server).principal(principal);
        client.request("math/sum", json!({ "a": 1, "b": 1 }))
    };
    assert_eq!(holding(&[]).await.unwrap_err().code, ErrorCode::from(403));
    assert_eq!(holding(&["math", "banned"]).await.unwrap_err().code, ErrorCode::METHOD_NOT_FOUND);
    let result = holding(&["math"]).await.unwrap();
    assert_eq!(result["_meta"]["com.example/seen"], json!(["math/sum", r#"{"a":1,"b":1}"#]));
    assert_eq!(result["cacheScope"], "private");
    let called = TestClient::new(&server).tool("idle", json!({})).await.unwrap();
    assert_eq!(called.meta.unwrap()["com.example/seen"][0], "tools/call");
}

#[tokio::test(start_paused = true)]
async fn limits_apply_and_a_panic_or_a_question_fails_one_request() {
    let act = Method::new("act", |ctx: Ctx, params: Value| async move {
        match params["how"].as_str().unwrap() {
            "slow" => std::future::pending().await,
            "ask" => _ = ctx.elicit::<Approval>("sure", "Sure?").await?,
            "large" => return Ok(json!({ "text": "x".repeat(5000) })),
            _ => panic!("a secret"),
        }
        Ok(json!({}))
    });
    let server = limited(|limits| limits.result_bytes = 4096).extension(math(act)).build().unwrap();
    for client in both_eras(&server) {
        let causes = [
            ("slow", "time limit"),
            ("ask", "Cannot ask"),
            ("large", "limit of 4096"),
            ("panic", "eference"),
        ];
        for (how, cause) in causes {
            let error = client.request("act", json!({ "how": how })).await.unwrap_err();
            assert!(error.message.contains(cause), "{how}: {error:?}");
        }
    }
}

#[tokio::test]
async fn an_effect_happens_once_for_its_key() {
    let charge = Method::new("charge", |ctx: Ctx, _: Value| async move {
        let count = ctx.state::<AtomicU32>().unwrap();
        let nth = ctx.once_for("order", || async { Ok(count.fetch_add(1, SeqCst)) }).await?;
        Ok::<_, ToolError>(json!({ "nth": nth }))
    });
    let server = builder().state(AtomicU32::new(0)).extension(math(charge)).build().unwrap();
    for client in both_eras(&server) {
        assert_eq!(client.request("charge", json!({ "sum": 1 })).await.unwrap()["nth"], 0);
        assert!(client.request("charge", json!({ "sum": 2 })).await.is_err());
    }
}

#[test]
fn every_clash_fails_the_build() {
    let named = |name| Method::new(name, |_, _: Value| async { Ok(()) });
    let other = Extension::new("com.example/other")
        .method(sum())
        .method(named("tools/call"))
        .method(named("notifications/mine"))
        .method(named("needy").requires::<State<u8>>().scopes(["a b"]));
    let error = builder()
        .extension(math(sum()))
        .extension(Extension::new("com.example/math"))
        .extension(Extension::new("io.modelcontextprotocol/tasks"))
        .extension(Extension::new("bare"))
        .extension(other)
        .tool(Tool::new("lonely", || async {}).requires_extension("com.example/absent"))
        .build()
        .unwrap_err();
    let faults: Vec<_> = error.faults().iter().map(|it| [it.kind(), it.name()].join(" ")).collect();
    let expected = [
        "extension com.example/math",
        "extension io.modelcontextprotocol/tasks",
        "extension bare",
        "method math/sum",
        "method tools/call",
        "method notifications/mine",
        "method needy",
        "method needy",
        "tool lonely",
    ];
    assert_eq!(faults, expected, "{error}");
}

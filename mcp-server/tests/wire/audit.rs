//! One event for every finished request, with what its client got.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_server::{
    Ctx, Exchange, Inbound, Limits, Principal, Server, ServerBuilder, TaskOptions, Tool, ToolError,
    protocol::Revision, testing::TestClient,
};
use serde_json::{Value, json};

#[derive(Clone, Default)]
struct Events(Arc<Mutex<Vec<Value>>>);

impl Events {
    fn of(&self, builder: ServerBuilder) -> Server {
        let events = self.clone();
        let listener = builder.audit(move |event| {
            let mut line = json!(event);
            line["reply"] =
                event.reply().map_or(Value::Null, |it| serde_json::from_slice(it).unwrap());
            events.0.lock().unwrap().push(line);
        });
        listener.build().unwrap()
    }

    fn take(&self) -> Vec<Value> {
        std::mem::take(&mut *self.0.lock().unwrap())
    }

    #[track_caller]
    fn take_one(&self) -> Value {
        let [event] = self.take().try_into().unwrap();
        event
    }
}

fn builder() -> ServerBuilder {
    let mut limits = Limits::default();
    (limits.result_bytes, limits.message_bytes) = (1000, 5000);
    let slow = || tokio::time::sleep(Duration::from_secs(2));
    let wait = |ctx: Ctx| async move {
        ctx.progress(1.0, None);
        ctx.cancellation().cancelled().await;
    };
    Server::builder("test", "1.0.0")
        .limits(limits)
        .tool(Tool::new("slow", slow))
        .tool(Tool::new("late", slow).timeout(Duration::from_secs(1)))
        .tool(Tool::new("hidden", || async {}).visible(|_| false))
        .tool(Tool::new("guarded", || async {}).scopes(["admin"]))
        .tool(Tool::new("panics", || async { panic!("on purpose") as () }))
        .tool(Tool::new("large", || async { "x".repeat(1001) }))
        .tool(Tool::new("most", || async { "x".repeat(600) }))
        .tool(Tool::new("lost", || async { Err::<(), _>(ToolError::outcome_unknown("Lost.")) }))
        .tool(Tool::new("ask", |ctx: Ctx| async move { ctx.confirm("sure", "Sure?").await }))
        .tool(Tool::new("job", slow).task(TaskOptions::new()))
        .tool(Tool::new("wait", wait))
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_ending_is_one_event() {
    let events = Events::default();
    let ada = Principal::new("ada").with_client("host");
    let client = TestClient::new(&events.of(builder())).with_tasks().principal(ada);
    for (name, outcome, ms, code, limit) in [
        ("slow", "success", 2000.0, None, None),
        ("late", "tool_error", 1000.0, None, None),
        ("hidden", "error", 0.0, Some(-32602), None),
        ("guarded", "refused", 0.0, Some(403), None),
        ("panics", "error", 0.0, Some(-32603), None),
        ("large", "tool_error", 0.0, None, Some("result_bytes")),
        ("lost", "unknown", 0.0, None, None),
        ("job", "task", 0.0, None, None),
    ] {
        let got = client.request("tools/call", json!({ "name": name })).await;
        let event = events.take_one();
        let shown = ["subject", "client", "method", "name", "outcome", "ms", "code", "limit"]
            .map(|it| &event[it]);
        assert_eq!(
            json!(shown),
            json!(["ada", "host", "tools/call", name, outcome, ms, code, limit])
        );
        match got {
            Ok(result) => assert_eq!(event["reply"]["result"], result),
            Err(error) => assert_eq!(event["reply"]["error"], json!(error)),
        }
    }

    client.tool("ask", json!({})).confirm("sure").await.unwrap();
    let outcomes: Vec<_> = events.take().into_iter().map(|mut it| it["outcome"].take()).collect();
    assert_eq!(outcomes, ["input_required", "success"]);

    for revision in [Revision::LATEST, Revision::V2025_11_25] {
        let mut waiting = client.clone().revision(revision).tool("wait", json!({}));
        waiting.next().await.unwrap();
        events.take();
        waiting.cancel().await;
        assert_eq!(events.take_one()["outcome"], "no_reply");
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_an_event_and_a_notification_is_none() {
    let events = Events::default();
    let server = events.of(builder().rate_limit(1, Duration::from_secs(3600)));
    let ping = json!({ "jsonrpc": "2.0", "id": "i".repeat(2000), "method": "ping" }).to_string();
    for (frame, expected) in [
        ("{".to_owned(), json!([[null, "refused", null]])),
        (format!("{ping}{}", " ".repeat(5000)), json!([[null, "refused", "message_bytes"]])),
        (r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.to_owned(), json!([])),
        (ping.clone(), json!([["ping", "success", null]])),
        (ping, json!([["ping", "refused", "rate_limit"]])),
    ] {
        _ = server.exchange(frame.into(), Inbound::new()).await;
        let all = events.take();
        assert!(all.iter().all(|it| it["id"].as_str().map_or(0, str::len) <= 1024));
        assert_eq!(
            Value::from_iter(all.iter().map(|it| json!([
                it["method"],
                it["outcome"],
                it["limit"]
            ]))),
            expected
        );
    }
}

#[tokio::test]
async fn each_request_of_a_batch_has_the_reply_that_is_in_the_array() {
    let events = Events::default();
    let server = events.of(builder());
    let params = json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
    let Exchange::Reply(reply) = server.exchange(hello.to_string().into(), Inbound::new()).await
    else {
        panic!()
    };
    events.take();
    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": "most" } });
    let batch =
        json!([{ "jsonrpc": "2.0", "id": 1, "method": "ping" }, call(2), call(3)]).to_string();
    let inbound = Inbound::new().session(reply.session().cloned());
    let Exchange::Stream(mut stream) = server.exchange(batch.into(), inbound).await else {
        panic!()
    };
    let replies: Value = stream.next().await.unwrap().into_string().parse().unwrap();
    let all = events.take();
    assert_eq!(Value::from_iter(all.iter().map(|it| it["reply"].clone())), replies);
    assert_eq!(all[2]["limit"], "result_bytes");

    let wait =
        json!({ "jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": { "name": "wait" } });
    let batch = json!([{ "jsonrpc": "2.0", "id": 4, "method": "ping" }, wait]).to_string();
    drop(server.exchange(batch.into(), Inbound::new().session(reply.session().cloned())).await);
    let outcomes: Vec<_> = events.take().into_iter().map(|mut it| it["outcome"].take()).collect();
    assert_eq!(outcomes, ["no_reply"; 2]);
}

#[tokio::test]
async fn a_listener_that_panics_costs_neither_the_reply_nor_other_listeners() {
    let events = Events::default();
    let server = events.of(builder().audit(|_| panic!("on purpose")));
    assert!(TestClient::new(&server).list_resources().await.is_err());
    assert!(!TestClient::new(&server).tool("most", json!({})).await.unwrap().failed());
    assert_eq!(events.take().len(), 2);
}

#[tokio::test]
async fn a_resend_that_gets_the_stored_result_is_marked() {
    let events = Events::default();
    let pay = Tool::new("pay", |ctx: Ctx| async move { ctx.once("pay", async || Ok(45)).await });
    let client = TestClient::new(&events.of(builder().tool(pay)));
    let params =
        json!({ "name": "pay", "_meta": { "keel/call-key": "0123456789abcdef".repeat(2) } });
    for repeat in [Value::Null, json!(true)] {
        client.request("tools/call", params.clone()).await.unwrap();
        let event = events.take_one();
        assert_eq!((&event["outcome"], &event["repeat"]), (&json!("success"), &repeat));
    }
}

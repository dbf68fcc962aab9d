//! One caller fills a limit of HTTP, and another is still served.

use std::time::Duration;

use mcp_server::{Limits, ServerBuilder, TaskOptions, Tool};
use serde_json::{Value, json};

use crate::{
    bearer::{Keys, holding},
    client::{Client, OLDER, text},
    limits::once_served,
    site::Site,
};

const MIB: usize = 1024 * 1024;
/// More than the buffers of a loopback connection hold.
const LARGE: usize = 12 * MIB;

async fn site(change: impl FnOnce(&mut Limits)) -> (Site, [Client; 2]) {
    let mut limits = Limits::default();
    change(&mut limits);
    let job = Tool::new("job", std::future::pending::<()>).task(TaskOptions::new());
    let large = Tool::new("large", || async { "x".repeat(LARGE) });
    let server = |builder: ServerBuilder| builder.limits(limits).tool(job).tool(large);
    let site = Site::new(server, |http| http.verifier(Keys)).await;
    let callers = ["key-ada", "key-bob"].map(|key| holding(&site, key));
    (site, callers)
}

fn with_tasks(client: &Client, method: &str, params: Value) -> Value {
    let mut message = client.message(1, method, params);
    message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"] =
        json!({ "io.modelcontextprotocol/tasks": {} });
    message
}

#[tokio::test]
async fn tasks_and_subscriptions_keep_no_padding() {
    let (_site, [ada, _]) = site(|limits| limits.http_body_bytes = 3 * MIB).await;
    let (padding, mut open) = ("x".repeat(MIB), Vec::new());
    for _ in 0..5 {
        let job = json!({ "name": "job", "arguments": {}, "padding": padding });
        let reply = ada.post(with_tasks(&ada, "tools/call", job)).reply().await;
        assert_eq!(reply["result"]["resultType"], "task");
        let filter = json!({ "notifications": { "toolsListChanged": true }, "padding": padding });
        open.push(ada.request("subscriptions/listen", filter).send().await);
    }
    assert!(open.iter().all(|stream| stream.status == 200));
}

#[tokio::test]
async fn full_bodies_leave_room_for_another_caller_and_for_ending_a_task_or_a_round() {
    let (_site, [ada, bob]) = site(|limits| limits.http_body_bytes = MIB).await;
    let state = ada.call("ask", json!({})).reply().await["result"]["requestState"].take();
    let job = |text: &str| {
        with_tasks(&ada, "tools/call", json!({ "name": "job", "arguments": { "a": text } }))
    };
    let filling = job(&"x".repeat(MIB - job("").to_string().len()));
    let task = once_served(|| ada.post(&filling)).await.last().await["result"]["taskId"].take();
    ada.echo().refused(503, -32603, "bytes of bodies").await;
    assert_eq!(bob.echo().text().await, "hello");

    let answers = json!({ "word": { "action": "accept", "content": { "text": "yes" } } });
    let round = json!({ "name": "ask", "requestState": state, "inputResponses": answers });
    assert_eq!(ada.request("tools/call", round).text().await, "yes");
    let cancel = ada.post(with_tasks(&ada, "tasks/cancel", json!({ "taskId": task })));
    assert!(cancel.with("mcp-name", task.as_str().unwrap()).reply().await["result"].is_object());
    once_served(|| ada.echo()).await;
}

#[tokio::test]
async fn unread_replies_count_as_calls_and_as_bytes_until_they_are_read() {
    let by_calls: fn(&mut Limits) = |limits| limits.calls = 2;
    let by_bytes: fn(&mut Limits) = |limits| limits.http_reply_bytes = LARGE + MIB;
    for (limit, reason) in [(by_calls, "2 calls"), (by_bytes, "bytes of unread replies")] {
        let (_site, [ada, bob]) = site(limit).await;
        let large = || ada.call("large", json!({}));
        let mut as_json = large().send().await;
        let _as_event = large().with("accept", "text/event-stream").send().await;
        large().refused(503, -32603, reason).await;
        assert_eq!(bob.echo().text().await, "hello");
        assert_eq!(text(&as_json.last().await).len(), LARGE);
        once_served(|| ada.echo()).await;
    }
}

#[tokio::test]
async fn cancellations_have_a_rate_limit_of_their_own() {
    let limit = |builder: ServerBuilder| builder.rate_limit(3, Duration::from_secs(3600));
    let site = Site::new(limit, |http| http.verifier(Keys)).await;
    let ada = holding(&site, "key-ada").handshake(OLDER).await;
    let mut held = ada.hold(1).await;
    while ada.echo().send().await.status == 200 {}
    for id in 1..=3 {
        ada.cancel(id).await;
    }
    assert_eq!(held.next().await, None);
    let params = json!({ "requestId": 4 });
    let fourth = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params });
    assert_eq!(ada.post(fourth).send().await.status, 429);
}

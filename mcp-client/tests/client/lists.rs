//! Pages and caches.

use std::time::Duration;

use mcp_client::{ErrorKind, Outcome};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    builder, fails,
    script::{Script, tool},
};

fn paged(page: impl Fn(Option<&str>) -> Value + Send + Sync + 'static) -> mcp_client::Client {
    builder().build(
        Script::modern(move |peer, it| peer.reply(it, page(it["params"]["cursor"].as_str())))
            .endpoint(),
    )
}

#[tokio::test]
async fn pages_are_followed_and_bad_entries_left_out() {
    let odd = json!({ "name": "b", "inputSchema": {}, "annotations": "none", "novelty": 1 });
    let sent = odd.clone();
    let client = paged(move |cursor| match cursor {
        None => json!({ "tools": [tool("a"), 7, { "name": "no schema" }], "nextCursor": "" }),
        Some(_) => json!({ "tools": [null, sent], "nextCursor": null }),
    });
    let names: Vec<_> = client.list_tools().await.unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["a", "b"]);
    assert_eq!(client.list_usable("tools/list", "tools").await.unwrap(), [tool("a"), odd]);

    let ends_with_empty_cursor = paged(|_| json!({ "tools": [tool("a")], "nextCursor": "" }));
    assert_eq!(ends_with_empty_cursor.list_tools().await.unwrap().len(), 1);
    let begins_again = paged(|cursor| match cursor {
        Some("b") => json!({ "tools": [tool("b")], "nextCursor": "" }),
        _ => json!({ "tools": [tool("a")], "nextCursor": "b" }),
    });
    assert_eq!(begins_again.list_tools().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_list_begins_again_if_its_cursor_has_expired() {
    let cursors = std::sync::Mutex::new(["old", "new"].into_iter());
    let script = Script::modern(move |peer, it| match it["params"]["cursor"].as_str() {
        Some("old") => peer.fail(it, -32602),
        Some(_) => peer.reply(it, json!({ "tools": [tool("b")] })),
        None => {
            let next = cursors.lock().unwrap().next();
            peer.reply(it, json!({ "tools": [tool("a")], "nextCursor": next, "ttlMs": 60_000 }));
        }
    });
    assert_eq!(builder().build(script.endpoint()).list_tools().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_list_that_never_ends_is_stopped() {
    let circular = paged(|_| json!({ "tools": [], "nextCursor": "again" }));
    fails(circular.list_tools().await, ErrorKind::Protocol, Outcome::Unknown, "cursor repeats");
    let endless = |padding: usize| {
        paged(
            move |cursor| json!({ "tools": [], "padding": " ".repeat(padding), "nextCursor": format!("{}.", cursor.unwrap_or("")) }),
        )
    };
    fails(endless(0).list_tools().await, ErrorKind::Limit, Outcome::Unknown, "1000 pages");
    fails(endless(4 << 20).list_tools().await, ErrorKind::Limit, Outcome::Unknown, "bytes");
}

#[tokio::test(start_paused = true)]
async fn a_result_is_reused_until_it_expires_or_changes() {
    let script = Script::modern(|peer, it| {
        peer.reply(it, json!({ "tools": [], "contents": [], "ttlMs": 1000 }))
    });
    let client = builder().build(script.endpoint());
    let counts = async || {
        sleep(Duration::from_millis(1)).await;
        client.list_tools().await.unwrap();
        client.read_resource("test://a").await.unwrap();
        client.read_resource("test://b").await.unwrap();
        [script.heard("tools/list").len(), script.heard("resources/read").len()]
    };
    assert_eq!([counts().await, counts().await], [[1, 2], [1, 2]]);
    script.peers()[0].notify("tools/list_changed", json!({}));
    assert_eq!(counts().await, [2, 2]);
    script.peers()[0].notify("resources/updated", json!({ "uri": "test://a" }));
    assert_eq!(counts().await, [2, 3]);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(counts().await, [3, 5]);
    client.read_resource("test://a").fresh().await.unwrap();
    client.read_resource("test://a").meta("tenant", 2).await.unwrap();
    assert_eq!(counts().await, [3, 7]);
}

#[tokio::test]
async fn a_result_that_a_change_overtook_or_that_needed_input_is_not_reused() {
    let script = Script::modern(|peer, request| {
        match (&request["params"]["uri"], &request["params"]["requestState"]) {
            (Value::Null, _) => {
                peer.notify("tools/list_changed", json!({}));
                peer.reply(request, json!({ "tools": [], "ttlMs": 60_000 }));
            }
            (_, Value::Null) => peer.reply(
                request,
                json!({ "resultType": "input_required", "requestState": "s", "ttlMs": 60_000 }),
            ),
            _ => peer.reply(request, json!({ "contents": [], "ttlMs": 60_000 })),
        }
    });
    let client = builder().build(script.endpoint());
    for _ in 0..2 {
        client.list_tools().await.unwrap();
        client.read_resource("test://a").await.unwrap();
    }
    assert_eq!([script.heard("tools/list").len(), script.heard("resources/read").len()], [2, 4]);
}

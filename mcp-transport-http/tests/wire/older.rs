//! Clients that make a handshake.

use mcp_server::{ContentBlock, Ctx, Tool, protocol::LoggingLevel, store::MemoryStore};
use serde_json::json;

use crate::{
    client::{MODERN, OLDER, SESSION, VERSION, assert_has, text},
    site::Site,
};

/// Two servers with one store.
async fn replicas() -> [Site; 2] {
    #[expect(deprecated, reason = "older clients still set a level")]
    let log = |ctx: Ctx| async move {
        ctx.log(LoggingLevel::Debug, "detail");
        ctx.log(LoggingLevel::Error, "trouble");
    };
    let store = MemoryStore::new();
    let start = async || Site::with(|b| b.store(store.clone()).tool(Tool::new("log", log))).await;
    [start().await, start().await]
}

#[tokio::test]
async fn each_revision_is_served_in_its_own_form() {
    let sound = Tool::new("sound", || async { ContentBlock::audio("AAAA", "audio/wav") });
    let site = Site::with(|builder| builder.tool(sound)).await;
    for revision in ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"] {
        let client = site.handshake(revision).await;
        // The version header is younger than some of these, and others forget it.
        for client in [client.clone(), client.without(VERSION)] {
            assert_eq!(
                client.call("client", json!({})).text().await,
                format!("tester in {revision}")
            );
            assert_eq!(client.request("ping", json!({})).reply().await["result"], json!({}));
            let result = client.call("sound", json!({})).reply().await["result"].take();
            let kind = if revision == "2024-11-05" { "text" } else { "audio" };
            assert_eq!(
                (&result["content"][0]["type"], result.get("resultType")),
                (&json!(kind), None)
            );
        }
    }
}

#[tokio::test]
async fn a_client_that_keeps_no_session_is_served() {
    let site = Site::start().await;
    let client = site.handshake(OLDER).await.without(SESSION);
    assert_eq!(client.call("client", json!({})).text().await, "nobody in 2025-11-25");
    let client = client.without(VERSION);
    assert_eq!(client.call("client", json!({})).text().await, "nobody in 2025-03-26");
    client.echo().with(VERSION, "1999-01-01").refused(400, -32022, "use one of").await;
}

#[tokio::test]
async fn a_session_outlives_a_restart_with_what_the_client_declared() {
    let before = Site::start().await;
    let client = before.handshake("2025-06-18").await;
    before.stop().await;
    let after = Site::start().await;
    let client = client.moved_to(&after);
    assert_eq!(client.call("client", json!({})).text().await, "tester in 2025-06-18");
    let mut call = client.call("ask", json!({})).send().await;
    client.answer(&call.next().await.unwrap(), "keel").await;
    assert_eq!(text(&call.last().await), "keel");
}

#[tokio::test]
async fn a_session_from_other_software_is_told_to_start_over_and_can() {
    let site = Site::start().await;
    let client = site.handshake(OLDER).await.with(SESSION, "0b9f6c1e-other");
    client.echo().refused(404, -32600, "initialize").await;
    client.listen().refused(404, -32600, "initialize").await;
    client
        .post(json!([client.message(1, "ping", json!({}))]))
        .refused(404, -32600, "initialize")
        .await;
    // Some hosts never drop an id that they have kept.
    for client in [client.clone(), client.without(SESSION)] {
        let client = client.handshake(OLDER).await;
        assert_eq!(client.call("client", json!({})).text().await, "tester in 2025-11-25");
    }
}

#[tokio::test]
async fn a_handshake_is_served_whatever_revision_its_header_names() {
    let site = Site::start().await;
    for named in [MODERN, "2099-01-01", "2025-06-18"] {
        let params = json!({ "protocolVersion": MODERN, "capabilities": {} });
        let handshake = site.client().without(VERSION).request("initialize", params);
        let mut response = handshake.with(VERSION, named).with(SESSION, "other").send().await;
        let client = site.follow(&mut response).await.0;
        assert_eq!(client.call("client", json!({})).text().await, "nobody in 2025-11-25");
    }
}

#[tokio::test]
async fn only_the_asked_session_can_answer_at_any_replica() {
    let [first, second] = replicas().await;
    let (client, stranger) = (first.handshake(OLDER).await, first.handshake(OLDER).await);
    for answering in [client.clone(), client.moved_to(&second)] {
        let mut call = client.call("ask", json!({})).send().await;
        let question = call.next().await.unwrap();
        assert_eq!(question["method"], "elicitation/create");
        stranger.answer(&question, "wrong").await;
        client.clone().without(SESSION).answer(&question, "wrong").await;
        answering.answer(&question, "keel").await;
        assert_eq!(text(&call.last().await), "keel");
    }
}

#[tokio::test]
async fn a_question_that_is_never_answered_is_withdrawn() {
    let site =
        Site::limited(|limits| limits.answer_time = std::time::Duration::from_millis(50)).await;
    let mut call = site.handshake(OLDER).await.call("ask", json!({})).send().await;
    let question = call.next().await.unwrap();
    assert_eq!(call.next().await.unwrap()["params"]["requestId"], question["id"]);
    assert_has(text(&call.last().await), "50ms");
}

#[tokio::test]
async fn a_notification_at_any_replica_cancels_only_its_own_request() {
    let [first, second] = replicas().await;
    let (client, stranger) = (first.handshake(OLDER).await, first.handshake(OLDER).await);
    let mut spared = [stranger.hold(1).await, client.hold("1").await];
    for (id, cancelling) in [(1, client.clone()), (2, client.moved_to(&second))] {
        let mut call = client.hold(id).await;
        cancelling.cancel(id).await;
        assert_eq!(call.next().await, None);
        first.fixture.cancelled.take().await;
    }
    spared.iter().for_each(|_| first.fixture.release.give());
    for call in &mut spared {
        assert_eq!(text(&call.last().await), "released");
    }
}

#[tokio::test]
async fn a_cancelled_call_that_sent_nothing_ends_with_no_message() {
    let site = Site::start().await;
    for (accept, status) in [("*/*", 200), ("application/json", 204)] {
        let client = site.handshake(OLDER).await;
        let call = client.call("hold", json!({})).with("accept", accept);
        let (mut response, ()) = tokio::join!(call.send(), async {
            site.fixture.started.take().await;
            client.cancel(1).await;
        });
        assert_eq!((response.status, response.next().await), (status, None));
    }
}

#[tokio::test]
async fn hanging_up_cancels_nothing() {
    let site = Site::start().await;
    let [modern, older] = site.in_both_eras().await;
    drop(older.hold(1).await);
    // Once this later hang-up has been noticed, so has the one above.
    drop(modern.hold(1).await);
    site.fixture.cancelled.take().await;
    site.fixture.release.give();
    site.fixture.finished.take().await;
    assert_eq!(site.fixture.cancelled.count(), 0);
}

#[tokio::test]
async fn a_log_level_holds_at_every_replica() {
    let [first, second] = replicas().await;
    let client = first.handshake(OLDER).await;
    client.request("logging/setLevel", json!({ "level": "warning" })).reply().await;
    let mut call = client.moved_to(&second).call("log", json!({})).send().await;
    assert_eq!(call.next().await.unwrap()["params"]["data"], "trouble");
    assert!(call.last().await["result"].is_object());
}

#[tokio::test]
async fn the_stream_carries_what_was_subscribed_to_at_any_replica() {
    let [first, second] = replicas().await;
    let client = first.handshake(OLDER).await;
    let mut stream = client.listening().await;
    let set = async |method, uri| {
        let request = client.moved_to(&second).request(method, json!({ "uri": uri }));
        assert_eq!(request.reply().await["result"], json!({}));
    };
    set("resources/subscribe", "test://a").await;
    first.server.resource_updated("test://0");
    first.server.resource_updated("test://a");
    assert_eq!(stream.next().await.unwrap()["params"]["uri"], "test://a");

    set("resources/unsubscribe", "test://a").await;
    set("resources/subscribe", "test://b").await;
    first.server.resource_updated("test://a");
    first.server.resource_updated("test://b");
    assert_eq!(stream.next().await.unwrap()["params"]["uri"], "test://b");
}

#[tokio::test]
async fn a_newer_stream_at_any_replica_ends_the_one_before() {
    let [first, second] = replicas().await;
    let client = first.handshake(OLDER).await;
    let mut stream = client.listening().await;
    for site in [&first, &second] {
        let newer = client.moved_to(site).listening().await;
        site.fixture.catalog.tools().insert(Tool::new("new", || async {})).unwrap();
        assert_eq!(stream.next().await, None);
        stream = newer;
        assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
    }
    client.without(SESSION).listen().refused(405, -32600, "POST").await;
}

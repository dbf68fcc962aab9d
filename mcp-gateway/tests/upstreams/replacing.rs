//! An upstream takes the place of another.

use std::{future::ready, time::Duration};

use mcp_client::{Client, ErrorKind};
use mcp_gateway::Upstreams;
use mcp_server::{Ctx, Tool};
use serde_json::{Value, json};

use crate::{harness::*, questions::answer_to};

/// Its state opens on no other program, since each has a store of its own.
fn asking(reply: &'static str) -> Program {
    let ask = move |ctx: Ctx| async move {
        ctx.confirm("first", "Sure?").await?;
        ctx.confirm("second", "Really?").await.map(|()| reply)
    };
    Program::of(server().tool(Tool::new("ask", ask)).tool(Tool::new("say", move || ready(reply))))
}

fn client_of(upstreams: &Upstreams) -> Client {
    let gateway = Program::of(hub().mount(upstreams.toolset("all")));
    builder(MODERN).handlers(agreeing()).build(gateway.endpoint())
}

async fn send(client: &Client, params: Value) -> Value {
    client.request("tools/call", params).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_an_answer_ends_on_the_upstream_that_asked() {
    for far in [MODERN, OLDER] {
        let ([old, middle, new], upstreams) =
            (["old", "middle", "new"].map(asking), Upstreams::new());
        upstreams.insert(old.upstream("up", far)).unwrap();
        let client = client_of(&upstreams);
        let mut reply = send(&client, json!({"name": "ask"})).await;
        for (next, name) in [(&middle, "middle"), (&new, "new")] {
            upstreams.insert(next.upstream("up", far)).unwrap();
            assert_eq!(text(&client, "say").await, name);
            reply = send(&client, answer_to("ask", &reply)).await;
        }
        assert_eq!(reply["content"][0]["text"], "old");
        eventually(async || old.running() + middle.running() == 0).await;
        assert_eq!(text(&client, "ask").await, "new");
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_keeps_a_replaced_upstream_only_for_its_time_and_while_the_set_has_it() {
    let answer_time = 10 * PATIENCE;
    for ending in ["time", "remove", "close"] {
        let (old, upstreams) = (asking("old"), Upstreams::new());
        upstreams.insert(old.upstream("up", MODERN).answer_time(answer_time)).unwrap();
        let client = client_of(&upstreams);
        send(&client, json!({"name": "ask"})).await;
        upstreams.insert(asking("new").upstream("up", MODERN)).unwrap();
        tokio::time::sleep(PATIENCE).await;
        assert_eq!(old.running(), 1);
        match ending {
            "time" => tokio::time::sleep(answer_time).await,
            "remove" => assert!(upstreams.remove("up")),
            _ => upstreams.close().await,
        }
        eventually(async || old.running() == 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_does_not_start_leaves_the_set_as_it_was() {
    let ([old, broken, new], upstreams) = (["old", "broken", "new"].map(asking), Upstreams::new());
    upstreams.insert_when_started(old.upstream("up", MODERN)).await.unwrap();
    let (client, silent) = (client_of(&upstreams), Program::silent());

    broken.set_broken(true);
    let error = upstreams.insert_when_started(broken.upstream("up", MODERN)).await.unwrap_err();
    assert!(error.message().contains("out of tea"), "{error}");
    let slow = silent.upstream("up", MODERN).start_time(Duration::from_secs(9));
    let (error, meanwhile) =
        tokio::join!(upstreams.insert_when_started(slow), text(&client, "say"));
    assert_eq!((error.unwrap_err().kind(), &*meanwhile), (ErrorKind::TimedOut, "old"));

    tokio::time::sleep(PATIENCE).await;
    assert_eq!((&*text(&client, "say").await, broken.starts(), silent.running()), ("old", 1, 0));
    upstreams.insert_when_started(new.upstream("up", OLDER).lazy()).await.unwrap();
    assert_eq!(text(&client, "say").await, "new");
    eventually(async || old.running() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn one_with_a_bad_name_is_refused_and_never_started() {
    let (program, upstreams) = (asking("hello"), Upstreams::new());
    for name in ["", "a/1", "two words", "café"] {
        let upstream = || program.upstream(name, MODERN);
        let error = upstreams.insert(upstream()).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains("ASCII letters"), "{error}");
        let error = upstreams.insert_when_started(upstream()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(!upstreams.remove(name));
        assert!(hub().mount(upstream().toolset()).build().is_err());
    }
    tokio::time::sleep(PATIENCE).await;
    assert_eq!(program.starts(), 0);
    upstreams.insert(program.upstream("Up_2-b", MODERN)).unwrap();
}

//! Each limit that HTTP has, at it and just past it.
//!
//! A time limit is set either short, where the test waits for it, or to no limit.

use std::{convert::Infallible, time::Duration};

use axum::body::Body;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

use crate::{
    client::{Client, Request, Response, soon, text},
    site::Site,
};

const SHORT: Duration = Duration::from_millis(100);
const HEALTH: &str = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";

/// A call with the id 7, in a body of exactly this size.
fn padded(client: &Client, tool: &str, size: usize) -> String {
    let params = json!({ "name": tool, "_meta": { "progressToken": 1 } });
    let mut body = client.message(7, "tools/call", params).to_string();
    body.insert_str(body.len() - 1, &" ".repeat(size - body.len()));
    body
}

/// Sends the body in parts, with no declared length.
fn chunked(client: &Client, body: String) -> Request {
    let parts: Vec<_> = body.as_bytes().chunks(100).map(<[u8]>::to_vec).collect();
    client.post(body).body(Body::from_stream(stream::iter(parts).map(Ok::<_, Infallible>)))
}

/// Repeats a request until the server has noticed that there is room.
pub(crate) async fn once_served(request: impl Fn() -> Request) -> Response {
    soon(async {
        loop {
            match request().send().await {
                response if response.status == 503 => sleep(Duration::from_millis(1)).await,
                response => {
                    break Some(response).filter(|response| response.status == 200).unwrap();
                }
            }
        }
    })
    .await
}

#[tokio::test]
async fn a_message_past_the_size_is_413_with_its_id() {
    let site = Site::limited(|limits| limits.message_bytes = 5000).await;
    for client in site.in_both_eras().await {
        for post in [|client: &Client, body: String| client.post(body), chunked] {
            let request = |size| post(&client, padded(&client, "client", size));
            for size in [5001, 100_000] {
                assert_eq!(request(size).refused(413, -32600, "5000 bytes").await["id"], 7);
            }
            assert!(request(5000).reply().await["result"].is_object());
        }
    }
}

#[tokio::test]
async fn calls_past_the_limit_are_503_but_answers_and_cancellations_are_taken() {
    let site = Site::limited(|limits| limits.calls = 2).await;
    let [modern, older] = site.in_both_eras().await;
    let (mut asking, mut held) = (older.call("ask", json!({})).send().await, older.hold(2).await);
    for client in [&modern, &older] {
        assert_eq!(client.echo().refused(503, -32603, "2 calls").await["id"], 1);
        assert_eq!(client.echo().send().await.header("retry-after"), "1");
        client.listening().await;
    }
    older.cancel(2).await;
    assert_eq!(held.next().await, None);
    once_served(|| modern.echo()).await;

    let _held = modern.hold(1).await;
    older.answer(&asking.next().await.unwrap(), "keel").await;
    assert_eq!(text(&asking.last().await), "keel");
}

#[tokio::test]
async fn streams_past_the_limit_are_503_until_one_hangs_up() {
    let site = Site::limited(|limits| limits.streams = 2).await;
    let [modern, older] = site.in_both_eras().await;
    let mut open = vec![modern.listening().await, older.listening().await];
    let clients = site.in_both_eras().await;
    for client in clients.iter().rev() {
        client.listen().refused(503, -32603, "2 streams").await;
        assert_eq!(client.echo().text().await, "hello");
        open.remove(0);
        open.push(once_served(|| client.listen()).await);
    }
}

#[tokio::test]
async fn bodies_count_for_as_long_as_their_calls_run() {
    let site = Site::limited(|limits| limits.http_body_bytes = 10_000).await;
    let request = |size| site.post(padded(&site, "client", size));
    let mut held = site.post(padded(&site, "hold", 6000)).send().await;
    request(4001).refused(503, -32603, "10000 bytes").await;
    chunked(&site, padded(&site, "client", 4001)).refused(503, -32603, "10000 bytes").await;
    assert!(request(4000).reply().await["result"].is_object());

    site.fixture.release.give();
    while held.next().await.is_some() {}
    once_served(|| request(10_000)).await;
}

#[tokio::test]
async fn answers_and_cancellations_have_room_when_bodies_are_at_their_limit() {
    let site = Site::limited(|limits| limits.http_body_bytes = 10_000).await;
    let [modern, older] = site.in_both_eras().await;
    let mut asking = older.post(padded(&older, "ask", 4000)).send().await;
    let mut held = older.post(padded(&older, "hold", 6000).replace(":7", ":8")).send().await;
    held.next().await.unwrap();
    modern.echo().refused(503, -32603, "10000 bytes").await;
    let notification =
        |size| modern.post(format!(r#"{{"jsonrpc":"2.0","method":"a"}}{:size$}"#, ""));
    notification(16 * 1024 - 30).accepted().await;
    notification(16 * 1024 - 29).refused(503, -32603, "10000 bytes").await;
    older.cancel(8).await;
    assert_eq!(held.next().await, None);

    let _held = once_served(|| modern.post(padded(&modern, "hold", 6000))).await;
    older.answer(&asking.next().await.unwrap(), "keel").await;
    assert_eq!(text(&asking.last().await), "keel");
}

#[tokio::test]
async fn a_slow_body_is_408_and_frees_its_room() {
    let site = Site::limited(|limits| {
        (limits.http_body_time, limits.http_body_bytes) = (SHORT, 10_000);
    })
    .await;
    let trickle = stream::repeat(" ").then(|space| async move {
        sleep(SHORT / 10).await;
        Ok::<_, Infallible>(space)
    });
    let stalled = stream::iter([Ok::<_, Infallible>(" ".repeat(9000))]).chain(stream::pending());
    for body in [Body::from_stream(trickle), Body::from_stream(stalled)] {
        site.echo().body(body).refused(408, -32600, "100ms").await;
    }
    once_served(|| site.post(padded(&site, "client", 10_000))).await;
}

#[tokio::test]
async fn only_the_body_time_applies_to_a_body_and_no_time_to_a_call() {
    let site = Site::limited(|limits| {
        (limits.http_header_time, limits.http_idle_time) = (SHORT, SHORT);
    })
    .await;
    let body = padded(&site, "hold", 1000);
    let request = site.post(&body).body(Body::from_stream(stream::once(async {
        sleep(SHORT * 2).await;
        Ok::<_, Infallible>(body)
    })));
    let mut call = request.send().await;
    call.next().await.unwrap();
    sleep(SHORT * 2).await;
    site.fixture.release.give();
    assert_eq!(text(&call.last().await), "released");
}

async fn timed(header_time: Duration, idle_time: Duration) -> Site {
    Site::limited(|limits| {
        (limits.http_header_time, limits.http_idle_time) = (header_time, idle_time)
    })
    .await
}

/// Sends the rest of [`HEALTH`], and reads the response.
async fn finish(socket: &mut TcpStream, rest: &str) {
    socket.write_all(rest.as_bytes()).await.unwrap();
    let mut response = Vec::new();
    while !response.ends_with(b"\r\n\r\nok") {
        response.push(soon(socket.read_u8()).await.expect("the connection was closed"));
    }
}

/// A connection that has made one request.
async fn used(site: &Site) -> TcpStream {
    // With no await between connecting and writing, the server's short limit cannot come first.
    let mut socket = std::net::TcpStream::connect(site.address).unwrap();
    std::io::Write::write_all(&mut socket, HEALTH.as_bytes()).unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut socket = TcpStream::from_std(socket).unwrap();
    finish(&mut socket, "").await;
    socket
}

#[tokio::test]
async fn headers_that_never_come_or_never_end_are_dropped() {
    let site = timed(SHORT, Duration::MAX).await;
    let fresh = async || TcpStream::connect(site.address).await.unwrap();
    assert!(soon(fresh().await.read_u8()).await.is_err());
    let mut stalled = used(&site).await;
    stalled.write_all(b"GET /").await.unwrap();
    assert!(soon(stalled.read_u8()).await.is_err());
    for mut socket in [used(&site).await, fresh().await] {
        soon(async {
            while socket.write_all(b"G").await.is_ok() {
                sleep(SHORT / 10).await;
            }
        })
        .await;
    }
}

#[tokio::test]
async fn an_idle_connection_outlives_the_header_time() {
    let site = timed(SHORT, Duration::MAX).await;
    let mut socket = used(&site).await;
    for _ in 0..2 {
        sleep(SHORT * 2).await;
        finish(&mut socket, HEALTH).await;
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_in_the_end_but_not_once_headers_have_begun() {
    let site = timed(Duration::MAX, SHORT * 5).await;
    let (mut idle, mut begun) = (used(&site).await, used(&site).await);
    let (start, rest) = HEALTH.split_at(10);
    begun.write_all(start.as_bytes()).await.unwrap();
    assert!(soon(idle.read_u8()).await.is_err());
    sleep(SHORT).await;
    finish(&mut begun, rest).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_client_that_stops_reading_is_dropped() {
    use mcp_server::{Ctx, Limits, State, Tool};

    let flood = Tool::new("flood", |ctx: Ctx| async move {
        for step in (0..).take_while(|_| !ctx.is_cancelled()) {
            ctx.progress_message(step.into(), None, "x".repeat(100_000));
            sleep(Duration::from_millis(1)).await;
        }
        let fixture: State<crate::site::Fixture> = ctx.state().unwrap();
        fixture.cancelled.give();
    });
    let mut limits = Limits::default();
    limits.http_idle_time = SHORT;
    let site = Site::with(|builder| builder.tool(flood).limits(limits)).await;
    let _unread = site.post(padded(&site, "flood", 1000)).send().await;
    site.fixture.cancelled.take().await;
}

/// Past 256 connections, each gives up its buffers between requests.
#[tokio::test]
async fn a_crowd_of_connections_changes_nothing_for_each() {
    let site = timed(Duration::MAX, SHORT * 30).await;
    let mut crowd = Vec::new();
    for _ in 0..300 {
        crowd.push(used(&site).await);
    }
    let (start, rest) = HEALTH.split_at(10);
    let mut socket = crowd.pop().unwrap();
    finish(&mut socket, HEALTH).await;
    // The start of one request comes with the one before, and the rest after a pause.
    finish(&mut socket, &[HEALTH, start].concat()).await;
    sleep(SHORT).await;
    finish(&mut socket, rest).await;

    let long = "x".repeat(8 << 20);
    assert_eq!(site.call("echo", json!({ "text": long })).text().await.len(), long.len());
    let mut held = site.hold(1).await;
    site.fixture.release.give();
    assert_eq!(text(&held.last().await), "released");

    assert!(soon(socket.read_u8()).await.is_err(), "the idle time still counts");
}

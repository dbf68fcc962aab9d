//! A duplex connection's ids, back-pressure and end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use mcp_server::{Ctx, Limits, Server, Tool, blocking};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

/// `sleep` waits `n` seconds, `fill` gives `n` bytes, and both count their starts.
fn server(change: impl FnOnce(&mut Limits)) -> (Server, impl Fn() -> usize) {
    let starts = Arc::new(AtomicUsize::new(0));
    let counting = |name, work: fn(u64) -> (u64, usize)| {
        let starts = starts.clone();
        Tool::new(name, move |args: Number| {
            starts.fetch_add(1, Ordering::Relaxed);
            let (seconds, bytes) = work(args.n);
            async move {
                if seconds > 0 {
                    sleep(Duration::from_secs(seconds)).await;
                }
                "x".repeat(bytes)
            }
        })
    };
    let ask =
        Tool::new("ask", |ctx: Ctx| async move { Ok(ctx.elicit::<Approval>("ok", "?").await?.ok) });
    let builder = limited(change).tool(ask).tool(counting("sleep", |n| (n, 0)));
    let server = builder.tool(counting("fill", |n| (0, n as usize))).build().unwrap();
    (server, move || starts.load(Ordering::Relaxed))
}

fn nap(id: u32, seconds: u64) -> Value {
    call(id, "sleep", json!({ "n": seconds }))
}

#[tokio::test(start_paused = true)]
async fn calls_overlap_and_an_id_in_flight_is_refused() {
    let mut pipe = Pipe::new(&server(|_| {}).0);
    pipe.send(nap(1, 2)).await;
    assert_eq!(pipe.ask(nap(1, 0)).await["error"]["code"], -32600);
    assert_eq!(pipe.ask(nap(2, 1)).await["id"], 2);
    let first = pipe.next().await;
    assert!(first["id"] == 1 && first["result"].is_object());
    assert!(pipe.ask(nap(1, 0)).await["result"].is_object());
}

#[tokio::test]
async fn a_plain_function_that_blocks_holds_up_no_other_call() {
    let (release, wait) = std::sync::mpsc::channel::<()>();
    let wait = Arc::new(std::sync::Mutex::new(wait));
    let block = Tool::new("block", move || {
        let wait = wait.clone();
        blocking(move || wait.lock().unwrap().recv().is_ok())
    });
    let mut pipe =
        Pipe::new(&builder().tool(block).tool(Tool::new("quick", || async {})).build().unwrap());
    pipe.send(call(1, "block", json!({}))).await;
    assert_eq!(pipe.ask(call(2, "quick", json!({}))).await["id"], 2);
    release.send(()).unwrap();
    assert_eq!(pipe.next().await["result"]["content"][0]["text"], "true");
}

#[tokio::test(start_paused = true)]
async fn requests_past_the_limit_queue_and_can_be_cancelled_there() {
    let (server, starts) = server(|_| {});
    let mut pipe = Pipe::new(&server);
    for id in 0..4098 {
        pipe.send(nap(id, 10)).await;
    }
    settle().await;
    assert_eq!(starts(), 4096);

    pipe.send(cancel(4097)).await;
    pipe.send(cancel(0)).await;
    settle().await;
    assert_eq!(starts(), 4097);
    sleep(Duration::from_secs(11)).await;
    assert_eq!((pipe.drain().await.len(), starts()), (4096, 4097));
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_does_not_read_is_not_read_either() {
    let (server, starts) = server(|limits| limits.connection_bytes = 1_000_000);
    let mut pipe = Pipe::new(&server);
    let mut sent = 0;
    loop {
        sent += 1;
        if timeout(Duration::from_secs(1), pipe.send(call(sent, "fill", json!({ "n": 100_000 }))))
            .await
            .is_err()
        {
            break;
        }
        assert!(sent < 1000, "reading never paused");
    }
    assert!(starts() <= 11, "{} replies were made for a budget of ten", starts());
    assert_eq!(pipe.drain().await.len(), sent, "nothing is lost");
    assert!(pipe.ask(nap(0, 0)).await["result"].is_object());
}

#[tokio::test(start_paused = true)]
async fn unsent_replies_count_by_the_memory_that_they_hold() {
    let mut pipe = Pipe::new(&server(|limits| limits.connection_bytes = 1_000_000).0);
    for id in 0..100 {
        _ = pipe.send(call(id, "fill", json!({ "n": 20_000 }))).now_or_never();
        settle().await;
    }
    let unsent = std::iter::from_fn(|| pipe.outbound.try_next());
    let held: Vec<usize> = unsent.map(|reply| reply.into_string().capacity()).collect();
    let all_but_the_last: usize = held[1..].iter().sum();
    assert!((500_000..1_000_000).contains(&all_but_the_last), "{held:?}");
}

#[tokio::test(start_paused = true)]
async fn a_full_connection_still_reads_the_answer_that_a_call_waits_for() {
    let (server, _) =
        server(|limits| (limits.connection_requests, limits.connection_bytes) = (1, 20_000));
    let mut pipe = Pipe::after_handshake(&server, "2025-11-25").await;
    let question = pipe.ask(older(100, "tools/call", json!({ "name": "ask" }))).await;
    for id in 0..10 {
        pipe.send(nap(id, 0)).now_or_never().expect("reading goes on");
    }
    let refused = pipe.drain().await;
    assert!(
        refused.iter().all(|reply| reply["error"]["message"].as_str().unwrap().contains("20000"))
    );
    assert!((1..10).contains(&refused.len()));

    pipe.send(
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": accept(json!({ "ok": true })) }),
    )
    .await;
    let served = pipe.drain().await;
    assert_eq!(served[0]["result"]["content"][0]["text"], "true");
    assert_eq!(served.len() + refused.len(), 11);
}

#[tokio::test(start_paused = true)]
async fn the_server_refuses_calls_past_its_limit() {
    let (server, _) = server(|limits| limits.calls = 2);
    let mut pipes = [(); 3].map(|()| Pipe::new(&server));
    for pipe in &mut pipes {
        pipe.send(nap(1, 1)).await;
        settle().await;
    }
    let refusal = pipes[2].outbound.next().await.unwrap();
    assert_eq!(refusal.refusal(), Some(&mcp_server::Refusal::Busy));
    assert!(pipes[1].next().await["result"].is_object());
    assert!(pipes[2].ask(nap(1, 0)).await["result"].is_object());
}

#[tokio::test(start_paused = true)]
async fn the_end_of_input_and_a_shutdown_each_have_their_drain() {
    for (shut_down, drain) in [(false, 5), (true, 25)] {
        let (server, starts) = server(|limits| limits.connection_requests = 1);
        let mut pipe = Pipe::new(&server);
        for request in [nap(1, drain - 1), nap(2, 100), nap(3, 0)] {
            pipe.send(request).await;
        }
        let (Pipe { connection, mut outbound }, began) = (pipe, Instant::now());
        if shut_down {
            connection.shut_down()
        } else {
            drop(connection)
        }

        assert!(outbound.next().await.unwrap().into_string().contains(r#""id":1,"result""#));
        for _ in 0..2 {
            assert!(outbound.next().await.unwrap().into_string().contains("shut down"));
        }
        assert!(outbound.next().await.is_none());
        assert_eq!((began.elapsed().as_secs(), starts()), (drain, 2));
        outbound.close().await;
        assert_eq!(began.elapsed().as_secs(), drain + 1, "the cancelled handler had its grace");
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_gone_frees_everything() {
    let (server, _) = server(|limits| limits.calls = 1);
    let mut gone = Pipe::new(&server);
    gone.send(nap(1, 100)).await;
    settle().await;
    drop(gone.outbound);
    sleep(Duration::from_secs(2)).await;
    assert!(Pipe::new(&server).ask(nap(1, 0)).await["result"].is_object());
}

/// Its one worker is held up, so that every request is read before the first one runs.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn requests_that_seem_quick_still_wait_for_unsent_replies() {
    let (server, starts) = server(|limits| limits.connection_bytes = 1 << 20);
    let (mut pipe, (release, held)) = (Pipe::new(&server), std::sync::mpsc::channel::<()>());
    tokio::spawn(async move { held.recv() });
    for id in 0..3 {
        pipe.send(call(id, "fill", json!({ "n": 2 << 20 }))).await;
    }
    drop(release);
    while starts() == 0 {
        sleep(Duration::from_millis(1)).await;
    }
    // The worker comes to this only after the three.
    tokio::spawn(async {}).await.unwrap();
    assert_eq!(starts(), 1);
    for _ in 0..3 {
        assert!(pipe.next().await["result"].is_object());
    }
}

/// A transport that selects between `receive` and something else drops it at any wait.
#[tokio::test(start_paused = true)]
async fn a_frame_is_served_even_if_receiving_it_is_cancelled_at_once() {
    use futures_util::FutureExt;
    let ask = |ctx: Ctx| async move { Ok(ctx.elicit::<Approval>("sure", "Sure?").await?.ok) };
    let catalog = mcp_server::Catalog::new();
    let server = builder().tool(Tool::new("ask", ask)).catalog(&catalog);
    let mut pipe = Pipe::new(&server.store(mcp_server::store::MemoryStore::new()).build().unwrap());
    let mut send = async |message: serde_json::Value| {
        _ = pipe.send(message).now_or_never();
        pipe.drain().await
    };
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} } });
    assert_eq!(send(older(0, "initialize", hello)).await.len(), 1);
    for (method, params) in [
        ("logging/setLevel", json!({ "level": "info" })),
        ("resources/subscribe", json!({ "uri": "a://1" })),
    ] {
        assert_eq!(send(older(1, method, params)).await.len(), 1, "{method}");
    }
    let question = send(older(2, "tools/call", json!({ "name": "ask" }))).await.remove(0);
    let answer = accept(json!({ "ok": true }));
    let replies = send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer })).await;
    assert_eq!(replies[0]["result"]["content"][0]["text"], "true");

    catalog.tools().insert(Tool::new("new", || async {})).unwrap();
    assert_eq!(pipe.drain().await[0]["method"], "notifications/tools/list_changed");
}

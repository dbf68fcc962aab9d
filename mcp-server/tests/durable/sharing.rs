//! One caller takes all that it can, and another is still served.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use futures_util::{FutureExt, future::join_all};
use mcp_server::{
    Budget, Ctx, Exchange, Inbound, Local, Principal, ReplyStream, TaskOptions, Tool, ToolError,
    blocking,
    store::{AnyStore, Key, MemoryStore, SqliteStore, Store},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::support::*;

const MIB: usize = 1024 * 1024;

fn bob(replica: &Replica) -> Replica {
    replica.called_by(Principal::new("bob"))
}

fn sleeper(name: &str) -> Tool {
    Tool::new(name, || sleep(500 * SECOND))
}

fn call_of(name: &str) -> Value {
    json!({ "name": name })
}

async fn stream(exchange: impl Future<Output = Exchange>) -> ReplyStream {
    let Exchange::Stream(stream) = exchange.await else { panic!("no stream") };
    stream
}

#[tokio::test(start_paused = true)]
async fn full_calls_leave_room_for_another_caller_and_for_answers_and_cancellations() {
    let mut world = World::default();
    world.limits.calls = 20;
    let builder = world.builder().tool(pay(SECOND)).tool(sleeper("hold"));
    let ada = world.replica_of(builder.tool(sleeper("job").task(TaskOptions::new())));
    let round = ada.answered(5).await;
    let task = json!({ "taskId": ada.call(&call_of("job")).await["taskId"] });
    for _ in 0..20 {
        ada.begin(&call_of("hold")).await;
    }
    assert_says(&ada.call(&first()).await, "limit of 20 calls");
    assert_eq!(said(&ada.call(&round).await), "1");
    assert_eq!(ada.send("tasks/cancel", task).await.get("error"), None);

    // Rounds that come with state have only a small share, so they cannot fill the reserve.
    let copies = join_all((0..30).map(|_| ada.call(&round)));
    let other = async { bob(&ada).call(&bob(&ada).answered(6).await).await };
    let (copies, other) = tokio::join!(copies, other);
    assert_eq!(copies.iter().filter(|reply| said(reply) == "1").count(), 8);
    assert_eq!(said(&other), "2");
}

#[tokio::test(start_paused = true)]
async fn full_tasks_and_streams_leave_room_for_another_caller() {
    let mut world = World::default();
    (world.limits.tasks, world.limits.streams) = (2, 2);
    let ada = world.replica(&sleeper("t").task(TaskOptions::new()));
    let (filter, mut open) = (json!({ "notifications": {} }), Vec::new());
    for caller in [&ada, &bob(&ada)] {
        for _ in 0..2 {
            caller.start().await;
            open.push(stream(caller.open("subscriptions/listen", filter.clone())).await);
            assert!(!open.last_mut().unwrap().next().await.unwrap().is_reply());
        }
        assert_says(&caller.call(&first()).await, "limit of 2 tasks");
        assert_says(&caller.send("subscriptions/listen", filter.clone()).await, "2 streams");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_reply_counts_as_a_call_until_it_is_dropped() {
    let mut world = World::default();
    world.limits.calls = 1;
    let ada = world.replica(&Tool::new("t", || async { "x".repeat(MIB) }));
    let unwritten =
        stream(ada.open("tools/call", first())).await.next().await.unwrap().into_bytes();
    assert_says(&ada.call(&first()).await, "limit of 1 calls");
    drop(unwritten);
    assert_eq!(said(&ada.call(&first()).await).len(), MIB);
}

#[tokio::test(start_paused = true)]
async fn replies_count_as_bytes_while_their_stream_is_not_polled_or_their_batch_goes_on() {
    let large = Tool::new("large", |_: Ctx| async { "x".repeat(MIB) });
    let server = World::default().builder().tool(large).tool(sleeper("hold")).build().unwrap();
    let request = |id: u8, method: &str, params: Value| json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    let hello = request(0, "initialize", json!({ "protocolVersion": "2025-03-26" }));
    let Exchange::Reply(hello) = server.exchange(hello.to_string().into(), Inbound::new()).await
    else {
        panic!("no handshake")
    };
    let budget = Budget::new(MIB, 0);
    let begin = async |message: &Value| {
        let inbound = Inbound::new().session(hello.session().cloned()).reply_budget(&budget);
        let mut stream = stream(server.exchange(message.to_string().into(), inbound)).await;
        assert!(stream.next().now_or_never().is_none());
        sleep(SECOND).await;
        stream
    };
    let single = request(1, "tools/call", call_of("large"));
    let unpolled = begin(&single).await;
    let refusal = begin(&single).await.next().await.unwrap().into_string();
    assert!(refusal.contains("1048576 bytes of unread replies"), "{refusal:.200}");
    drop(unpolled);
    assert!(budget.has_room_for(None));

    let budget = Budget::new(3 * MIB, 0);
    let batch = json!([single, request(2, "tools/call", call_of("hold"))]).to_string();
    let inbound = Inbound::new().session(hello.session().cloned()).reply_budget(&budget);
    let mut batch = stream(server.exchange(batch.into(), inbound)).await;
    let has_room = || budget.share(None).grow(2 * MIB);
    assert!(timeout(SECOND, batch.next()).await.is_err() && !has_room());
    let replies = batch.next().await.unwrap();
    assert!(replies.as_bytes().len() > MIB && !has_room());
    drop(replies);
    assert!(has_room());
}

/// Takes a little over 2 MiB once it is parsed, from 24 KB of text.
fn small_objects(tool: &str) -> Value {
    json!({ "name": tool, "arguments": { "rows": vec![json!({ "a": 1 }); 3000] } })
}

#[tokio::test(start_paused = true)]
async fn parsed_arguments_count_while_their_call_runs() {
    let mut world = World::default();
    world.limits.parsed_bytes = 4 * MIB;
    let hold = |_, _| sleep(100 * SECOND).map(|()| "done");
    let ada = world.replica(&Tool::with_schema("t", json!({ "type": "object" }), hold));
    for _ in 0..2 {
        ada.begin(&small_objects("t")).await;
    }
    assert_says(&ada.call(&small_objects("t")).await, "4194304 bytes of parsed arguments");
    let long_text = json!({ "name": "t", "arguments": { "text": "a, b: {c}   ".repeat(9) } });
    let few_objects = json!({ "name": "t", "arguments": { "rows": vec![json!({}); 90] } });
    let other = bob(&ada);
    let (own, other) = tokio::join!(ada.call(&long_text), other.call(&few_objects));
    assert_eq!((said(&own), said(&other)), ("done", "done"));
    assert_eq!(said(&ada.call(&small_objects("t")).await), "done");
}

#[tokio::test(start_paused = true)]
async fn parsed_meta_and_answers_count_too() {
    for member in ["_meta", "inputResponses"] {
        let mut world = World::default();
        world.limits.parsed_bytes = 4 * MIB;
        let ada = world.replica(&sleeper("t"));
        let padded = json!({ "name": "t", member: small_objects("t")["arguments"] });
        for _ in 0..2 {
            ada.begin(&padded).await;
        }
        assert_says(&ada.call(&padded).await, "4194304 bytes of parsed arguments");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_taken_up_only_when_its_arguments_have_room() {
    let mut world = World::default();
    world.limits.parsed_bytes = 3 * MIB;
    let job = |ctx: Ctx, _| async move {
        note(&ctx, ask(&ctx, "a").await?);
        sleep(100 * SECOND).await;
        Ok::<_, ToolError>("done")
    };
    let tool = Tool::with_schema("t", json!({ "type": "object" }), job);
    let ada = world.replica(&tool.task(TaskOptions::new()));
    let mut tasks = Vec::new();
    for _ in 0..4 {
        tasks.push(ada.call(&small_objects("t")).await);
        ada.settled(tasks.last().unwrap()).await;
    }
    for task in &tasks {
        ada.update(task, json!({ "a": accept(1) })).await;
    }
    sleep(50 * SECOND).await;
    assert_eq!(world.log.all().len(), 2);
    sleep(51 * SECOND).await;
    for task in &tasks {
        ada.get(task).await;
    }
    sleep(101 * SECOND).await;
    for task in &tasks {
        assert_eq!(said(&ada.get(task).await["result"]), "done");
    }
}

#[test]
fn plain_functions_leave_threads_for_another_caller_and_the_store_has_its_own() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.max_blocking_threads(11).enable_all().build().unwrap();
    let gate = Arc::new(std::sync::RwLock::new(()));
    let closed = gate.write().unwrap();
    let (running, waiting) = (Arc::new(AtomicUsize::new(0)), gate.clone());
    let wait = {
        let running = running.clone();
        move || {
            running.fetch_add(1, SeqCst);
            drop(waiting.read());
        }
    };
    let until_running = async |count| {
        while running.load(SeqCst) < count {
            sleep(SECOND / 100).await;
        }
    };
    let trial = async {
        let (folder, mut world) = (TempDir::new().unwrap(), World::default());
        world.limits.threads = 2;
        let hold = wait.clone();
        let builder = world.builder().tool(pay(SECOND / 100));
        let builder = builder.tool(Tool::new("hold", move || blocking(hold.clone())));
        let builder = builder.tool(Tool::new("quick", || blocking(|| "done")));
        let ada =
            Replica::new(builder.store(SqliteStore::open(folder.path().join("db")).await.unwrap()));
        for _ in 0..50 {
            let ada = ada.clone();
            tokio::spawn(async move { ada.call(&call_of("hold")).await });
        }
        until_running(2 + 4).await;
        assert_eq!(said(&bob(&ada).call(&call_of("quick")).await), "done");
        assert_eq!(running.load(SeqCst), 2 + 4);

        // Handlers that go to tokio themselves can take every thread that is left.
        for _ in 0..20 {
            tokio::task::spawn_blocking(wait.clone());
        }
        until_running(11).await;
        assert_eq!(said(&bob(&ada).call(&bob(&ada).answered(5).await).await), "1");
    };
    let outcome = runtime.block_on(async { timeout(60 * SECOND, trial).await });
    drop(closed);
    outcome.unwrap();
}

#[tokio::test(start_paused = true)]
async fn callers_take_turns_for_a_local_engine() {
    let trial = async {
        let engine = Local::new(()).max_running(1);
        let tool = Tool::new("t", move |ctx: Ctx| {
            engine.run(&ctx, |_, ctx| async move {
                sleep(2 * SECOND).await;
                Ok(note(&ctx, 0))
            })
        });
        let ada = World::default().replica(&tool);
        for _ in 0..50 {
            let ada = ada.clone();
            tokio::spawn(async move { ada.call(&first()).await });
        }
        sleep(SECOND).await;
        assert_eq!(said(&bob(&ada).call(&first()).await), "3");
    };
    tokio::task::LocalSet::new().run_until(trial).await;
}

#[tokio::test(start_paused = true)]
async fn subscriptions_to_a_task_share_one_poll_and_all_hear_of_a_change_without_a_hint() {
    let tool = Tool::new("t", |ctx: Ctx| async move { ask(&ctx, "a").await });
    let [a, b] = World::default().pair(&tool.task(TaskOptions::new()));
    b.link.state.lock().unwrap().loses_hints = true;
    let task = b.start().await;
    b.settled(&task).await;
    let filter = json!({ "notifications": { "taskIds": [task["taskId"]] } });
    let mut streams = Vec::new();
    for _ in 0..20 {
        let mut stream = stream(a.open("subscriptions/listen", filter.clone())).await;
        stream.next().await.unwrap();
        assert!(stream.next().await.unwrap().into_string().contains("input_required"));
        streams.push(stream);
    }
    a.link.state.lock().unwrap().operations.clear();
    sleep(30 * SECOND + SECOND / 2).await;
    let reads = a.link.state.lock().unwrap().operations.iter().filter(|it| **it == "read").count();
    assert_eq!(reads, 30);

    b.send("tasks/cancel", task).await;
    let told = timeout(SECOND, join_all(streams.iter_mut().map(ReplyStream::next))).await.unwrap();
    assert!(told.into_iter().all(|message| message.unwrap().into_string().contains("cancelled")));
}

#[tokio::test]
async fn finished_tasks_stop_at_twice_the_quota_and_the_rest_fail() {
    let folder = TempDir::new().unwrap();
    let sqlite = SqliteStore::open(folder.path().join("db")).await.unwrap();
    let quota = MIB as u64;
    for store in
        [AnyStore::new(sqlite.quota(quota)), AnyStore::new(MemoryStore::new().quota(quota))]
    {
        let all_started = Arc::new(tokio::sync::Barrier::new(20));
        let tool = Tool::new("t", move || {
            let all_started = all_started.clone();
            async move {
                all_started.wait().await;
                "x".repeat(MIB / 2)
            }
        });
        let ada = Replica::new(
            World::default().builder().tool(tool.task(TaskOptions::new())).store(store),
        );
        let tasks = join_all((0..20).map(|_| ada.start())).await;
        let ended = join_all(tasks.iter().map(|task| ada.settled(task))).await;
        let (completed, failed): (Vec<_>, Vec<_>) =
            ended.iter().partition(|it| it["status"] == "completed");
        assert!((3..=4).contains(&completed.len()), "{}", completed.len());
        failed.into_iter().for_each(|task| assert_says(task, "no room for its outcome"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_effect_whose_value_finds_the_store_full_is_noted_and_frees_its_lease() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        ask(&ctx, "a").await?;
        let step = || async { Ok("x".repeat(MIB / 2 * note(&ctx, 0))) };
        Ok(ctx.once("charge", step).await?.len())
    });
    let world = World::default();
    let store = MemoryStore::new().quota(MIB as u64 / 8);
    let ada = Replica::new(world.builder().tool(tool).store(store));
    let round = ada.answered(5).await;
    assert_eq!(said(&ada.call(&round).await), (MIB / 2).to_string());
    let resent = timeout(SECOND, ada.call(&round)).await.unwrap();
    assert_says(&resent, "happened and will not run again");
    assert_eq!(world.log.all().len(), 1);
}

#[tokio::test]
async fn a_full_memory_store_has_room_for_a_newcomer() {
    let world = World::default();
    let write = async |key: &Key, version, bytes| {
        world.store.compare_and_set(key, version, vec![0; bytes], 100 * SECOND).await
    };
    let mut records = Vec::new();
    for key in (0..).map(|group| Key::new(&group.to_string(), "id")) {
        let Ok(version) = write(&key, None, 16 * MIB).await else { break };
        records.push((key, version));
    }
    let mut grown = 0;
    for (key, version) in &records {
        grown += usize::from(write(key, *version, 63 * MIB).await.is_ok());
    }
    assert_eq!((records.len(), grown), (15, 5));
    let ada = world.replica(&pay(SECOND / 100));
    assert_eq!(said(&ada.call(&ada.answered(5).await).await), "1");
}

#[tokio::test]
async fn sqlite_serves_another_group_ahead_of_a_long_queue() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("db");
    // With so large a quota, no write measures its group first.
    let store = SqliteStore::open(&path).await.unwrap().quota(u64::MAX);
    let write = async |group, id: u8| {
        let key = Key::new(group, &id.to_string());
        store.compare_and_set(&key, None, vec![], 100 * SECOND).await.unwrap()
    };
    // No write can finish until all are queued.
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let release = async { other.execute_batch("COMMIT").unwrap() };
    tokio::join!(biased; join_all((1..=25).map(|id| write("ada", id))), write("bob", 1), release);
    let sql = "SELECT count(*) FROM keel_records WHERE rowid <
        (SELECT rowid FROM keel_records WHERE key = ?1)";
    let earlier = other.query_one(sql, [Key::new("bob", "1").as_str()], |row| row.get::<_, u8>(0));
    assert_eq!(earlier, Ok(1));
}

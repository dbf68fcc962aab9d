//! Samples of each stored format, which every later version must open. Never change one: add
//! another for a new format.

use std::time::Duration;

use mcp_server::{
    Ctx, Exchange, Inbound, PageCursor, Principal, Resolution, Resolved, Resource, SealingKey,
    Session, TaskOptions, Tool, ToolError, Toolset, protocol::LoggingLevel, store::SqliteStore,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::*;

const SESSION_ID: &str = "WzEsIko1TFRBTXZGWkcwUV9aRFpSVUxzR1EiLCIyMDI1LTA2LTE4Iix7ImVsaWNpdGF0aW9uIjp7fX0seyJuYW1lIjoiaG9zdCIsInZlcnNpb24iOiIxIn1d";
const CURSOR: &str =
    "AQAAUVMDNehyxctEABdLG-Gr_zzSZodfmqkrd6VzDHBYp-MqHL-qBJfaNWpo523lRwfBSs3erVoMDMyjCPkKaW_4rJQ4";

/// What the samples were made with.
async fn server(world: &World, path: &std::path::Path) -> Replica {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        let quote = ctx.memo("quote", || async { Ok(note(&ctx, 100)) }).await?;
        let n = ask(&ctx, "a").await?;
        let step = || async {
            if n == 0 { Err(ToolError::internal("timed out")) } else { Ok(note(&ctx, n)) }
        };
        Ok(format!("{quote} {}", ctx.once("charge", step).await?))
    });
    let order = Tool::new("order", |ctx: Ctx| async move {
        ctx.once_for("7", || async { Ok(note(&ctx, 7)) }).await
    });
    let job = Tool::new("job", |ctx: Ctx, Number { n }: Number| async move {
        let read = ctx.memo("read", || async { Ok(note(&ctx, 200)) }).await?;
        match n {
            0 => Err(ToolError::protocol(-32000, "Never.")),
            1 => Ok(format!("{read}")),
            _ => Ok(format!("{read} {}", ask(&ctx, "a").await?)),
        }
    });
    let mut limits = world.limits.clone();
    (limits.state_life, limits.record_life) = (Duration::MAX, Duration::MAX);
    let builder = world.builder().limits(limits);
    let export = Tool::new("export", |ctx: Ctx| async move { note(&ctx, 300) });
    let export = export.task(TaskOptions::new().unattended()).scopes(["export"]);
    let limited = Toolset::new("limited").tool(Tool::new("limited", || async {}));
    let builder = builder.tool(tool).tool(order).tool(job.task(TaskOptions::new().resumable()));
    let builder =
        builder.tool(export).mount(limited.shared_rate_limit(1, 100 * 365 * 24 * 3600 * SECOND));
    Replica::new(builder.store(SqliteStore::open(path).await.unwrap()))
}

#[tokio::test]
async fn format_1_opens() {
    let (folder, world) = (TempDir::new().unwrap(), World::default());
    let path = folder.path().join("db");
    let dump = include_str!("samples/sqlite-1.sql");
    rusqlite::Connection::open(&path).unwrap().execute_batch(dump).unwrap();
    let held: Value = include_str!("samples/client-1.json").parse().unwrap();
    let a = server(&world, &path).await;

    assert_eq!(said(&a.call(&held["paid"]).await), "1 2");
    assert_says(&a.call(&held["unknown"]).await, "is unknown");
    for arguments in [json!({}), json!(null)] {
        assert_eq!(said(&a.call(&json!({ "name": "order", "arguments": arguments })).await), "5");
    }
    let [effect] = &a.server.unknown_effects(None, 10).await.unwrap()[..] else { panic!() };
    assert_eq!((&*effect.step, &effect.tool), ("charge", &None));
    assert_says(&a.get(&held["failed"]).await, "Never.");
    assert_eq!(said(&a.get(&held["completed"]).await["result"]), "7");
    assert_eq!(a.get(&held["cancelled"]).await["status"], "cancelled");
    assert!(a.get(&held["waiting"]).await["inputRequests"]["a"].is_object());
    a.update(&held["waiting"], json!({ "a": accept(3) })).await;
    assert_eq!(said(&a.settled(&held["waiting"]).await["result"]), "8 3");
    assert!(world.log.all().is_empty());
    assert_eq!((said(&a.call(&held["unsent"]).await), world.log.all()), ("4 1", vec![6]));
}

#[tokio::test]
async fn claims_of_format_2_call_keys_task_entries_and_a_rate_limit_go_on() {
    let (folder, world) = (TempDir::new().unwrap(), World::default());
    let path = folder.path().join("db");
    let dump = [include_str!("samples/sqlite-1.sql"), include_str!("samples/sqlite-1-claim-2.sql")];
    rusqlite::Connection::open(&path).unwrap().execute_batch(&dump.concat()).unwrap();
    let held: Value = include_str!("samples/client-1-keyed.json").parse().unwrap();
    let a = server(&world, &path).await.called_by(Principal::new("bob"));

    let effects = a.server.unknown_effects(None, 10).await.unwrap();
    let effect = effects.iter().find(|it| it.caller == Some(Principal::new("bob"))).unwrap();
    assert_eq!((effect.tool.as_deref(), effect.value_type.as_deref()), (Some("t"), Some("usize")));
    _ = a.server.resolve_effect(&effect.reference, Resolution::Happened(json!(9))).await.unwrap();
    assert_eq!(said(&a.call(&held["unknown"]).await), "1 9");
    let keyed = |name, key| json!({ "name": name, "_meta": { "keel/call-key": key } });
    assert_says(&a.call(&keyed("order", "first")).await, "already used");
    assert_eq!(said(&a.call(&keyed("order", "second")).await), "2");
    assert_eq!(a.call(&json!({ "name": "limited" })).await["error"]["code"], 429);
    assert!(world.log.all().is_empty());

    let a = a.taking_up_tasks();
    let ended = async {
        while !a.server.tasks(None, 10).await.unwrap()[0].task.status.is_terminal() {
            tokio::time::sleep(SECOND / 100).await;
        }
    };
    timeout(30 * SECOND, ended).await.unwrap();
    let bob = a.called_by(Principal::new("bob").with_scopes(["export"]));
    assert_eq!(bob.call(&keyed("export", "third")).await["taskId"], held["task"]["taskId"]);
    assert_eq!(world.log.all(), [300]);
}

#[test]
fn a_session_id_of_format_1_opens() {
    let session = Session::from_id(SESSION_ID).unwrap();
    assert_eq!((session.revision().as_str(), &*session.id()), ("2025-06-18", SESSION_ID));
}

#[tokio::test]
#[expect(deprecated)]
async fn a_session_and_the_relay_of_format_1_go_on() {
    let (folder, world) = (TempDir::new().unwrap(), World::default());
    let path = folder.path().join("db");
    let dump =
        [include_str!("samples/sqlite-1.sql"), include_str!("samples/sqlite-1-sessions.sql")];
    rusqlite::Connection::open(&path).unwrap().execute_batch(&dump.concat()).unwrap();
    let replica = async || {
        let log = Tool::new("log", |ctx: Ctx| async move {
            [LoggingLevel::Notice, LoggingLevel::Warning].map(|level| ctx.log(level, "hello")).len()
        });
        let page = Resource::new("a://1", "page", |_| async { "" });
        let builder = world.builder().tool(log).resource(page);
        builder.store(SqliteStore::open(&path).await.unwrap()).build().unwrap()
    };
    let (a, b) = (replica().await, replica().await);
    let inbound = || Inbound::new().session(Session::from_id(SESSION_ID));
    let first_params = async |exchange| {
        let Exchange::Stream(mut stream) = exchange else { panic!("{exchange:?}") };
        let message = timeout(30 * SECOND, stream.next()).await.unwrap().unwrap();
        message.into_string().parse::<Value>().unwrap()["params"].take()
    };

    let call =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "log" } });
    let logged = first_params(a.exchange(call.to_string().into(), inbound()).await).await;
    assert_eq!(logged["level"], "warning");
    let listening = a.listen(inbound()).await;
    b.resource_updated("a://1");
    assert_eq!(first_params(listening).await["uri"], "a://1");
}

#[tokio::test]
async fn a_task_with_a_lease_of_format_2_goes_on_from_its_part() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Padded {
        padding: String,
    }
    let (folder, mut world) = (TempDir::new().unwrap(), World::default());
    let path = folder.path().join("db");
    let dump = [include_str!("samples/sqlite-1.sql"), include_str!("samples/sqlite-1-lease-2.sql")];
    rusqlite::Connection::open(&path).unwrap().execute_batch(&dump.concat()).unwrap();
    // The sample's process died after the last of these steps.
    let job = Tool::new("job", |ctx: Ctx, padded: Padded| async move {
        let mut sum = 0;
        for n in 0..120 {
            sum += ctx.once(&format!("step {n}"), || async { Ok(note(&ctx, n)) }).await?;
        }
        Ok::<_, ToolError>(format!("{} {sum}", padded.padding.len()))
    });
    world.limits.record_life = Duration::MAX;
    let builder = world.builder().tool(job.task(TaskOptions::new().resumable()));
    let a = Replica::new(builder.store(SqliteStore::open(path).await.unwrap()));

    let task = a.settled(&json!({ "taskId": "64HrXF8GOcM8lyhh7Zntug" })).await;
    assert_eq!((said(&task["result"]), world.log.all()), ("1000 7260", vec![]));
}

#[tokio::test]
async fn a_cursor_of_format_1_opens() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct From {
        cursor: Option<PageCursor>,
    }
    let numbers = Tool::new("numbers", |ctx: Ctx, From { cursor }: From| async move {
        let start: u32 = ctx.position(cursor).await?.unwrap_or(0);
        ctx.page(start..start + 2, Some(start + 2)).await
    });
    let mut world = World::default();
    (world.limits.state_life, world.limits.record_life) = (Duration::MAX, Duration::MAX);
    let key = SealingKey::new("the key of the sample, of at least 32 bytes");
    let a = world.replica_of(world.builder().tool(numbers.version("2")).sealing_keys([key]));
    let a = a.called_by(carol());

    let page = a.call(&json!({ "name": "numbers", "arguments": { "cursor": CURSOR } })).await;
    assert_eq!(page["structuredContent"]["items"], json!([2, 3]), "{page}");
}

fn carol() -> Principal {
    Principal::new("carol").with_issuer("https://id.example").with_client("host")
}

/// What `sqlite-1-doubts.sql` was made with.
fn doubts_tools() -> Toolset {
    let pair = Tool::new("pair", |ctx: Ctx| async move {
        ctx.once("first", || async { Ok(note(&ctx, 1)) }).await?;
        ctx.once("second", || async { Ok(note(&ctx, 2)) }).await
    });
    let ship = Tool::new("ship", |ctx: Ctx| async move {
        ctx.once_for("order 7", std::future::pending::<Result<(), ToolError>>).await
    });
    let bill = Tool::new("bill", |ctx: Ctx| async move { charge(&ctx, 3, 3600 * SECOND).await });
    let order = Tool::new("order", |ctx: Ctx, Number { n }: Number| async move {
        ctx.once_for("8", || async { Ok(note(&ctx, n)) }).await
    });
    let tools = Toolset::new("doubts").tool(pair).tool(order);
    let tools = tools.tool(ship.version("2").task(TaskOptions::new()));
    tools.tool(bill.task(TaskOptions::new().resumable()))
}

/// A replica with that sample's tools, one without them, and what the client holds.
async fn open_doubts(world: &World, folder: &TempDir) -> (Replica, Replica, Value) {
    let path = folder.path().join("db");
    let dump = [include_str!("samples/sqlite-1.sql"), include_str!("samples/sqlite-1-doubts.sql")];
    rusqlite::Connection::open(&path).unwrap().execute_batch(&dump.concat()).unwrap();
    let builder = async || world.builder().store(SqliteStore::open(&path).await.unwrap());
    let a = Replica::new(builder().await.mount(doubts_tools())).called_by(carol());
    let held = include_str!("samples/client-1-doubts.json").parse().unwrap();
    (a, Replica::new(builder().await), held)
}

#[tokio::test]
async fn the_doubts_of_a_lost_record_go_on() {
    let (folder, world) = (TempDir::new().unwrap(), World::default());
    let (a, _, held) = open_doubts(&world, &folder).await;
    // These do not say that they are resent, so only their records can put them in doubt.
    let pair = |key| json!({ "name": "pair", "_meta": { "keel/call-key": key } });

    let effects = a.server.unknown_effects(None, 10).await.unwrap();
    assert!(effects.iter().all(|it| it.step != "first"), "{effects:?}");
    assert_eq!(unknown_reference(&a.call(&pair("in doubt")).await), held["doubt"]);
    assert!(world.log.all().is_empty());
    assert!(unknown_reference(&a.call(&pair("resolved")).await).ends_with("/second"));
    assert_eq!(world.log.all(), [1]);
    assert!(a.server.clear_effect(held["doubt"].as_str().unwrap()).await.unwrap());
}

#[tokio::test]
async fn crashed_tasks_keep_their_business_effects_and_whether_they_can_resume() {
    let (folder, world) = (TempDir::new().unwrap(), World::default());
    let (a, console, held) = open_doubts(&world, &folder).await;

    let effects = console.server.unknown_effects(None, 10).await.unwrap();
    let effect = effects.iter().find(|it| it.reference == held["shipping"]).unwrap();
    assert_eq!((effect.business_key.as_deref(), &effect.caller), (Some("order 7"), &Some(carol())));
    let failed = a.settled(&held["ship"]).await;
    assert_says(&failed, "cannot be resumed");
    assert_says(&failed, &effect.reference);

    let billing = held["billing"].as_str().unwrap();
    let resolved = console.server.resolve_effect(billing, Resolution::Happened(json!(9))).await;
    assert_eq!(resolved.unwrap(), Resolved::CanGoOn);
    assert_eq!((said(&a.settled(&held["bill"]).await["result"]), world.log.all()), ("9", vec![]));
}

#[tokio::test]
async fn a_business_key_keeps_its_mended_arguments() {
    let (folder, world) = (TempDir::new().unwrap(), World::default());
    let (a, ..) = open_doubts(&world, &folder).await;
    // The sample's call had the string "4".
    let again = a.call(&json!({ "name": "order", "arguments": { "n": 4 } })).await;
    assert_eq!((said(&again), world.log.all()), ("1", vec![]));
}

//! Samples of each stored format, which every later version must open. Never change one: add
//! another for a new format.

use std::time::Duration;

use mcp_server::{
    Ctx, Exchange, Inbound, Principal, Resolution, Resource, Session, TaskOptions, Tool, ToolError,
    Toolset, protocol::LoggingLevel, store::SqliteStore,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::*;

const SESSION_ID: &str = "WzEsIko1TFRBTXZGWkcwUV9aRFpSVUxzR1EiLCIyMDI1LTA2LTE4Iix7ImVsaWNpdGF0aW9uIjp7fX0seyJuYW1lIjoiaG9zdCIsInZlcnNpb24iOiIxIn1d";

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

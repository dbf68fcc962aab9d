//! Samples of each stored format, which every later version must open. Never change one: add
//! another for a new format.

use std::time::Duration;

use mcp_server::{
    Ctx, Exchange, Inbound, Resource, Session, TaskOptions, Tool, ToolError,
    protocol::LoggingLevel, store::SqliteStore,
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
    let builder = builder.tool(tool).tool(order).tool(job.task(TaskOptions::new().resumable()));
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
    assert_eq!(said(&a.call(&json!({ "name": "order" })).await), "5");
    assert_says(&a.get(&held["failed"]).await, "Never.");
    assert_eq!(said(&a.get(&held["completed"]).await["result"]), "7");
    assert_eq!(a.get(&held["cancelled"]).await["status"], "cancelled");
    assert!(a.get(&held["waiting"]).await["inputRequests"]["a"].is_object());
    a.update(&held["waiting"], json!({ "a": accept(3) })).await;
    assert_eq!(said(&a.settled(&held["waiting"]).await["result"]), "8 3");
    assert!(world.log.all().is_empty());
    assert_eq!((said(&a.call(&held["unsent"]).await), world.log.all()), ("4 1", vec![6]));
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

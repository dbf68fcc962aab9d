//! The operator's toolset, and the API under it.

use std::time::{Duration, SystemTime};

use mcp_server::{
    Ctx, Principal, Server, TaskOptions, Tool, operator_toolset,
    store::{Hints, Key, MemoryStore, Record, Store, StoreError},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{support::*, unknown::flaky_charge};

fn operator(replica: &Replica) -> Replica {
    replica.called_by(Principal::new("olga").with_scopes(["operate"]))
}

fn console(world: &World) -> Replica {
    operator(&world.replica_of(world.builder().mount(operator_toolset("operate"))))
}

async fn use_tool(console: &Replica, name: &str, arguments: Value) -> Value {
    console.call(&json!({ "name": name, "arguments": arguments })).await
}

async fn all_pages(console: &Replica, name: &str, mut arguments: Value) -> Vec<Value> {
    let mut items = Vec::new();
    loop {
        let mut result = use_tool(console, name, arguments.clone()).await;
        items.extend(result["structuredContent"]["items"].as_array().expect("a page").clone());
        arguments["cursor"] = result["structuredContent"]["nextCursor"].take();
        if arguments["cursor"].is_null() {
            return items;
        }
    }
}

#[tokio::test]
async fn every_tool_needs_the_scope_and_there_must_be_one() {
    let stranger = console(&World::default()).called_by(Principal::new("ada"));
    let listed = stranger.send("tools/list", json!({})).await;
    assert_eq!(listed["tools"].as_array().unwrap().len(), 5);
    for tool in listed["tools"].as_array().unwrap() {
        let reply = use_tool(&stranger, tool["name"].as_str().unwrap(), json!({})).await;
        assert_eq!(reply["error"]["code"], 403);
    }
    let faults = Server::builder("s", "1").mount(operator_toolset("")).build().unwrap_err();
    assert!(faults.to_string().contains("scope"), "{faults}");
}

#[tokio::test(start_paused = true)]
async fn an_effect_is_found_and_resolved_from_a_host() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        ask(&ctx, "a").await?;
        Ok(format!("{} {}", flaky_charge(&ctx).await?, ctx.idempotency_key("charge")))
    });
    let (world, _logged) = (World::default(), Logged::start());
    let (a, console) = (world.replica(&tool), console(&world));
    let round = a.answered(5).await;
    let reference = unknown_reference(&a.call(&round).await);
    let [effect] = &all_pages(&console, "list_unknown_effects", json!({})).await[..] else {
        panic!()
    };
    let shown =
        [&effect["reference"], &effect["tool"], &effect["step"], &effect["caller"]["subject"]];
    assert_eq!(shown, [&*reference, "t", "charge", "ada"]);
    assert!(effect["began"].as_str().unwrap().ends_with('Z'));

    for (happened, value, answer) in [
        (true, None, "Give `value_json`"),
        (true, Some("[41]"), "does not fit the effect's `valueType`"),
        (false, Some("41"), "Give `value_json`"),
        (true, Some("r-41"), "is not JSON"),
        (true, Some("41"), "Resolved."),
        (false, None, "Nothing changed"),
    ] {
        let finding = json!({ "reference": reference, "happened": happened, "value_json": value });
        assert_says(&use_tool(&console, "resolve_effect", finding).await, answer);
    }
    assert_eq!(
        said(&a.call(&round).await),
        format!("41 {}", effect["idempotencyKey"].as_str().unwrap())
    );
}

#[tokio::test(start_paused = true)]
async fn anyones_tasks_are_listed_inspected_and_cancelled() {
    let handler = |ctx: Ctx, Number { n }: Number| async move {
        if n == 0 {
            ctx.cancellation().cancelled().await;
            note(&ctx, 0);
        }
        n
    };
    let world = World::default();
    let (a, console) =
        (world.replica(&Tool::new("t", handler).task(TaskOptions::new())), console(&world));
    let bob = a.called_by(Principal::new("bob"));
    let handle = use_tool(&bob, "t", json!({ "n": 0 })).await;
    for n in 1..=120 {
        use_tool(&a, "t", json!({ "n": n })).await;
    }
    sleep(SECOND).await;

    let ended =
        all_pages(&console, "list_tasks", json!({ "include_ended": true, "subject": "ada" })).await;
    assert!(ended.len() == 120 && ended.iter().all(|it| it["task"]["status"] == "completed"));
    let inspect = async |task: &Value| {
        use_tool(&console, "get_task", json!({ "reference": task["reference"] })).await["structuredContent"].take()
    };
    assert!(said(&inspect(&ended[0]).await["task"]["result"]).parse::<u8>().is_ok());

    let [running] = &all_pages(&console, "list_tasks", json!({})).await[..] else { panic!() };
    assert_eq!(
        (&running["caller"]["subject"], &running["task"]["taskId"]),
        (&json!("bob"), &handle["taskId"])
    );
    assert_eq!(
        (&running["isRunning"], &inspect(running).await["arguments"]),
        (&json!(true), &json!({ "n": 0 }))
    );
    for answer in ["Cancelled.", "No task"] {
        assert_says(
            &use_tool(&console, "cancel_task", json!({ "reference": running["reference"] })).await,
            answer,
        );
    }
    sleep(SECOND).await;
    assert_eq!(bob.get(&json!({ "taskId": handle["taskId"] })).await["status"], "cancelled");
    assert_eq!(world.log.all(), [0]);
    assert_says(
        &use_tool(&console, "get_task", json!({ "reference": "task/a/b" })).await,
        "No task",
    );
}

/// Has only the methods that the first release asked for.
struct OwnStore(MemoryStore);

impl Store for OwnStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        self.0.get(key).await
    }

    async fn compare_and_set(
        &self,
        key: &Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> Result<Option<u64>, StoreError> {
        self.0.compare_and_set(key, expected, value, life).await
    }

    async fn now(&self) -> Result<SystemTime, StoreError> {
        self.0.now().await
    }

    async fn hint(&self, key: &Key) {
        self.0.hint(key).await;
    }

    fn hints(&self) -> &Hints {
        self.0.hints()
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_list_says_so_and_does_the_rest() {
    let tool = Tool::new("t", |ctx: Ctx| async move { flaky_charge(&ctx).await });
    let job = Tool::new("job", || async {}).task(TaskOptions::new().unattended());
    let (logged, builder) = (Logged::start(), World::default().builder().tool(tool).tool(job));
    let builder = builder.mount(operator_toolset("operate")).store(OwnStore(MemoryStore::new()));
    let a = operator(&Replica::new(builder).taking_up_tasks());
    let reference = unknown_reference(&a.call(&first()).await);
    assert!(a.server.unknown_effects(None, 1).await.unwrap_err().is_unsupported());
    for name in ["list_unknown_effects", "list_tasks"] {
        assert_says(&use_tool(&a, name, json!({})).await, "cannot list");
    }
    assert!(a.server.clear_effect(&reference).await.unwrap());
    sleep(60 * SECOND).await;
    assert_eq!(logged.count(&["WARN", "go on only when polled"]), 1);
}

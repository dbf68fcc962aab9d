//! The timeouts of tools and toolsets.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use mcp_server::{
    Ctx, Resource, ResourceTemplate, TaskOptions, Tool, ToolError, Toolset, testing::TestClient,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{support::*, *};

type Log = Arc<Mutex<Vec<&'static str>>>;

#[tokio::test(start_paused = true)]
async fn the_shortest_limit_counts_and_the_client_hears_at_once() {
    let log = Log::default();
    let slow = |name, seconds| {
        let tool = Tool::new(name, |ctx: Ctx| async move {
            ctx.cancellation().cancelled().await;
            sleep(SECOND / 2).await;
            ctx.state::<Log>().unwrap().lock().unwrap().push("tidied up");
            "late"
        });
        tool.timeout(seconds * SECOND)
    };
    let inner =
        Toolset::new("inner").tools([slow("short", 2), slow("long", 50)]).timeout(20 * SECOND);
    let inner = inner
        .tool(Tool::new("silent", || sleep(100 * SECOND)))
        .tool(Tool::new("quick", || async { "done" }));
    let outer = Toolset::new("outer").timeout(10 * SECOND).mount(inner);
    let outer = outer.resource(Resource::new("a://b", "b", |_| std::future::pending::<String>()));
    for client in both_eras(&builder().state(log.clone()).mount(outer).build().unwrap()) {
        for (tool, seconds) in [("short", 2), ("long", 10), ("silent", 10)] {
            let began = Instant::now();
            assert_fails(
                &client.tool(tool, json!({})).await.unwrap(),
                &format!("time limit of {seconds}s"),
            );
            assert_eq!(began.elapsed(), seconds * SECOND);
        }
        assert_eq!(called(&client, "quick").await, "done");
        assert!(client.resource("a://b").await.unwrap_err().message.contains("time limit of 10s"));
    }
    assert_eq!(*log.lock().unwrap(), ["tidied up"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_running_effect_ends_and_no_further_one_begins() {
    let pay = Tool::new("pay", |ctx: Ctx, Number { n }: Number| async move {
        ctx.confirm("go", "Pay?").await?;
        for key in ["first", "second"].into_iter().take(n as usize) {
            let step = || async {
                sleep(60 * SECOND).await;
                ctx.state::<Log>().unwrap().lock().unwrap().push(key);
                Ok(())
            };
            ctx.once(key, step).await?;
        }
        Ok::<_, ToolError>("paid")
    });
    for (effects, is_task) in [(1, false), (2, false), (1, true), (2, true)] {
        let (log, tool) =
            (Log::default(), pay.clone().timeout(5 * SECOND).task(TaskOptions::new()));
        let server = limited(|it| it.handler_time = if is_task { 30 } else { 600 } * SECOND);
        let client = TestClient::new(&server.state(log.clone()).tool(tool).build().unwrap());
        let client = if is_task { client.with_tasks() } else { client };
        let result = client.tool("pay", json!({ "n": effects })).confirm("go").await.unwrap();
        match effects {
            1 => assert_eq!(text(&result), "paid"),
            _ => assert_fails(&result, "may have done part of its work"),
        }
        sleep(200 * SECOND).await;
        assert_eq!(*log.lock().unwrap(), ["first"]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_user_does_not_count_and_a_revived_task_has_the_limit_too() {
    let job = Tool::new("job", |ctx: Ctx| async move {
        ctx.confirm("go", "Go?").await?;
        sleep(50 * SECOND).await;
        Ok::<_, ToolError>("done")
    });
    for (limit, outcome) in [(60, "done"), (40, "time limit of 40s")] {
        let toolset =
            Toolset::new("jobs").tool(job.clone().task(TaskOptions::new())).timeout(limit * SECOND);
        let client = TestClient::new(&builder().mount(toolset).build().unwrap());
        let task = start_task(&client, "job").await;
        sleep(300 * SECOND).await;
        let said = finish_task(&client, task).await;
        assert!(said.to_string().contains(outcome), "{said}");
    }
}

#[tokio::test(start_paused = true)]
async fn completers_and_lists_have_the_limit_too() {
    let template =
        ResourceTemplate::new("a://{x}", "x", |_, _, _: HashMap<String, String>| async { "" })
            .list(|_: Ctx, _| std::future::pending())
            .complete("x", |_: Ctx, _| std::future::pending::<Result<Vec<String>, _>>());
    let client = TestClient::new(
        &builder().mount(Toolset::new("a").resource(template).timeout(SECOND)).build().unwrap(),
    );
    let typed = json!({ "ref": { "type": "ref/resource", "uri": "a://{x}" }, "argument": { "name": "x", "value": "" } });
    for (method, params) in [("resources/list", json!({})), ("completion/complete", typed)] {
        assert!(
            client.request(method, params).await.unwrap_err().message.contains("time limit of 1s")
        );
    }
}

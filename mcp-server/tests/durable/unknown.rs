//! Effects whose outcome is unknown: what is said of them, and how an operator resolves them.

use std::time::{Duration, SystemTime};

use mcp_server::{
    CallToolResult, Ctx, Principal, Resolution, Resolved, TaskOptions, Tool, ToolError,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A charge that gets no answer the first time.
pub(crate) async fn flaky_charge(ctx: &Ctx) -> Result<usize, ToolError> {
    let step = || async {
        match note(ctx, 5) {
            1 => Err(ToolError::internal("secret timeout")),
            count => Ok(count),
        }
    };
    ctx.once("charge", step).await
}

fn asking_flaky() -> Tool {
    Tool::new("t", |ctx: Ctx| async move {
        ask(&ctx, "a").await?;
        flaky_charge(&ctx).await
    })
}

async fn listed(replica: &Replica) -> Vec<String> {
    let effects = replica.server.unknown_effects(None, 1000).await.unwrap();
    effects.into_iter().map(|effect| effect.reference).collect()
}

async fn fail(ctx: Ctx, Number { n }: Number) -> Result<CallToolResult, ToolError> {
    let failing = |error| ctx.once::<(), _, _>("charge", || async { Err(error) });
    let error = match n {
        0 => flaky_charge(&ctx).await.map(drop),
        1 => failing(ToolError::cancelled()).await,
        2 => failing(ToolError::not_found("No such card.")).await,
        3 => ctx.once("charge", || async { panic!("secret panic") }).await,
        4 => timeout(SECOND, charge(&ctx, 5, DAY)).await?.map(drop),
        5 => flaky_charge(&ctx).await.map(drop).map_err(|_| ToolError::internal("secret wrapper")),
        6 => flaky_charge(&ctx).await.map(drop).map_err(|_| ToolError::user("Payment failed.")),
        7 => flaky_charge(&ctx).await.map(drop).map_err(|_| panic!("secret panic")),
        _ => {
            return Ok(flaky_charge(&ctx).await.map_or(CallToolResult::error("No."), |_| panic!()));
        }
    };
    Err(error.unwrap_err())
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_says_so_under_the_reference_of_the_log_and_the_list() {
    for (n, is_task) in (0..=8).flat_map(|n| [(n, false), (n, true)]) {
        let (world, logged, tool) = (World::default(), Logged::start(), Tool::new("t", fail));
        let a = world.replica(&if is_task { tool.task(TaskOptions::new()) } else { tool });
        let mut result = a.call(&json!({ "name": "t", "arguments": { "n": n } })).await;
        if is_task {
            result = a.settled(&json!({ "taskId": result["taskId"] })).await["result"].take();
        }
        let reference = unknown_reference(&result);
        assert!(!result.to_string().contains("secret"), "{result}");
        assert!(logged.count(&["ERROR", &reference]) > 0, "{n}");
        assert_eq!(listed(&a).await, [&*reference]);
        match n {
            0 => assert_eq!(logged.count(&[&reference, "secret timeout"]), 1),
            2 => assert_says(&result, "No such card."),
            5 => assert_eq!(logged.count(&[&reference, "secret wrapper"]), 1),
            6 => assert_says(&result, "Payment failed."),
            _ => {}
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_is_stopped_in_an_effect_or_gives_the_error_itself_says_so_too() {
    let mut world = World::default();
    world.limits.handler_time = 10 * SECOND;
    let a = world.replica(&pay(DAY));
    let reply = a.call(&a.answered(5).await).await;
    sleep(60 * SECOND).await;
    assert_says(&reply, "time limit");
    assert_says(&reply, &format!("(reference {}).", listed(&a).await[0]));
    assert_eq!(reply["error"]["data"]["keel/outcome"], "unknown");

    let own = Tool::new("t", || async { Err::<(), _>(ToolError::outcome_unknown("No answer.")) });
    let result = world.replica(&own).call(&first()).await;
    assert_says(&result, "No answer. The outcome is unknown, so do not try again");
    assert_eq!(
        [&result["isError"], &result["_meta"]["keel/outcome"]],
        [&json!(true), &json!("unknown")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_crash_is_listed_with_no_resend_and_logged_by_whoever_finds_it() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        let step = || async {
            sleep(DAY).await;
            Ok(7_u32)
        };
        ctx.once_for("order 7", step).await
    });
    let (world, logged, before) = (World::default(), Logged::start(), SystemTime::now());
    let [a, b] = world.pair(&tool);
    let ada = Principal::new("ada").with_issuer("https://id.example").with_client("host");
    let a = a.called_by(ada.clone().with_scopes(["buy"]));
    let _call = a.begin(&first()).await;
    assert!(listed(&b).await.is_empty(), "it is running");
    a.cut(true);
    sleep(11 * SECOND).await;

    let [effect] = &b.server.unknown_effects(None, 10).await.unwrap()[..] else { panic!() };
    let texts = [&effect.tool, &effect.business_key, &effect.value_type].map(Option::as_deref);
    assert_eq!(texts, [Some("t"), Some("order 7"), Some("u32")]);
    assert!(effect.caller == Some(ada.clone()) && effect.began > Some(before - SECOND));
    assert_eq!(logged.count(&[&effect.reference]), 0);
    assert_eq!(unknown_reference(&b.called_by(ada).call(&first()).await), effect.reference);
    assert_eq!(logged.count(&["ERROR", &effect.reference]), 1);
}

#[tokio::test(start_paused = true)]
async fn a_resolved_call_goes_on() {
    for (resolution, said_then, charges) in
        [(Resolution::DidNotHappen, "2", 2), (Resolution::Happened(json!(41)), "41", 1)]
    {
        let world = World::default();
        let [a, b] = world.pair(&asking_flaky());
        let round = a.answered(5).await;
        let reference = unknown_reference(&a.call(&round).await);
        let mistaken = b.server.resolve_effect(&reference, Resolution::Happened(json!("41"))).await;
        assert_eq!(mistaken.unwrap(), Resolved::WrongType);
        let resolve = || b.server.resolve_effect(&reference, resolution.clone());
        assert_eq!(resolve().await.unwrap(), Resolved::CanGoOn);
        assert_eq!((resolve().await.unwrap(), listed(&b).await), (Resolved::NotFound, vec![]));
        assert_says(&a.call(&round).await, said_then);
        assert_eq!(world.log.all().len(), charges);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_resolved_with_a_value_that_it_cannot_use_does_not_run_again() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        ask(&ctx, "a").await?;
        let step = || async {
            note(&ctx, 5);
            Err::<Vec<String>, _>(ToolError::internal("timeout"))
        };
        ctx.once("charge", step).await.map(|receipts| receipts.concat())
    });
    for value in [json!("no list"), json!(["x".repeat(2 << 20)])] {
        let world = World::default();
        let [a, b] = world.pair(&tool);
        let round = a.answered(5).await;
        let reference = unknown_reference(&a.call(&round).await);
        let resolved = b.server.resolve_effect(&reference, Resolution::Happened(value)).await;
        assert_eq!(resolved.unwrap(), Resolved::CanGoOn);
        assert_says(&a.call(&round).await, "happened and will not run again");
        assert_eq!(world.log.all().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_step_cannot_be_resolved_but_a_failed_one_of_a_running_task_can() {
    let handler = |ctx: Ctx| async move {
        let slow = || async {
            sleep(60 * SECOND).await;
            Ok(())
        };
        _ = flaky_charge(&ctx).await;
        ctx.once("slow", slow).await?;
        flaky_charge(&ctx).await
    };
    let world = World::default();
    let [a, b] = world.pair(&Tool::new("t", handler).task(TaskOptions::new()));
    let task = a.start().await;
    sleep(30 * SECOND).await;
    let [failed] = &listed(&b).await[..] else { panic!() };
    let resolve = async |reference: &str| {
        b.server.resolve_effect(reference, Resolution::Happened(json!(9))).await.unwrap()
    };
    // The first release gives references without a tag.
    let untagged = format!("{}/slow", failed.split_once('.').unwrap().0);
    assert_eq!(resolve(&untagged).await, Resolved::StillRunning);
    assert_eq!(resolve(failed).await, Resolved::CanGoOn);
    assert_eq!(said(&b.settled(&task).await["result"]), "9");
    for wrong in ["", "call", "call/a/b/c", "key/\0/\0/x", &failed.replace("call/", "part/")] {
        assert_eq!(resolve(wrong).await, Resolved::NotFound);
    }
}

#[tokio::test(start_paused = true)]
async fn clearing_a_tasks_effect_says_true_only_if_the_task_goes_on() {
    for (is_resumable, is_polled_first) in
        [(true, false), (true, true), (false, false), (false, true)]
    {
        let options =
            if is_resumable { TaskOptions::new().resumable() } else { TaskOptions::new() };
        let tool = Tool::new("t", |ctx: Ctx| async move { charge(&ctx, 5, 600 * SECOND).await });
        let (world, logged) = (World::default(), Logged::start());
        let [a, b] = world.pair(&tool.task(options));
        let console = world.replica_of(world.builder());
        let task = a.start().await;
        sleep(SECOND).await;
        a.cut(true);
        sleep(11 * SECOND).await;
        let [reference] = &listed(&b).await[..] else { panic!() };
        if is_polled_first {
            assert!(b.settled(&task).await.to_string().contains(reference));
            assert_eq!(logged.count(&["ERROR", reference]), 1);
        }
        let goes_on = is_resumable && !is_polled_first;
        assert_eq!(console.server.clear_effect(reference).await.unwrap(), goes_on);
        if goes_on {
            assert_eq!(said(&b.settled(&task).await["result"]), "2");
        } else {
            let resolved = b.server.resolve_effect(reference, Resolution::DidNotHappen).await;
            assert_eq!((resolved.unwrap(), world.log.all()), (Resolved::TaskIsOver, vec![5]));
        }
        assert!(listed(&b).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_kept_for_unknown_life_and_listing_reads_no_other_record() {
    let world = World::default();
    let a = world.replica(&asking_flaky());
    let reference = unknown_reference(&a.call(&a.answered(5).await).await);
    for _ in 0..20 {
        a.call(&a.answered(5).await).await;
    }
    a.take_operations();
    assert_eq!(listed(&a).await, [&*reference]);
    assert_eq!(a.take_operations(), ["list", "read", "list"]);
    sleep(30 * DAY - SECOND).await;
    assert_eq!(listed(&a).await, [&*reference]);
    sleep(2 * SECOND).await;
    assert!(listed(&a).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn pages_of_any_size_give_each_effect_once() {
    let tool = Tool::new("t", |ctx: Ctx, Number { n }: Number| async move {
        let lost = || async { Err::<(), _>(ToolError::internal("lost")) };
        _ = tokio::join!(
            ctx.once("a/1", lost),
            ctx.once("b", lost),
            ctx.once_for(n.to_string(), lost)
        );
    });
    let (_logged, a) = (Logged::start(), World::default().replica(&tool));
    for n in 0..510 {
        a.call(&json!({ "name": "t", "arguments": { "n": n } })).await;
    }
    let all = a.server.unknown_effects(None, usize::MAX).await.unwrap();
    assert!(all.len() == 1530 && all.is_sorted_by(|a, b| a.reference < b.reference));
    for size in [7, 500, 1021] {
        let mut paged = a.server.unknown_effects(None, size).await.unwrap();
        while paged.len() < all.len() {
            let next = a.server.unknown_effects(Some(&paged.last().unwrap().reference), size).await;
            paged.extend(
                Some(next.unwrap()).filter(|it| !it.is_empty()).expect("a page is missing"),
            );
        }
        assert_eq!(paged, all);
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_about_one_run_of_a_step_does_not_free_the_next() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        ctx.once_for("k", || async { Err::<(), _>(ToolError::internal(note(&ctx, 5))) }).await
    });
    let (world, _logged) = (World::default(), Logged::start());
    let a = world.replica(&tool);
    let reference = unknown_reference(&a.call(&first()).await);
    for is_cleared in [true, false] {
        assert_eq!(a.server.clear_effect(&reference).await.unwrap(), is_cleared);
        assert_ne!(unknown_reference(&a.call(&first()).await), reference);
    }
    assert_eq!(world.log.all(), [5, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_cannot_resume_names_the_business_key_that_it_crashed_in() {
    let handler = |ctx: Ctx| async move {
        let step = || async {
            sleep(60 * SECOND).await;
            Ok(())
        };
        ctx.once_for("order 7", step).await?;
        sleep(DAY).await;
        Ok(())
    };
    for (moment, is_unknown) in [(30, true), (90, false)] {
        let (world, logged) = (World::default(), Logged::start());
        let [a, b] = world.pair(&Tool::new("t", handler).task(TaskOptions::new()));
        let task = a.start().await;
        sleep(moment * SECOND).await;
        a.cut(true);
        let failed = b.settled(&task).await;
        assert_eq!(failed["error"]["data"]["keel/outcome"] == "unknown", is_unknown, "{failed}");
        match &listed(&b).await[..] {
            [reference] if is_unknown => {
                assert_says(&failed, reference);
                assert_eq!(logged.count(&["ERROR", reference]), 1);
            }
            none => assert!(
                none.is_empty() && !is_unknown && said(&failed).contains("had begun an effect")
            ),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_after_an_effect_does_not_read_as_a_reason_to_call_again() {
    let tool = Tool::new("t", |ctx: Ctx, Number { n }: Number| async move {
        charge(&ctx, 5, SECOND).await?;
        sleep(10 * SECOND).await;
        match n {
            0 => Err(ToolError::internal("secret")),
            1 => panic!("secret"),
            _ => ctx.once("mail", || async { Ok(()) }).await,
        }
    });
    for (n, key, words) in [
        (0, None, "Internal error (reference"),
        (1, None, "Internal error (reference"),
        (2, None, "store cannot be reached. An effect"),
        (2, Some("k"), "send the same request again"),
    ] {
        let (a, _logged) = (World::default().replica(&tool), Logged::start());
        let call = a
            .begin(
                &json!({ "name": "t", "arguments": { "n": n }, "_meta": { "keel/call-key": key } }),
            )
            .await;
        sleep(SECOND).await;
        a.cut(true);
        let reply = call.await.unwrap();
        assert_says(&reply, words);
        assert_eq!(said(&reply).ends_with("so check that before you try again."), key.is_none());
    }
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Order {
    order: String,
    note: Option<String>,
    count: Option<u32>,
}

#[tokio::test(start_paused = true)]
async fn a_business_key_is_bound_to_what_its_arguments_mean() {
    let tool = Tool::new("t", |ctx: Ctx, it: Order| async move {
        ctx.once_for(&it.order, || async { Ok(note(&ctx, 1)) }).await
    });
    let spellings = [
        json!({ "order": "p", "count": 2 }),
        json!({ "order": "p", "count": 2, "note": null }),
        json!({ "order": "p", "count": "2" }),
        json!(r#"{"order": "p", "count": 2.0}"#),
    ];
    for first in &spellings {
        let world = World::default();
        let a = world.replica(&tool);
        let call =
            async |arguments: &Value| a.call(&json!({ "name": "t", "arguments": arguments })).await;
        for arguments in [first].into_iter().chain(&spellings) {
            assert_eq!(said(&call(arguments).await), "1", "{arguments} after {first}");
        }
        let other = call(&json!({ "order": "p", "count": 3 })).await;
        assert_says(&other, "Another key would cause a second effect");
        assert_eq!(world.log.all(), [1]);
    }
}

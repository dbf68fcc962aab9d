//! A first request that is sent again with its call key is the same call.

use std::time::Duration;

use mcp_server::{
    Ctx, Principal, Resolution, TaskOptions, Tool, protocol::Revision, testing::TestClient,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

const KEY: &str = "Zm9yIGEgdGVzdCBvbmx5IQ";

fn keyed(key: impl Into<Value>, n: u64) -> Value {
    json!({ "name": "t", "arguments": { "n": n }, "_meta": { "keel/call-key": key.into() } })
}

fn resent(mut request: Value, age: Duration) -> Value {
    request["_meta"]["keel/resent"] = json!(age.as_millis());
    request
}

/// Gives its receipt, and an idempotency key that it took before any step.
fn buy() -> Tool {
    Tool::new("t", |ctx: Ctx, Number { n }: Number| async move {
        let key = ctx.idempotency_key("charge");
        ctx.memo("quote", || async { Ok(note(&ctx, 100)) }).await?;
        Ok(format!("{} {key}", charge(&ctx, n, 5 * SECOND).await?))
    })
}

#[tokio::test(start_paused = true)]
async fn a_resend_a_race_and_a_hang_up_are_one_call() {
    let (world, logged) = (World::default(), Logged::start());
    let [a, b] = world.pair(&buy());
    a.begin(&keyed(KEY, 5)).await.abort();
    let request = resent(keyed(KEY, 5), SECOND);
    let (on_a, on_b) = tokio::join!(a.call(&request), b.call(&request));
    assert_eq!((&on_a, world.log.all()), (&on_b, vec![100, 5]));
    b.take_operations();
    assert_eq!((b.call(&request).await, b.take_operations()), (on_a.clone(), vec!["read"; 2]));

    let bob = b.called_by(Principal::new("bob"));
    for other in [a.call(&keyed("another", 5)).await, bob.call(&keyed(KEY, 5)).await] {
        assert_ne!(said(&other).split(' ').nth(1), said(&on_a).split(' ').nth(1));
    }
    assert_eq!(world.log.all(), [100, 5].repeat(3));
    let stored = String::from_utf8_lossy(&a.link.state.lock().unwrap().written).into_owned();
    assert!(!stored.contains(KEY) && logged.count(&[KEY]) == 0);
}

#[tokio::test(start_paused = true)]
async fn an_older_client_can_resend_too() {
    let world = World::default();
    let [a, b] = world.pair(&buy());
    let call = |replica: &Replica| {
        TestClient::new(&replica.server)
            .revision(Revision::V2025_06_18)
            .request("tools/call", keyed(KEY, 5))
    };
    assert_eq!((call(&a).await.unwrap(), world.log.all()), (call(&b).await.unwrap(), vec![100, 5]));
}

#[tokio::test(start_paused = true)]
async fn only_a_step_touches_the_store() {
    let tool = Tool::new("t", |ctx: Ctx, Number { n }: Number| async move {
        let step = || async { Ok(()) };
        match n {
            0 => {}
            1 => _ = tokio::try_join!(ctx.memo("a", step), ctx.memo("b", step))?,
            _ => ctx.once("a", step).await?,
        }
        Ok(ctx.idempotency_key("a"))
    });
    let a = World::default().replica(&tool);
    for (n, operations) in [(0, &[][..]), (1, &["read"]), (2, &["read", "write", "write", "write"])]
    {
        a.call(&keyed(n.to_string(), n)).await;
        assert_eq!(a.take_operations(), operations);
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_key_for_anything_else_is_an_error() {
    let task = buy().task(TaskOptions::new());
    let other_name =
        Tool::new("u", |ctx: Ctx, _: Number| async move { charge(&ctx, 6, SECOND).await });
    for (first, second, n) in [
        (buy(), buy(), 6),
        (buy(), buy().version("2"), 5),
        (buy(), other_name, 5),
        (buy(), task.clone(), 5),
        (task.clone(), task.clone(), 6),
        (task, buy(), 5),
    ] {
        let world = World::default();
        world.replica(&first).call(&keyed(KEY, 5)).await;
        sleep(10 * SECOND).await;
        let mut request = keyed(KEY, n);
        request["name"] = second.info().name.clone().into();
        let reply = world.replica(&second).call(&request).await;
        assert_says(&reply, "already used with another");
        assert_eq!((&reply["error"]["code"], world.log.all()), (&json!(-32602), vec![100, 5]));
    }
}

#[tokio::test(start_paused = true)]
async fn two_questions_under_one_key_do_not_share_a_result() {
    let tool = Tool::new("t", |ctx: Ctx, Number { n }: Number| async move {
        charge(&ctx, n + ask(&ctx, "a").await?, SECOND).await
    });
    let world = World::default();
    let a = world.replica(&tool);
    let answered = async |n| {
        let mut round = next_round(&a.call(&keyed(KEY, n)).await, 0);
        round["arguments"] = json!({ "n": n });
        round
    };
    let [round, copy, other] = [answered(5).await, answered(5).await, answered(6).await];
    assert_eq!([said(&a.call(&round).await), said(&a.call(&copy).await)], ["1", "1"]);
    assert_says(&a.call(&other).await, "already used with another");
    assert_eq!(world.log.all(), [5]);
}

#[tokio::test(start_paused = true)]
async fn a_resend_gets_the_same_task_whose_id_depends_on_more_than_the_key() {
    let tool = buy().task(TaskOptions::new());
    let world = World::default();
    let ([a, b], request) = (world.pair(&tool), keyed(KEY, 5));
    let (on_a, on_b) = tokio::join!(a.call(&request), b.call(&request));
    let task = json!({ "taskId": on_a["taskId"].as_str().unwrap() });
    a.settled(&task).await;
    assert_eq!([&on_b["taskId"], &b.call(&request).await["taskId"]], [&task["taskId"]; 2]);
    assert_eq!(world.log.all(), [100, 5]);

    // Two processes with the default store, as before and after a restart.
    let run = async || {
        let alone = Replica::new(World::default().builder().tool(tool.clone()));
        alone.settled(&json!({ "taskId": alone.call(&request).await["taskId"] })).await
    };
    let (before, after) = (run().await, run().await);
    assert_ne!(before["taskId"], after["taskId"]);
    assert_eq!(said(&before["result"]), said(&after["result"]), "the idempotency key differs");
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_the_store_may_have_forgotten_is_unknown_until_each_effect_is_resolved() {
    let tool = Tool::new("t", |ctx: Ctx, Number { n }: Number| async move {
        charge(&ctx, n, SECOND).await?;
        ctx.once_for("mail", || async { Ok(note(&ctx, 9)) }).await
    });
    let life = World::default().limits.record_life;
    for (is_durable, age, is_lost) in
        [(true, life, false), (true, life + SECOND, true), (false, SECOND, true)]
    {
        let world = World::default();
        let a = if is_durable {
            world.replica(&tool)
        } else {
            Replica::new(world.builder().tool(tool.clone()))
        };
        let request = resent(keyed(KEY, 5), age);
        for happened in [vec![], vec![5]].into_iter().filter(|_| is_lost) {
            let reference = unknown_reference(&a.call(&request).await);
            assert_eq!(unknown_reference(&a.call(&request).await), reference);
            assert_eq!(world.log.all(), happened);
            assert!(a.server.unknown_effects(None, 1).await.unwrap().is_empty());
            _ = a.server.resolve_effect(&reference, Resolution::DidNotHappen).await.unwrap();
        }
        assert_eq!((said(&a.call(&request).await), world.log.all()), ("2", vec![5, 9]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_call_stays_in_doubt_whichever_operation_of_the_store_is_lost() {
    for (place, loss) in (0..6).flat_map(|place| [(place, Loss::Request), (place, Loss::Answer)]) {
        let (world, _logged) = (World::default(), Logged::start());
        let (a, request) =
            (world.replica(&buy()), resent(keyed(KEY, 5), 2 * world.limits.record_life));
        a.link.state.lock().unwrap().losses = [vec![Some(loss)], vec![None; place]].concat();
        a.call(&request).await;
        sleep(60 * SECOND).await;
        a.link.state.lock().unwrap().losses.clear();
        unknown_reference(&a.call(&request).await);
        assert!(!world.log.all().contains(&5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_resent_question_is_not_in_doubt_on_the_memory_store() {
    let a = Replica::new(World::default().builder().tool(pay(SECOND)));
    let request = resent(json!({ "name": "t", "_meta": { "keel/call-key": KEY } }), SECOND);
    assert_eq!(said(&a.call(&next_round(&a.call(&request).await, 5)).await), "1");
}

#[tokio::test(start_paused = true)]
async fn a_malformed_key_or_age_is_refused_without_being_quoted() {
    let world = World::default();
    let a = world.replica(&buy());
    for key in [json!(""), json!(7), json!(["secret"]), json!("secret".repeat(22))] {
        let reply = a.call(&keyed(key, 5)).await;
        assert_eq!(
            said(&reply),
            "`keel/call-key` in `_meta` must be a string of 1 to 128 characters"
        );
    }
    for age in [json!(-1), json!("5"), json!(true)] {
        let mut request = keyed(KEY, 5);
        request["_meta"]["keel/resent"] = age;
        assert_says(&a.call(&request).await, "must be a number of milliseconds");
    }
    assert!(world.log.all().is_empty());
    assert_says(&a.call(&keyed("é".repeat(128), 5)).await, "2 ");
}

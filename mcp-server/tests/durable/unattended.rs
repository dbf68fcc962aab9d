//! Tasks that go on with nobody polling.

use std::time::Duration;

use mcp_server::{
    Connection, Ctx, Principal, Resolution, TaskOptions, Tool, TransportContext,
    protocol::TaskStatus,
};
use serde_json::json;
use tokio::time::sleep;

use crate::{support::*, unknown::flaky_charge};

fn unattended() -> TaskOptions {
    TaskOptions::new().unattended()
}

/// Three steps of 20 s. It gives what it knows of its caller at the end.
fn job(options: TaskOptions) -> Tool {
    let handler = |ctx: Ctx| async move {
        for n in 0..3 {
            let step = || async {
                sleep(20 * SECOND).await;
                Ok(())
            };
            ctx.memo(&n.to_string(), step).await?;
        }
        ctx.once("end", || async { Ok(note(&ctx, 1)) }).await?;
        let ada = ctx.principal().unwrap();
        let token = (ada.value::<String>(), ada.claims::<serde_json::Value>()?);
        Ok(json!([ada.issuer(), ada.client(), ctx.has_scope("export"), token]).to_string())
    };
    Tool::new("t", handler).task(options).scopes(["export"])
}

fn ada() -> Principal {
    let claims = serde_json::from_value(json!({ "email": "secret" })).unwrap();
    let ada = Principal::new("ada").with_issuer("id").with_client("host").with_scopes(["export"]);
    ada.with_claims(claims).with_value("secret".to_owned())
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_after_a_crash_or_a_deploy_with_identity_and_scopes_alone() {
    for crashes in [true, false] {
        let world = World::default();
        let [a, b] = world.pair(&job(unattended())).map(|it| it.called_by(ada()).taking_up_tasks());
        let task = a.start().await;
        sleep(30 * SECOND).await;
        if crashes {
            a.cut(true)
        } else {
            a.stop().await
        }
        sleep(70 * SECOND).await;
        assert_eq!(world.log.all(), [1]);
        assert_eq!(said(&b.get(&task).await["result"]), r#"["id","host",true,[null,{}]]"#);
        assert!(!String::from_utf8_lossy(&a.link.state.lock().unwrap().written).contains("secret"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_only_resumable_waits_for_its_owner() {
    let world = World::default();
    let a = world.replica(&job(TaskOptions::new().resumable())).called_by(ada());
    let _b = world.replica(&job(unattended())).taking_up_tasks();
    a.start().await;
    a.stop().await;
    sleep(600 * SECOND).await;
    assert!(world.log.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_connection_takes_tasks_up_by_itself() {
    let world = World::default();
    let [a, b] = world.pair(&job(unattended()));
    a.called_by(ada()).start().await;
    a.stop().await;
    let _connection = Connection::open(&b.server, TransportContext::new());
    sleep(80 * SECOND).await;
    assert_eq!(world.log.all(), [1]);
}

#[tokio::test(start_paused = true)]
async fn looking_reads_only_the_unattended_tasks_that_may_have_to_run() {
    let handler = |ctx: Ctx| async move {
        let n = ask(&ctx, "a").await?;
        sleep(100 * SECOND).await;
        Ok(note(&ctx, n))
    };
    let tool = Tool::new("t", handler);
    let world = World::default();
    let (a, other) = (
        world.replica(&tool.clone().task(unattended())),
        world.replica(&tool.clone().task(TaskOptions::new())),
    );
    let b = world.replica(&tool.task(unattended())).taking_up_tasks();
    let one_look = async || {
        sleep(75 * SECOND).await;
        b.take_operations();
        sleep(10 * SECOND).await;
        b.take_operations()
    };
    for _ in 0..20 {
        other.start().await;
    }
    let task = a.start().await;
    assert_eq!(one_look().await, ["list"], "it waits for an answer");
    a.update(&task, json!({ "a": accept(7) })).await;
    assert_eq!(one_look().await, ["list", "read"], "it runs");
    a.cut(true);
    sleep(130 * SECOND).await;
    assert_eq!(world.log.all().last(), Some(&7));
    assert_eq!(
        (one_look().await, &b.get(&task).await["status"]),
        (vec!["list"], &json!("completed"))
    );
}

#[tokio::test(start_paused = true)]
async fn one_that_runs_for_longer_than_record_life_is_still_found() {
    let mut world = World::default();
    world.limits.record_life = Duration::from_secs(1000);
    let handler = |ctx: Ctx| async move {
        sleep(5000 * SECOND).await;
        note(&ctx, 1)
    };
    let [a, b] = world.pair(&Tool::new("t", handler).task(unattended()));
    a.start().await;
    sleep(4000 * SECOND).await;
    a.cut(true);
    let b = b.taking_up_tasks();
    sleep(30 * SECOND).await;
    assert!(b.server.tasks(None, 10).await.unwrap()[0].is_running);
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_an_operator_through_a_deploy_and_then_goes_on() {
    let tool = Tool::new("t", |ctx: Ctx| async move { flaky_charge(&ctx).await });
    let (world, _logged) = (World::default(), Logged::start());
    let [a, b] = world.pair(&tool.task(unattended())).map(Replica::taking_up_tasks);
    let task = a.start().await;
    sleep(SECOND).await;
    let waiting = a.get(&task).await;
    let [effect] = &b.server.unknown_effects(None, 10).await.unwrap()[..] else { panic!() };
    let message = waiting["statusMessage"].as_str().unwrap();
    assert!(message.contains("Do not try again") && message.contains(&effect.reference));
    a.stop().await;
    sleep(3600 * SECOND).await;

    _ = b.server.resolve_effect(&effect.reference, Resolution::Happened(json!(41))).await.unwrap();
    sleep(11 * SECOND).await;
    assert_eq!(b.server.tasks(None, 10).await.unwrap()[0].task.status, TaskStatus::Completed);
    assert_eq!((said(&b.get(&task).await["result"]), world.log.all()), ("41", vec![5]));
}

#[tokio::test(start_paused = true)]
async fn it_stops_waiting_after_unknown_life() {
    let tool = Tool::new("t", |ctx: Ctx| async move { flaky_charge(&ctx).await });
    let (mut world, _logged) = (World::default(), Logged::start());
    world.limits.unknown_life = 1000 * SECOND;
    let a = world.replica(&tool.task(unattended()));
    let task = a.start().await;
    sleep(980 * SECOND).await;
    assert_eq!(a.get(&task).await["status"], "working");
    unknown_reference(&a.settled(&task).await["result"]);
}

#[tokio::test(start_paused = true)]
async fn none_runs_whose_client_was_told_to_send_the_request_again() {
    let tool = Tool::new("t", |ctx: Ctx| async move { note(&ctx, 1) }).task(unattended());
    for (place, loss) in (0..5).flat_map(|place| [(place, Loss::Request), (place, Loss::Answer)]) {
        let (world, _logged) = (World::default(), Logged::start());
        let [a, _b] = [world.replica(&tool), world.replica(&tool).taking_up_tasks()];
        a.link.state.lock().unwrap().losses = [vec![Some(loss)], vec![None; place]].concat();
        let is_refused = a.call(&first()).await["error"].is_object();
        sleep(100 * SECOND).await;
        assert_eq!(world.log.all().len(), usize::from(!is_refused), "{loss:?} at {place}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_needs_a_claim_is_logged_and_leaves_the_task_to_its_owner() {
    let has_email = |ctx: &Ctx| {
        ctx.principal().unwrap().claims::<serde_json::Value>().unwrap()["email"].is_string()
    };
    let (world, logged) = (World::default(), Logged::start());
    let [a, b] = world.pair(&job(unattended()).visible(has_email)).map(|it| it.called_by(ada()));
    let task = a.start().await;
    a.stop().await;
    let b = b.taking_up_tasks();
    sleep(5 * SECOND).await;
    assert_eq!(logged.count(&["WARN", "only an identity and scopes"]), 1);
    assert_eq!(b.settled(&task).await["status"], "completed");
}

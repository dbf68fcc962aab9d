//! Calls with many steps or large arguments, whose records have parts while they are leased.

use futures_util::future::try_join_all;
use mcp_server::{Ctx, TaskOptions, Tool, ToolError, store::Store};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

const MIB: usize = 1024 * 1024;

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Memo,
    Once,
}

async fn step(ctx: &Ctx, kind: Step, n: u64) -> Result<u64, ToolError> {
    let (key, work) = (format!("step {n}"), || async {
        note(ctx, n);
        Ok(n)
    });
    match kind {
        Step::Memo => ctx.memo(&key, work).await,
        Step::Once => ctx.once(&key, work).await,
    }
}

fn task(tool: Tool) -> Tool {
    tool.task(TaskOptions::new().resumable())
}

/// Makes 300 steps, waits for a minute, asks, and makes 300 more. Its result shows that it has its
/// arguments, its answer and the value of each step.
fn long_job(text_bytes: usize) -> (Tool, Value) {
    let tool = Tool::new("t", |ctx: Ctx, Text { text }: Text| async move {
        let mut sum = 0;
        for n in 0..600 {
            if n == 300 {
                sleep(60 * SECOND).await;
                sum += ask(&ctx, "a").await?;
            }
            sum += step(&ctx, if n % 2 == 0 { Step::Memo } else { Step::Once }, n).await?;
        }
        Ok(format!("{} {sum}", text.len()))
    });
    (task(tool), json!({ "name": "t", "arguments": { "text": "x".repeat(text_bytes) } }))
}

impl Replica {
    async fn start_with(&self, call: &Value) -> Value {
        json!({ "taskId": self.call(call).await["taskId"] })
    }

    /// Answers the question of a [`long_job`], and gives its result.
    async fn finish(&self, task: &Value) -> String {
        assert_eq!(self.settled(task).await["status"], "input_required");
        self.update(task, json!({ "a": accept(7) })).await;
        said(&self.settled(task).await["result"]).to_owned()
    }

    fn written_bytes(&self) -> usize {
        self.link.state.lock().unwrap().written.len()
    }

    /// The live records of this kind that it has written.
    async fn stored(&self, kind: &str) -> Vec<Value> {
        let keys = self.link.state.lock().unwrap().written_keys.clone();
        let mut records = Vec::new();
        for key in keys.iter().filter(|key| key.group().contains(&format!("/{kind}/"))) {
            let record = self.link.store.get(key).await.unwrap();
            records
                .extend(record.map(|it| serde_json::from_slice::<Value>(&it.value[1..]).unwrap()));
        }
        records
    }
}

fn each_step_once() -> Vec<u64> {
    (0..600).collect()
}

fn long_job_result(text_bytes: usize) -> String {
    format!("{text_bytes} {}", 7 + (0..600).sum::<u64>())
}

#[tokio::test(start_paused = true)]
async fn what_is_written_grows_as_the_number_of_steps() {
    let written = async |kind, count| {
        let tool = Tool::new("t", move |ctx: Ctx| async move {
            for n in 0..count {
                step(&ctx, kind, n).await?;
            }
            Ok(())
        });
        let a = World::default().replica(&task(tool));
        assert_eq!(a.settled(&a.start().await).await["status"], "completed");
        a.written_bytes()
    };
    for kind in [Step::Memo, Step::Once] {
        let (few, many) = (written(kind, 200).await, written(kind, 2000).await);
        assert!(many < 12 * few, "{kind:?}: {few} bytes, and then {many}");
    }
}

#[tokio::test(start_paused = true)]
async fn steps_that_are_awaited_together_share_their_writes() {
    for kind in [Step::Memo, Step::Once] {
        let tool = Tool::new("t", move |ctx: Ctx| async move {
            Ok(try_join_all((0..300).map(|n| step(&ctx, kind, n))).await?.iter().sum::<u64>())
        });
        let world = World::default();
        let [a, b] = world.pair(&task(tool));
        assert_eq!(said(&b.settled(&a.start().await).await["result"]), "44850");
        let operations = a.link.state.lock().unwrap().operations.len();
        assert!(operations < 30 && world.log.all().len() == 300, "{kind:?}: {operations}");
    }
}

#[tokio::test(start_paused = true)]
async fn renewals_do_not_write_large_arguments_again() {
    let (tool, call) = long_job(MIB);
    let a = World::default().replica(&tool);
    a.start_with(&call).await;
    sleep(SECOND).await;
    let before = a.written_bytes();
    sleep(50 * SECOND).await;
    let renewals = a.written_bytes() - before;
    assert!((1..MIB / 8).contains(&renewals), "{renewals}");
}

#[tokio::test(start_paused = true)]
async fn a_large_task_goes_on_after_a_crash_and_leaves_no_part_behind() {
    for outlives_parts in [false, true] {
        let mut world = World::default();
        let (tool, call) = long_job(MIB);
        if outlives_parts {
            // The job's minute of waiting is then longer than a part lives.
            (world.limits.record_life, world.limits.state_life) = (14 * SECOND, SECOND);
        }
        let [a, b] = world.pair(&tool);
        let task = a.start_with(&call).await;
        sleep(55 * SECOND).await;
        assert!(!a.stored("part").await.is_empty());
        a.cut(true);
        assert_eq!(b.finish(&task).await, long_job_result(MIB));
        assert_eq!(world.log.all(), each_step_once());
        assert!(a.stored("part").await.is_empty() && b.stored("part").await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn no_step_of_a_large_task_repeats_whichever_operation_is_lost() {
    for (skipped, loss) in (0..12).flat_map(|n| [(n, Loss::Request), (n, Loss::Answer)]) {
        let world = World::default();
        let (tool, call) = long_job(MIB / 4);
        let [a, b] = world.pair(&tool);
        let task = a.start_with(&call).await;
        let every = [vec![Some(loss)], vec![None; 40 + skipped]].concat();
        a.link.state.lock().unwrap().losses =
            [every.repeat(8), vec![Some(loss)], vec![None; skipped]].concat();
        sleep(30 * SECOND).await;
        a.cut(true);
        assert_eq!(b.finish(&task).await, long_job_result(MIB / 4), "{skipped} {loss:?}");
        assert_eq!(world.log.all(), each_step_once(), "{skipped} {loss:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_task_that_is_cancelled_stops_and_keeps_no_arguments() {
    let (world, (tool, call)) = (World::default(), long_job(MIB));
    let [a, b] = world.pair(&tool);
    let task = a.start_with(&call).await;
    sleep(10 * SECOND).await;
    b.send("tasks/cancel", task.clone()).await;
    sleep(100 * SECOND).await;
    assert_eq!((&b.get(&task).await["status"], world.log.all().len()), (&json!("cancelled"), 300));
    assert!(a.stored("part").await.is_empty());
    assert!(a.stored("call").await[0].to_string().len() < 8 * 1024);
}

/// A replica that knows only version 1 of a lease reads just these fields.
#[tokio::test(start_paused = true)]
async fn a_record_with_parts_looks_leased_for_ever_and_is_whole_once_it_is_free() {
    let (world, (tool, call)) = (World::default(), long_job(MIB));
    let a = world.replica(&tool);
    let task = a.start_with(&call).await;
    sleep(10 * SECOND).await;
    let running = a.stored("call").await.remove(0);
    assert_eq!(
        (&running["lease"]["until"], &running["task"]["status"]),
        (&json!(u64::MAX), &json!("Working"))
    );

    a.settled(&task).await;
    let waiting = a.stored("call").await.remove(0);
    let count = |map: &Value| map.as_object().unwrap().len();
    assert_eq!((count(&waiting["journal"]["steps"]), count(&waiting["effects"])), (300, 150));
    assert!(
        waiting["lease"].is_null() && waiting["task"]["arguments"].as_str().unwrap().len() > MIB
    );
}

#[tokio::test(start_paused = true)]
async fn a_resend_after_a_crash_finds_the_effects_in_the_parts() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        let mut sum = ask(&ctx, "a").await?;
        for n in 0..300 {
            sum += step(&ctx, Step::Once, n).await?;
        }
        sleep(60 * SECOND).await;
        Ok(sum)
    });
    let world = World::default();
    let [a, b] = world.pair(&tool);
    let round = a.answered(5).await;
    let _first = a.begin(&round).await;
    assert!(!a.stored("part").await.is_empty());
    a.cut(true);
    assert_eq!((said(&b.call(&round).await), world.log.all().len()), ("44855", 300));
}

#[tokio::test(start_paused = true)]
async fn the_journal_has_its_limit_although_each_write_is_small() {
    let tool = Tool::new("t", |ctx: Ctx| async move {
        for n in 0..2000 {
            ctx.memo(&n.to_string(), || async {
                Ok(note(&ctx, n).to_string() + &"x".repeat(1000))
            })
            .await?;
        }
        Ok(())
    });
    let world = World::default();
    let a = world.replica(&task(tool));
    let ended = a.settled(&a.start().await).await.to_string();
    assert!(ended.contains("past the journal's limit of 1048576"), "{ended}");
    assert!((1020..1035).contains(&world.log.all().len()), "{}", world.log.all().len());
}

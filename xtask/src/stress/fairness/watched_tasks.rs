//! Many subscriptions to the same tasks: the store is polled for each task, and not for each pair.
//! And many polls of one large task, which must not be decoded back to back.

use std::{
    slice,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;

use super::scene::{self, Scene, on_sqlite};
use crate::stress::{MIB, Row, Run, count, fixture::Settings, mib};

const POLLS: usize = 200;
const WATCH_TIME: Duration = Duration::from_secs(3);
/// A task is polled once a second, and the count may catch a poll at each of its ends.
const MOST_READS_PER_SECOND: f64 = 2.0;

pub(in crate::stress) async fn trial(run: &Run) -> Result<Vec<Row>> {
    let (subscriptions, tasks) = run.pick((50, 100), (100, 400));
    let trial = format!("{subscriptions} subscriptions to {tasks} waiting tasks, on SQLite");
    let load = async |scene: &mut Scene| load(scene, subscriptions, tasks).await;
    let mut scenes = vec![Scene::play(run, trial, on_sqlite(), load).await];
    let size = run.pick(MIB, 8 * MIB);
    for (settings, store) in [(Settings::default(), "in memory"), (on_sqlite(), "on SQLite")] {
        let trial = format!("{POLLS} polls at once of a waiting task of {}, {store}", mib(size));
        scenes.push(Scene::play(run, trial, settings, async |scene| poll(scene, size).await).await);
    }
    scene::all(scenes)
}

async fn poll(scene: &mut Scene, size: usize) -> Result<String> {
    let id = scene.greedy.start_task("await_approval", json!({ "text": "x".repeat(size) })).await?;
    scene.greedy.watch_tasks(slice::from_ref(&id)).await?.stopped_task().await?;
    let mut clients = try_join_all((0..POLLS).map(|_| scene.greedy.another())).await?;
    let mark = scene.server.mark().await?;
    try_join_all(clients.iter_mut().map(|it| it.expect_status(&id, "input_required"))).await?;
    Ok(format!("All answered in {}", mib(scene.server.peak_since(mark)?)))
}

async fn load(scene: &mut Scene, subscriptions: usize, tasks: usize) -> Result<String> {
    let mut ids = Vec::new();
    for _ in 0..tasks {
        ids.push(scene.greedy.start_task("await_approval", json!({})).await?);
    }
    let subscribing = (0..subscriptions).map(async |_| {
        let mut watcher = scene.greedy.watch_tasks(&ids).await?;
        for _ in 0..tasks {
            let task = watcher.stopped_task().await?;
            ensure!(task["status"] == "input_required", "a task is not waiting: {task}");
        }
        Ok(watcher)
    });
    let mut watchers = try_join_all(subscribing).await?;

    // Each subscription reads a task once more for each change that it heard of while it began.
    sleep(WATCH_TIME).await;
    let (began, before) = (Instant::now(), scene.usage().await?);
    sleep(WATCH_TIME).await;
    let reads = (scene.usage().await?.reads - before.reads) as f64 / began.elapsed().as_secs_f64();
    let measured = format!("{} reads of the store a second", count(reads as usize));
    ensure!(reads <= MOST_READS_PER_SECOND * tasks as f64, "that is too many: {measured}");

    scene.greedy.cancel_task(&ids[0]).await?;
    for watcher in &mut watchers {
        let task = watcher.stopped_task().await?;
        ensure!(task["taskId"] == ids[0] && task["status"] == "cancelled", "it heard of {task}");
    }
    Ok(measured + ", and all heard of a change")
}

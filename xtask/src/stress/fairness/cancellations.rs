//! An older client's cancellations that name no call: they write no more than the rate limit admits.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use super::{scene::Scene, server::Sharing};
use crate::stress::{Row, Run, count, fixture::Settings};

/// Just above what the bystander needs.
const REQUESTS_PER_SECOND: u32 = 50;
const CONNECTIONS: usize = 8;

pub(in crate::stress) async fn trial(run: &Run) -> Result<Vec<Row>> {
    let requests_per_second = Some(REQUESTS_PER_SECOND);
    let sharing = Sharing { has_sqlite: true, requests_per_second, ..Sharing::default() };
    let settings = Settings { sharing: Some(sharing), ..Settings::default() };
    let size = run.pick(2_000, 20_000);
    let trial = format!(
        "{} cancellations of no call, on SQLite with a limit of {REQUESTS_PER_SECOND} a second",
        count(size)
    );
    Ok(vec![Scene::play(run, trial, settings, async |scene| load(scene, size).await).await?])
}

async fn load(scene: &mut Scene, size: usize) -> Result<String> {
    scene.greedy.handshake().await?;
    let (began, before) = (Instant::now(), scene.usage().await?);
    let sending = (0..CONNECTIONS).map(async |first| {
        let mut client = scene.greedy.another().await?;
        for id in (first..size).step_by(CONNECTIONS) {
            let (method, params) = ("notifications/cancelled", json!({ "requestId": id }));
            client.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params })).await?;
            let (reply, status) = (client.reader.read().await?, client.reader.status);
            ensure!([202, 429, 503].contains(&status), "status {status}, and {reply:?}");
        }
        Ok(())
    });
    try_join_all(sending).await?;
    let writes = scene.usage().await?.writes - before.writes;

    // The limit admits a second's worth at once.
    let time = began.elapsed();
    let admitted = (f64::from(REQUESTS_PER_SECOND) * (1.0 + time.as_secs_f64())) as usize;
    let measured = format!(
        "{} writes in {time:.1?}, when the limit admits {}",
        count(writes),
        count(admitted)
    );
    ensure!(writes <= admitted, "that is too many: {measured}");
    Ok(measured)
}

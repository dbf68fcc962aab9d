//! How many confirmed calls one PostgreSQL carries, with no faults and no proxy, and what they cost it
//! beside the least that an effect needs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use mcp_server::store::{Key, PostgresStore, Store};
use serde_json::json;

use super::{
    buyer::last_round,
    cluster::{Cluster, REPLICAS},
};
use crate::raw_client::{Era, RawClient, expect_text, wire::Target};

const CONNECTIONS: usize = 50;
/// The two loads take turns, since the machine's speed drifts.
const ROUNDS: usize = 5;
const LIFE: Duration = Duration::from_secs(3600);

pub(super) async fn trial(cluster: &mut Cluster, calls: usize) -> Result<String> {
    let each = calls / CONNECTIONS / ROUNDS;
    let stores = (0..REPLICAS).map(|_| PostgresStore::connect(&cluster.database.url));
    let stores = try_join_all(stores).await?;
    // Untimed, so that the pools are full.
    confirm(cluster, each).await?;
    let sql = "SELECT avg(length(value))::int FROM keel_records WHERE key LIKE '%/call/%'";
    let value = vec![b'x'; cluster.database.query(sql)?.parse()?];
    write_twice(&stores, &value, each).await?;

    let (mut time, mut cpu, mut least_cpu) = <(Duration, Duration, Duration)>::default();
    for _ in 0..ROUNDS {
        let (began, before) = (Instant::now(), cluster.database.cpu()?);
        confirm(cluster, each).await?;
        time += began.elapsed();
        let between = cluster.database.cpu()?;
        write_twice(&stores, &value, each).await?;
        cpu += between.saturating_sub(before);
        least_cpu += cluster.database.cpu()?.saturating_sub(between);
    }
    ensure!(!cpu.is_zero() && !least_cpu.is_zero(), "the database's CPU time cannot be read");
    let (rate, ratio) = (calls as f64 / time.as_secs_f64(), cpu.div_duration_f64(least_cpu));
    Ok(format!(
        "{rate:.0} confirmed calls a second, with {:.2?} of PostgreSQL's CPU for each. That is \
         {ratio:.2} times its CPU for two writes.",
        cpu / calls as u32
    ))
}

async fn confirm(cluster: &Cluster, each: usize) -> Result<()> {
    let callers = (0..CONNECTIONS).map(async |number| {
        let address = cluster.addresses[number % REPLICAS];
        let mut client = RawClient::connect(&Target::new(address)).await?;
        let call = Era::Modern.call(1, "idle", json!({ "number": number }));
        for _ in 0..each {
            let round = last_round(call.clone(), &client.ask(&call).await?["result"], true);
            expect_text(&client.ask(&round).await?, &number.to_string())?;
        }
        anyhow::Ok(())
    });
    try_join_all(callers).await.map(drop)
}

/// Makes records and changes each once, as a claim and its outcome would.
async fn write_twice(stores: &[PostgresStore], value: &[u8], each: usize) -> Result<()> {
    let writers = stores.iter().cycle().take(CONNECTIONS).map(async |store| {
        for _ in 0..each {
            let key = Key::new("two-writes", &format!("{:032x}", fastrand::u128(..)));
            let mut version = None;
            for _ in 0..2 {
                let written = store.compare_and_set(&key, version, value.to_vec(), LIFE).await?;
                version = Some(written.context("another writer came between")?);
            }
        }
        anyhow::Ok(())
    });
    try_join_all(writers).await.map(drop)
}

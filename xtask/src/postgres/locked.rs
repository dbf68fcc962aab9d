//! A busy replica, while another session holds a lock on the table.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mcp_server::store::{AnyStore, Key, PostgresStore, Store};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::write_new;
use crate::{database::Database, process::Process};

const CALLERS: usize = 64;
/// Over twice as long as the store waits for an answer.
const LOAD_TIME: Duration = Duration::from_secs(10);
const OF_THE_STORE: &str = "SELECT count(*) FROM pg_stat_activity \
    WHERE backend_type = 'client backend' AND application_name NOT IN ('psql', 'locker')";

/// The store connects to `url`, and must never cause more than `limit` connections to the database.
pub(super) async fn trial(database: &Database, url: &str, limit: usize) -> Result<()> {
    let store = AnyStore::new(PostgresStore::connect(url).await?);
    let mut psql = database.command(None, "psql")?;
    psql.args(["-Xc", "LOCK keel_records; SELECT pg_sleep(120)"]);
    let _locker = Process::spawn(psql.arg(format!("{}?application_name=locker", database.url)))?;
    let locker = "FROM pg_stat_activity WHERE application_name = 'locker'";
    database.expect(&format!("SELECT wait_event {locker}"), "PgSleep").await?;

    let mut callers = JoinSet::new();
    for number in 0..CALLERS {
        let (store, key) = (store.clone(), Key::new("test", "missing"));
        callers.spawn(async move {
            loop {
                // Some give up early, as when their client hangs up.
                match number % 3 {
                    0 => _ = store.get(&key).await,
                    1 => _ = write_new(&store).await,
                    _ => _ = timeout(Duration::from_millis(300), write_new(&store)).await,
                }
                sleep(Duration::from_millis(10)).await;
            }
        });
    }
    let (began, mut most) = (Instant::now(), 0);
    while began.elapsed() < LOAD_TIME {
        most = most.max(database.query(OF_THE_STORE)?.parse()?);
        sleep(Duration::from_millis(100)).await;
    }
    callers.shutdown().await;
    ensure!(most == limit, "it came to {most} connections, and not {limit}");

    // The sweeper goes on, so its statement is left out. A pooler may have more statements queued.
    let waiting = format!("{OF_THE_STORE} AND state <> 'idle' AND query NOT LIKE 'DELETE%'");
    database.expect(&waiting, "0").await?;
    sleep(Duration::from_millis(200)).await;
    database.expect(&waiting, "0").await?;
    database.query(&format!("SELECT pg_terminate_backend(pid, 5000) {locker}"))?;
    try_join_all((0..CALLERS).map(|_| write_new(&store))).await?;
    let rows = database.query("SELECT count(*) FROM keel_records WHERE quota_group = 'test'")?;
    ensure!(rows == CALLERS.to_string(), "{CALLERS} writes succeeded, but there are {rows} rows");
    println!(
        "With the table locked it has {most} connections, and what it gives up on ends there."
    );
    Ok(())
}

//! Holds `PostgresStore` to the store contract and its other promises, on a real server.

mod failover;
mod locked;
mod pooler;
mod tls;
mod urls;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures_util::future::try_join_all;
use mcp_server::{
    store::{Key, PostgresStore, Record, Store},
    testing::contract::check_store,
};

use crate::{database::Database, service::eventually, workspace};

const HOUR: Duration = Duration::from_secs(3600);
/// The most that a store has: its pool, and one for hints.
const CONNECTIONS: usize = 17;
const LISTENERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these
    trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Trial {
    Contract,
    Urls,
    Tls,
    ReadOnlyPrimary,
    SilentHost,
    FrozenPrimary,
    LockedTable,
    Pooler,
}

#[tokio::main]
pub(crate) async fn check(Options { trials }: &Options) -> Result<()> {
    let folder = workspace::scratch("postgres")?;
    for trial in if trials.is_empty() { Trial::value_variants() } else { trials } {
        let log = folder.join(format!("{trial:?}.log"));
        let database = &mut Database::create(File::create(&log)?).await?;
        let outcome = match trial {
            Trial::Contract => contract(database).await,
            Trial::Urls => urls::trial(database).await,
            Trial::Tls => tls::trial(database, &folder).await,
            Trial::ReadOnlyPrimary => failover::read_only_primary(database).await,
            Trial::SilentHost => failover::silent_host(database).await,
            Trial::FrozenPrimary => failover::frozen_primary(database).await,
            Trial::LockedTable => locked::trial(database, &database.url, CONNECTIONS).await,
            Trial::Pooler => pooler::trial(database, &log).await,
        };
        outcome.with_context(|| format!("{trial:?} failed; the log is {}", log.display()))?;
    }
    Ok(())
}

/// Makes a record that no other has the key of.
async fn write_new(store: &impl Store) -> Result<Key> {
    let key = Key::new("test", &fastrand::u64(..).to_string());
    store.compare_and_set(&key, None, vec![1], HOUR).await?.context("not written")?;
    Ok(key)
}

async fn contract(database: &mut Database) -> Result<()> {
    let url = database.url.clone();
    let connect = async || PostgresStore::connect(&url).await;

    let store = try_join_all((0..8).map(|_| connect())).await?.remove(0);
    ensure!(database.query("SELECT version FROM keel_format")? == "1");
    println!("Eight replicas that start together make the tables once.");

    check_store(async |quota| connect().await.expect("it is running").quota(quota)).await;
    println!("It keeps the store contract.");

    let [kept, gone] = ["kept", "gone"].map(|id| Key::new("test", id));
    let version =
        store.compare_and_set(&kept, None, vec![1], HOUR).await?.context("not written")?;
    store.compare_and_set(&gone, None, vec![1], Duration::from_millis(1)).await?;
    database.crash()?;
    ensure!(store.get(&kept).await.is_err(), "a read works with the server down");
    database.start().await?;
    let found = eventually(async || Ok(store.get(&kept).await?)).await?;
    ensure!(found == Some(Record::new(vec![1], version)), "after a crash came {found:?}");
    let rows = "SELECT string_agg(key, ' ') FROM keel_records WHERE quota_group = 'test'";
    database.expect(rows, "test/kept").await?;
    database.expect(LISTENERS, "1").await?;
    println!("It reconnects after a crash, loses nothing, and removes what has expired.");
    drop(store);

    database.query("DROP TABLE keel_format, keel_records")?;
    database.query(include_str!("../samples/postgres-1.sql"))?;
    let found = connect().await?.get(&Key::new("shop/call/owner", "id")).await?;
    ensure!(found == Some(Record::new(b"\x01{}".into(), u64::MAX)), "format 1 gave {found:?}");
    database.query("UPDATE keel_format SET version = 2")?;
    let refusal = connect().await.err().context("it opened a newer format")?;
    ensure!(refusal.to_string().contains("have format 2"), "{refusal}");
    println!("It opens format 1, and refuses a newer one.");
    Ok(())
}

//! A URL with several hosts, whose primary changes or does not answer.

use std::{net::TcpListener, time::Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use mcp_server::store::{AnyStore, PostgresStore, Store};

use super::{LISTENERS, write_new};
use crate::{database::Database, service::eventually};

/// More than a pool holds, so that this many operations at once use all its connections.
const CROWD: usize = 32;

fn url(ports: [u16; 2]) -> String {
    format!("postgres://keel@127.0.0.1:{},127.0.0.1:{}/postgres", ports[0], ports[1])
}

/// As a server has it, with a time limit on each operation.
async fn connect(url: &str) -> Result<AnyStore> {
    Ok(AnyStore::new(PostgresStore::connect(url).await?))
}

/// Fills the store's pool, and waits until the standby has all that was written.
async fn write_and_replicate(
    store: &AnyStore,
    primary: &Database,
    standby: &Database,
) -> Result<()> {
    try_join_all((0..CROWD).map(|_| write_new(store))).await?;
    let rows = "SELECT count(*) FROM keel_records";
    standby.expect(rows, &primary.query(rows)?).await
}

/// The old primary keeps its connections and turns read-only, as a managed service's does.
pub(super) async fn read_only_primary(old: &Database) -> Result<()> {
    let new = old.standby().await?;
    // For the reader, the standby comes first.
    let (writer, reader) =
        (connect(&url([old.port, new.port])).await?, connect(&url([new.port, old.port])).await?);
    let earlier = write_new(&reader).await?;
    write_and_replicate(&writer, old, &new).await?;
    let refusal = connect(&new.url).await.err().context("it started on a standby")?;
    ensure!(refusal.to_string().contains("does not allow writes"), "{refusal}");

    old.expect(LISTENERS, "2").await?;
    old.query("ALTER SYSTEM SET default_transaction_read_only = on")?;
    old.query("SELECT pg_reload_conf()")?;
    old.expect("SHOW transaction_read_only", "on").await?;
    new.query("SELECT pg_promote()")?;

    let written = try_join_all((0..CROWD).map(|_| write_new(&writer))).await?;
    for key in written.iter().chain([&earlier]) {
        ensure!(reader.get(key).await?.is_some(), "a replica that only reads misses a record");
    }
    new.expect(LISTENERS, "2").await?;
    old.expect("SELECT count(*) FROM pg_stat_activity WHERE client_port > 0", "1").await?;
    println!("When the primary turns read-only, reads, writes and hints move with no error.");
    Ok(())
}

/// The first host accepts connections, and says nothing.
pub(super) async fn silent_host(database: &Database) -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let url = url([silent.local_addr()?.port(), database.port]);
    let store = connect(&url).await?;
    try_join_all((0..CROWD).map(|_| write_new(&store))).await?;

    let port = silent.local_addr()?.port();
    let alone = format!("postgres://keel@127.0.0.1:{port}/postgres?connect_timeout=1");
    let refusal = connect(&alone).await.err().context("it connected to nothing")?;
    ensure!(refusal.to_string().contains(&format!("{port}: no answer came in 1s")), "{refusal}");
    println!("It passes a silent host at the start, and further connections do not wait for it.");
    Ok(())
}

/// The old primary's connections stay open, and new ones are accepted, but nothing is answered.
pub(super) async fn frozen_primary(old: &Database) -> Result<()> {
    let new = old.standby().await?;
    let store = connect(&url([old.port, new.port])).await?;
    write_and_replicate(&store, old, &new).await?;
    old.freeze()?;
    new.query("SELECT pg_promote()")?;

    let began = Instant::now();
    join_all((0..CROWD).map(|_| write_new(&store))).await;
    eventually(async || try_join_all((0..CROWD).map(|_| write_new(&store))).await).await?;
    let time = began.elapsed();
    new.expect(LISTENERS, "1").await?;
    println!("When the primary freezes, writes move to the promoted standby in {time:.0?}.");
    Ok(())
}

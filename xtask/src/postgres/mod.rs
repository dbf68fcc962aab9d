//! Holds `PostgresStore` to the store contract and its other promises, on a real server.

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use mcp_server::{
    store::{Key, PostgresStore, Record, Store},
    testing::contract::check_store,
};

use crate::{database::Database, service::eventually, workspace};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::main]
pub(crate) async fn check() -> Result<()> {
    let log = File::create(workspace::scratch("postgres")?.join("postgres.log"))?;
    let mut database = Database::create(log).await?;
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
    eventually(async || {
        let state = database.query(
            "SELECT (SELECT string_agg(key, ' ') FROM keel_records WHERE quota_group = 'test'),
             (SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%')",
        )?;
        ensure!(state == "test/kept|1", "the rows and listeners are {state}");
        Ok(())
    })
    .await?;
    println!("It reconnects after a crash, loses nothing, and removes what has expired.");
    drop(store);

    tls(&database).await?;
    println!("It uses TLS, and refuses an unknown authority or another name.");

    database.query("DROP TABLE keel_format, keel_records")?;
    database.query(include_str!("samples/postgres-1.sql"))?;
    let found = connect().await?.get(&Key::new("shop/call/owner", "id")).await?;
    ensure!(found == Some(Record::new(b"\x01{}".into(), u64::MAX)), "format 1 gave {found:?}");
    database.query("UPDATE keel_format SET version = 2")?;
    let refusal = connect().await.err().context("it opened a newer format")?;
    ensure!(refusal.to_string().contains("have format 2"), "{refusal}");
    println!("It opens format 1, and refuses a newer one.");
    Ok(())
}

async fn tls(database: &Database) -> Result<()> {
    let (by_address, by_name) = (&database.url, database.url.replace("127.0.0.1", "localhost"));
    let trust =
        format!("sslmode=verify-full&sslrootcert={}", database.path("data/server.crt").display());
    let store = PostgresStore::connect(&format!("{by_name}?{trust}")).await?;
    store.now().await?;
    ensure!(
        database.query(
            "SELECT count(*) > 0 FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
        WHERE ssl AND application_name <> 'psql'"
        )? == "t"
    );
    for url in [format!("{by_name}?sslmode=require"), format!("{by_address}?{trust}")] {
        let refusal = PostgresStore::connect(&url).await.err().context("it trusted the server")?;
        ensure!(refusal.to_string().contains("invalid peer certificate"), "{refusal}");
    }
    Ok(())
}

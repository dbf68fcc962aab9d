//! The parameters of a URL, beside what libpq makes of them.

use anyhow::{Context, Result, bail, ensure};
use mcp_server::store::PostgresStore;

use super::write_new;
use crate::database::{self, Database};

/// What the store and libpq do with a URL. A string is a part of the store's error.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    BothConnect,
    BothRefuse(&'static str),
    OnlyKeelConnects,
    OnlyKeelRefuses(&'static str),
}

use Verdict::{BothConnect, BothRefuse, OnlyKeelConnects, OnlyKeelRefuses};

pub(super) async fn expect(url: &str, verdict: Verdict) -> Result<()> {
    let keel = async { write_new(&PostgresStore::connect(url).await?).await };
    match (keel.await, verdict) {
        (Ok(_), BothConnect | OnlyKeelConnects) => {}
        (Ok(_), _) => bail!("it connected with `{url}`"),
        (Err(error), BothRefuse(why) | OnlyKeelRefuses(why)) if error.to_string().contains(why) => {
        }
        (Err(error), _) => return Err(error).context(url.to_owned()),
    }
    let libpq = database::query(url, "SELECT 1");
    let connects = matches!(verdict, BothConnect | OnlyKeelRefuses(_));
    ensure!(libpq.is_ok() == connects, "with `{url}`, libpq gave {libpq:?}");
    Ok(())
}

/// The server offers no TLS here.
pub(super) async fn trial(database: &Database) -> Result<()> {
    for (query, verdict) in [
        ("sslmode=allow", BothConnect),
        ("sslmode=prefer&sslcompression=0&sslsni=1&sslcert=&sslkey=", BothConnect),
        ("sslmode=disable&sslcert=missing&sslkey=missing&sslrootcert=missing", BothConnect),
        ("sslmode=require", BothRefuse("does not support TLS")),
        ("ssl=true", BothRefuse("does not support TLS")),
        ("sslmode=on", BothRefuse("verify-full")),
        ("sslmod=require", BothRefuse("sslmod")),
        ("channel_binding=require", BothRefuse("channel binding")),
        ("target_session_attrs=any", BothConnect),
        ("target_session_attrs=primary", BothConnect),
        ("target_session_attrs=read-write", BothConnect),
        ("target_session_attrs=prefer-standby", BothConnect),
        ("target_session_attrs=standby", BothRefuse("the store writes")),
        ("target_session_attrs=read-only", BothRefuse("the store writes")),
        ("gssencmode=disable", BothConnect),
        ("gssencmode=prefer&krbsrvname=postgres", BothConnect),
        ("gssencmode=require", BothRefuse("GSSAPI")),
        ("client_encoding=LATIN1", BothConnect),
        ("keepalives=1&keepalives_idle=5&keepalives_count=3&connect_timeout=9", BothConnect),
        ("sslcrl=revoked.pem", OnlyKeelRefuses("revocation lists")),
        ("pgbouncer=true&connection_limit=1&schema=public", OnlyKeelConnects),
        ("pgbouncer=maybe", BothRefuse("`true` or `false`")),
        ("schema=shop", BothRefuse("search_path")),
    ] {
        expect(&format!("{}?{query}", database.url), verdict).await?;
    }
    let (port, socket) = (database.port, database.path("data").display().to_string());
    for text in [
        format!("host=127.0.0.1 port={port} user=keel dbname='postgres' sslmode=allow"),
        format!("hostaddr=127.0.0.1 port={port} user=keel dbname=postgres gssencmode=disable"),
        format!("postgres://keel@/postgres?host={socket}&port={port}&sslmode=require"),
    ] {
        expect(&text, BothConnect).await?;
    }

    database.query("CREATE SCHEMA shop")?;
    let query = "options=-csearch_path%3Dshop&fallback_application_name=till";
    let store = PostgresStore::connect(&format!("{}?{query}", database.url)).await?;
    write_new(&store).await?;
    database.expect("SELECT count(*) FROM shop.keel_records", "1").await?;
    let names = "SELECT DISTINCT application_name FROM pg_stat_activity WHERE query = 'COMMIT'";
    database.expect(names, "till").await?;
    println!(
        "A URL's parameters have libpq's meaning, are harmless, or are refused with a reason."
    );
    Ok(())
}

//! Compares Keel with other SDKs and with a floor, and fails if a target does not hold.

mod client;
mod fairness;
mod gateway;
mod link;
mod process;
mod report;
mod rows;
mod sdk_client;
mod server;
mod trial;
mod weight;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZero,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    client::Extent,
    gateway::Proxy,
    report::{Measured, Report},
    rows::Row,
    server::{Role, Server},
    trial::Trial,
};

/// Odd, so that the median is one of them.
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(300);
const CHECK_REQUESTS: u64 = 16;
/// What the clients call.
const UPSTREAM: (Server, Role) = (Server::Keel, Role::Server);

type Binaries = BTreeMap<(Server, Role), PathBuf>;

/// Compares Keel with other SDKs and with a floor, and fails if a target does not hold.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Run only the rows whose name has this in it; may be repeated
    #[arg(long, value_name = "SUBSTRING")]
    only: Vec<String>,
    /// Build and run only these
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Server>,
    /// How often each server runs each row [default: 5, or 1 with --wrap]
    #[arg(long)]
    rounds: Option<NonZero<usize>>,
    /// Send this many requests in a round, after one to warm up, instead of going by the clock
    #[arg(long)]
    requests: Option<NonZero<u64>>,
    /// Run each server under this command, which is split at spaces, and judge no speed
    #[arg(long, value_name = "COMMAND", requires = "requests")]
    wrap: Option<String>,
    /// Compare the server that `keel new` makes with its twin on rmcp instead
    #[arg(long, conflicts_with_all = ["only", "servers", "requests", "wrap", "check", "gateway"])]
    weight: bool,
    /// Only check that Keel's server, in a debug build, answers every workload
    #[arg(long, conflicts_with_all = ["servers", "rounds", "requests", "wrap"])]
    check: bool,
    /// Compare `keel gateway` with other proxies instead; needs Python and Node
    #[arg(long, conflicts_with_all = ["servers", "requests", "wrap", "check"])]
    gateway: bool,
    /// With --gateway, build and run only these proxies
    #[arg(long, value_delimiter = ',', requires = "gateway")]
    proxies: Vec<Proxy>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let Err(error) = run(&options) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(options: &Options) -> Result<()> {
    // For the thousands of connections. The servers inherit it.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    if options.gateway {
        return gateway::compare(options);
    }
    if options.weight {
        return weight::compare(options.rounds.map_or(1, NonZero::get));
    }
    let mut rows = rows::all();
    rows.retain(|row| options.has_row(&row.name));
    rows.retain(|row| Server::ALL.iter().any(|&server| options.runs(server, row)));
    ensure!(!rows.is_empty(), "no row fits --only and --servers");
    if options.check { check(&rows) } else { compare(options, &rows) }
}

impl Options {
    fn has_row(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|it| name.contains(it))
    }

    fn runs(&self, server: Server, row: &Row) -> bool {
        let is_chosen = self.servers.is_empty() || self.servers.contains(&server);
        is_chosen && row.servers.contains(&server)
    }
}

fn check(rows: &[Row]) -> Result<()> {
    let binary = server::build_for_check()?;
    let extent = Extent::Requests(CHECK_REQUESTS);
    let trial = Trial { binary: &binary, upstream: &binary, wrapper: None, extent };
    let rows: Vec<_> = rows.iter().filter(|row| row.role == Role::Server).collect();
    for row in &rows {
        (row.run)(&trial).with_context(|| row.name.clone())?;
    }
    println!("Keel's server gives the right replies in {} workloads.", rows.len());
    Ok(())
}

fn compare(options: &Options, rows: &[Row]) -> Result<()> {
    let runners = |row| Server::ALL.into_iter().filter(move |&server| options.runs(server, row));
    let mut needed: BTreeSet<_> =
        rows.iter().flat_map(|row| runners(row).map(|server| (server, row.role))).collect();
    let servers: BTreeSet<_> = needed.iter().map(|(server, _)| *server).collect();
    needed.insert(UPSTREAM);
    let built = needed.into_iter().map(|(server, role)| Ok(((server, role), server.build(role)?)));
    let binaries: Binaries = built.collect::<Result<_>>()?;

    let usual = if options.wrap.is_some() { 1 } else { ROUNDS };
    let rounds = options.rounds.map_or(usual, NonZero::get);
    let mut report = Report::new(servers.into_iter(), options.wrap.is_none());
    for row in rows {
        eprintln!("{}", row.name);
        let runners: Vec<_> = runners(row).collect();
        report.add(row, &measure(options, row, &runners, &binaries, rounds)?);
    }
    report.print(rounds)?;
    report.verdict()
}

fn measure(
    options: &Options,
    row: &Row,
    runners: &[Server],
    binaries: &Binaries,
    rounds: usize,
) -> Result<Measured> {
    let extent = options.requests.map_or(Extent::Time(ROUND), |it| Extent::Requests(it.get()));
    let mut measured = Measured::new();
    for round in 0..rounds {
        // Taking turns to go first spreads any drift in the machine's speed over all.
        for server in runners.iter().cycle().skip(round).take(runners.len()) {
            let (binary, upstream) = (&binaries[&(*server, row.role)], &binaries[&UPSTREAM]);
            let trial = Trial { binary, upstream, wrapper: options.wrap.as_deref(), extent };
            let figures = (row.run)(&trial).with_context(|| format!("{server}: {}", row.name))?;
            measured.entry(*server).or_default().push(figures);
        }
    }
    Ok(measured)
}

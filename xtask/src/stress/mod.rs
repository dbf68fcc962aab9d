//! Puts a server under load and bad input, on loopback, and prints the table in
//! `docs/reliability.md`. Each trial is a module that gives its rows, or fails.

mod bad_input;
mod churn;
mod crowd;
mod deaf;
mod fairness;
pub(crate) mod fixture;
mod growth;
mod proxy;
mod subject;
mod trickle;

use std::{
    fs::File,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::workspace;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// The most that this process, or any that it starts, may allocate.
const MEMORY_CAP: u64 = 2048 * MIB as u64;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use the debug build, smaller loads and shorter limits
    #[arg(long)]
    short: bool,
    /// Run only these
    trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Trial {
    Crowd,
    Churn,
    Deaf,
    Trickle,
    BadInput,
    Growth,
    Proxy,
    PaddedBodies,
    SmallObjects,
    BlockedThreads,
    WatchedTasks,
    LongUri,
    UnreadResults,
    Quota,
    Cancellations,
    FullCalls,
    JoinedSteps,
    ManySteps,
    Inserts,
    Renewals,
}

/// What the trials of one run share.
struct Run {
    is_short: bool,
    folder: PathBuf,
    /// What the servers print.
    log: File,
}

impl Run {
    fn pick<T>(&self, short: T, full: T) -> T {
        if self.is_short { short } else { full }
    }
}

/// What was done, and what was measured.
type Row = (String, String);

pub(crate) fn check(options: &Options) -> Result<()> {
    if !options.short {
        workspace::continue_in_release()?;
    }
    let folder = workspace::scratch("stress")?;
    let log = File::create(folder.join("servers.log"))?;
    let run = Run { is_short: options.short, folder, log };
    set_limits(run.pick(2_000, 11_000))?;
    // One thread, which leaves the other core of a small machine to the server.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;

    let chosen = if options.trials.is_empty() { Trial::value_variants() } else { &options.trials };
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for &trial in chosen {
        let began = Instant::now();
        match runtime.block_on(trial.run(&run)) {
            Ok(more) => rows.extend(more),
            Err(error) => {
                eprintln!("{trial:?} failed: {error:#}");
                failed.push(trial);
            }
        }
        eprintln!("{trial:?} took {:.1?}", began.elapsed());
    }
    println!("| Trial | Measured |\n| --- | --- |");
    rows.iter().for_each(|(trial, measured)| println!("| {trial} | {measured} |"));
    ensure!(failed.is_empty(), "{failed:?} failed; the logs are in {}", run.folder.display());
    Ok(())
}

impl Trial {
    /// A trial owns its processes, so they end with it however it ends.
    async fn run(self, run: &Run) -> Result<Vec<Row>> {
        let rows = async {
            match self {
                Self::Crowd => crowd::trial(run).await,
                Self::Churn => churn::trial(run).await,
                Self::Deaf => deaf::trial(run).await,
                Self::Trickle => trickle::trial(run).await,
                Self::BadInput => bad_input::trial(run).await,
                Self::Growth => growth::trial(run).await,
                Self::Proxy => proxy::trial(run).await,
                Self::PaddedBodies => fairness::padded_bodies::trial(run).await,
                Self::SmallObjects => fairness::small_objects::trial(run).await,
                Self::BlockedThreads => fairness::blocked_threads::trial(run).await,
                Self::WatchedTasks => fairness::watched_tasks::trial(run).await,
                Self::LongUri => fairness::long_uri::trial(run).await,
                Self::UnreadResults => fairness::unread_results::trial(run).await,
                Self::Quota => fairness::quota::trial(run).await,
                Self::Cancellations => fairness::cancellations::trial(run).await,
                Self::FullCalls => fairness::full_calls::trial(run).await,
                Self::JoinedSteps => fairness::scaling::joined_steps(run).await,
                Self::ManySteps => fairness::scaling::many_steps(run).await,
                Self::Inserts => fairness::scaling::inserts(run).await,
                Self::Renewals => fairness::renewals::trial(run).await,
            }
        };
        let cap = Duration::from_secs(run.pick(300, 900));
        tokio::time::timeout(cap, rows).await.with_context(|| format!("not done after {cap:?}"))?
    }
}

/// Child processes inherit these.
fn set_limits(descriptors: u64) -> Result<()> {
    let set = |resource, soft| {
        setrlimit(resource, Rlimit { current: Some(soft), maximum: getrlimit(resource).maximum })
    };
    set(Resource::Data, MEMORY_CAP).context("capping memory")?;
    set(Resource::Nofile, descriptors)
        .with_context(|| format!("the trials need {descriptors} descriptors; raise `ulimit -Hn`"))
}

fn mib(bytes: usize) -> String {
    let digits = usize::from(!bytes.is_multiple_of(MIB));
    format!("{:.digits$} MiB", bytes as f64 / MIB as f64)
}

fn millis(time: Duration) -> String {
    format!("{} ms", count(time.as_millis() as usize))
}

/// A count with commas between its thousands.
fn count(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

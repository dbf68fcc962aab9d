//! Compares `keel gateway` with other proxies, each on HTTP in front of Keel's server on stdio.

mod proxy;
mod report;
mod subject;

use std::{
    collections::BTreeMap,
    num::NonZero,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

pub(crate) use self::proxy::Proxy;
use self::{
    report::Report,
    subject::{Running, Sample, Subject},
};
use crate::{
    Options, ROUNDS,
    server::{Role, Server},
    workload::{self, Case},
};

struct Workload {
    name: &'static str,
    cases: fn() -> Vec<Case>,
    in_flight: usize,
}

const WORKLOADS: [Workload; 3] = [
    Workload { name: "`add`, one at a time", cases: || workload::add("add"), in_flight: 1 },
    Workload { name: "`add`, 64 connections", cases: || workload::add("add"), in_flight: 64 },
    Workload { name: "The order, one at a time", cases: workload::order, in_flight: 1 },
];

/// For each subject, its rounds in order.
type Measured = BTreeMap<Subject, Vec<Sample>>;

pub(crate) fn compare(options: &Options) -> Result<()> {
    let workloads: Vec<_> = WORKLOADS.iter().filter(|it| options.has_row(it.name)).collect();
    ensure!(!workloads.is_empty(), "no row fits --only");
    let mut proxies = Proxy::value_variants().to_vec();
    proxies.retain(|proxy| options.proxies.is_empty() || options.proxies.contains(proxy));

    let upstream = Server::Keel.build(Role::Server)?;
    let mut subjects = vec![
        (Subject::Direct, upstream.clone()),
        (Subject::Server, upstream.clone()),
        (Subject::Client, Server::Keel.build(Role::Client)?),
    ];
    for &proxy in &proxies {
        subjects.push((Subject::Proxy(proxy), proxy.prepare()?));
    }

    let rounds = options.rounds.map_or(ROUNDS, NonZero::get);
    let mut report = Report::new(proxies);
    for workload in workloads {
        eprintln!("{}", workload.name);
        report.add(workload, &measure(workload, &subjects, &upstream, rounds)?);
    }
    report.finish(rounds)
}

/// The processes stay for all the rounds, since Python and Node take seconds to start and to warm.
fn measure(
    workload: &Workload,
    subjects: &[(Subject, PathBuf)],
    upstream: &Path,
    rounds: usize,
) -> Result<Measured> {
    let name = |subject: Subject| move || format!("{subject}: {}", workload.name);
    let start = |(subject, path): &(Subject, PathBuf)| {
        Running::start(*subject, path, upstream, workload).with_context(name(*subject))
    };
    let mut all: Vec<_> = subjects.iter().map(start).collect::<Result<_>>()?;
    let mut measured = Measured::new();
    for _ in 0..rounds {
        for running in &mut all {
            let sample = running.round().with_context(name(running.subject))?;
            measured.entry(running.subject).or_default().push(sample);
        }
        all.rotate_left(1);
    }
    Ok(measured)
}

//! Compares the server that `keel new` makes with its twin on rmcp: what each costs to build, to
//! ship and to start.

mod many_tools;
mod project;

use std::{path::Path, time::Duration};

use anyhow::Result;
use project::Project;
use serde_json::json;

use crate::{
    client::{Client, Extent},
    link::Transport,
    report::{self, Measured, Report},
    rows::Target,
    server::Server,
    trial::{Cost, Trial},
    workload::{Case, Request},
};

/// For the figures that take little time to measure.
const QUICK_ROUNDS: usize = 21;
const REBUILDS: usize = 7;
const CALLS: u64 = 1000;

/// Each of `builds` is a clean release build of both, which takes minutes.
pub(crate) fn compare(builds: usize) -> Result<()> {
    let projects = [Project::twin()?, Project::starter()?];
    let mut report = Report::new([Server::Rmcp, Server::Keel].into_iter(), true);
    let mut add = |name, figure, rounds, measure: &dyn Fn(&Project, usize) -> Result<f64>| {
        eprintln!("{name}");
        let mut measured = Measured::new();
        for round in 0..rounds {
            for project in projects.iter().cycle().skip(round).take(projects.len()) {
                measured.entry(project.sdk).or_default().push(vec![measure(project, round)?]);
            }
        }
        report.add_figures(name, &[(figure, Target::Lead(1.0))], true, &measured);
        anyhow::Ok(())
    };
    add("Dependencies", "crates", 1, &|it, _| Ok(it.crates()? as f64))?;
    add("A clean release build", "s", builds, &|it, _| Ok(it.clean_build()?.as_secs_f64()))?;
    add("The program, stripped", "MiB", 1, &|it, _| it.mib())?;
    add("Memory on stdio", "peak MiB", QUICK_ROUNDS, &|it, _| Ok(serve(&it.program(), CALLS)?.1))?;
    add("Launch to first reply", "ms", 5 * QUICK_ROUNDS, &|it, _| {
        Ok(serve(&it.program(), 1)?.0.as_secs_f64() * 1e3)
    })?;
    add("A call of `list_messages`", "CPU µs", QUICK_ROUNDS, &|it, _| cpu_micros(&it.program()))?;
    for project in &projects {
        project.rebuild(&many_tools::source(project.sdk, REBUILDS))?;
    }
    add("A debug build of 100 tools, after one edit", "s", REBUILDS, &|it, edit| {
        Ok(it.rebuild(&many_tools::source(it.sdk, edit))?.as_secs_f64())
    })?;
    report.print_tables();
    println!("\nHardware: {}.", report::hardware()?);
    report.verdict()
}

/// Starts the program and calls it. Gives the time to the last reply, and its peak MiB.
fn serve(binary: &Path, calls: u64) -> Result<(Duration, f64)> {
    let mut client = start(binary)?;
    call(&mut client, calls)?;
    let figures = (client.process.launched.elapsed(), client.process.peak_mib()?);
    client.finish()?;
    Ok(figures)
}

fn cpu_micros(binary: &Path) -> Result<f64> {
    let mut client = start(binary)?;
    call(&mut client, CALLS)?;
    let cost = Cost::of(&mut client, |client| call(client, CALLS))?;
    client.finish()?;
    Ok(cost.cpu_micros)
}

fn start(binary: &Path) -> Result<Client> {
    let trial = Trial { binary, upstream: binary, wrapper: None, extent: Extent::Requests(CALLS) };
    trial.start_with(Transport::Pipes, &[], 1)
}

fn call(client: &mut Client, calls: u64) -> Result<Vec<Duration>> {
    let case = Case::text(Request::call("list_messages", json!({})), "[]");
    client.load(&mut [case], 1, Extent::Requests(calls))
}

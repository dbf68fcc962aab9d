//! Compares the server that `keel new` makes with its twin on rmcp: what each costs to build, to
//! ship and to start.

mod many_tools;
mod project;

use std::{path::Path, time::Duration};

use anyhow::Result;
use project::Project;
use serde_json::json;

use crate::{
    client::Extent,
    link::Transport,
    report::{self, Measured, Report},
    rows::Target,
    server::Server,
    trial::Trial,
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
    let extent = Extent::Requests(calls);
    let trial = Trial { binary, upstream: binary, wrapper: None, extent };
    let mut client = trial.start_with(Transport::Pipes, &[], 1)?;
    client.load(&mut [Case::text(Request::call("list_messages", json!({})), "[]")], 1, extent)?;
    let figures = (client.process.launched.elapsed(), client.process.peak_mib()?);
    client.finish()?;
    Ok(figures)
}

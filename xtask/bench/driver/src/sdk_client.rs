//! Measures an SDK's client: a process that makes the calls which the driver describes to it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    client::{Client, Extent},
    workload::{Case, Request},
};

/// Longer than any process lives.
const NO_TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Has the process make the calls, and checks their results. Gives their number, and its CPU µs for
/// each.
pub(crate) fn load(
    process: &mut Client,
    cases: &mut [Case],
    in_flight: usize,
    extent: Extent,
) -> Result<(usize, f64)> {
    let calls: Vec<Value> = cases.iter().map(|it| it.request.params()).collect::<Result<_>>()?;
    let (time, most_calls) = match extent {
        Extent::Time(time) => (time, u64::MAX),
        Extent::Requests(count) => (NO_TIME_LIMIT, count),
    };
    let load =
        json!({ "calls": calls, "in_flight": in_flight, "time": time, "most_calls": most_calls });
    let before = process.process.cpu()?;
    let reply = process.ask(&Request::bare("load", &load))?;
    let cpu = process.process.cpu()? - before;

    let count = reply["count"].as_u64().context("a reply with no count")? as usize;
    let results = reply["results"].as_array().context("a reply with no results")?;
    ensure!(results.len() == count.min(cases.len()), "some results are missing");
    for (case, result) in cases.iter_mut().zip(results) {
        case.check(&result.to_string())?;
    }
    Ok((count, cpu.as_secs_f64() * 1e6 / count as f64))
}

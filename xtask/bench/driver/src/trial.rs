//! One round of one server: a fresh process, a warm-up, and the figures.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    client::{Client, Extent},
    link::Transport,
    sdk_client,
    workload::{self, Case, Request},
};

/// A round takes under a second, so a server that lives this long is stuck.
const LIFETIME: Duration = Duration::from_secs(60);
/// For a count of requests, which may be large and run under a profiler.
const LONG_LIFETIME: Duration = Duration::from_secs(600);
/// In a round of the launch row. Odd, so that the median is one of them.
const LAUNCHES: usize = 21;

pub(crate) struct Trial<'a> {
    pub(crate) binary: &'a Path,
    /// Keel's server, for an SDK's client to call.
    pub(crate) upstream: &'a Path,
    pub(crate) wrapper: Option<&'a str>,
    pub(crate) extent: Extent,
}

/// Which tools a server has, as `bench-common` defines them.
#[derive(Clone, Copy)]
pub(crate) enum Tools {
    Few,
    Many,
    Extras,
    Wrapped,
}

/// What a load cost.
pub(crate) struct Cost {
    pub(crate) requests: usize,
    /// The server's CPU time for each request.
    pub(crate) cpu_micros: f64,
    pub(crate) p50_micros: f64,
    /// The server's CPU time, divided by the time that passed.
    pub(crate) cores: f64,
}

impl Cost {
    /// Runs `load`, which gives the latency of each of its requests.
    pub(crate) fn of(
        client: &mut Client,
        load: impl FnOnce(&mut Client) -> Result<Vec<Duration>>,
    ) -> Result<Self> {
        let (before, began) = (client.process.cpu()?, Instant::now());
        let latencies = load(client)?;
        let (elapsed, cpu) = (began.elapsed(), client.process.cpu()? - before);
        Ok(Self {
            requests: latencies.len(),
            cpu_micros: cpu.as_secs_f64() * 1e6 / latencies.len() as f64,
            p50_micros: median(latencies).as_secs_f64() * 1e6,
            cores: cpu.div_duration_f64(elapsed),
        })
    }
}

impl Trial<'_> {
    pub(crate) fn start(
        &self,
        transport: Transport,
        tools: Tools,
        in_flight: usize,
    ) -> Result<Client> {
        let tools = match tools {
            Tools::Few => "few",
            Tools::Many => "many",
            Tools::Extras => "extras",
            Tools::Wrapped => "wrapped",
        };
        self.start_with(transport, &[Path::new(tools)], in_flight)
    }

    pub(crate) fn start_with(
        &self,
        transport: Transport,
        arguments: &[&Path],
        in_flight: usize,
    ) -> Result<Client> {
        let mut words =
            self.wrapper.unwrap_or_default().split_whitespace().map(Path::new).chain([self.binary]);
        let mut command = Command::new(words.next().expect("the binary is among them"));
        command.args(words).args(arguments);
        // Neither a server nor its loader should depend on what cargo or the shell has set.
        if self.wrapper.is_none() {
            command.env_clear();
        }
        let lifetime = match self.extent {
            Extent::Time(_) => LIFETIME,
            Extent::Requests(_) => LONG_LIFETIME,
        };
        Ok(Client::new(transport.start(command, lifetime, in_flight)?))
    }

    pub(crate) fn load(
        &self,
        transport: Transport,
        tools: Tools,
        mut cases: Vec<Case>,
        in_flight: usize,
    ) -> Result<Cost> {
        let client = self.start(transport, tools, in_flight)?;
        self.cost(client, |client, extent| client.load(&mut cases, in_flight, extent))
    }

    pub(crate) fn older_client(&self) -> Result<Cost> {
        let (mut client, mut cases) =
            (self.start(Transport::Pipes, Tools::Few, 1)?, workload::older_add());
        client.initialize()?;
        self.cost(client, |client, extent| client.load(&mut cases, 1, extent))
    }

    /// The CPU µs that an SDK's client takes for each call.
    pub(crate) fn sdk_client(&self, mut cases: Vec<Case>, in_flight: usize) -> Result<f64> {
        let arguments = [self.upstream, Path::new("extras")];
        let mut client = self.start_with(Transport::Pipes, &arguments, 1)?;
        sdk_client::load(&mut client, &mut cases, in_flight, self.extent.warm_up())?;
        let (_, cpu_micros) = sdk_client::load(&mut client, &mut cases, in_flight, self.extent)?;
        client.finish()?;
        Ok(cpu_micros)
    }

    /// Counts the request that asks and the one that answers as one.
    pub(crate) fn question_rounds(&self) -> Result<Cost> {
        self.cost(self.start(Transport::Pipes, Tools::Extras, 1)?, |client, extent| {
            let (began, mut latencies) = (Instant::now(), Vec::new());
            while extent.has_room(latencies.len(), began.elapsed()) {
                latencies.push(question_round(client, latencies.len())?);
            }
            Ok(latencies)
        })
    }

    fn cost(
        &self,
        mut client: Client,
        mut load: impl FnMut(&mut Client, Extent) -> Result<Vec<Duration>>,
    ) -> Result<Cost> {
        load(&mut client, self.extent.warm_up())?;
        let cost = Cost::of(&mut client, |client| load(client, self.extent))?;
        client.finish()?;
        Ok(cost)
    }

    /// The server's peak MiB, once it has answered about three calls on each open connection.
    pub(crate) fn peak_memory(&self, connections: u64) -> Result<f64> {
        let (connections, requests) = match self.extent {
            Extent::Time(_) => (connections, 3 * connections),
            Extent::Requests(count) => (connections.min(count), count),
        };
        let mut client = self.start(Transport::Http, Tools::Few, connections as usize)?;
        client.load(&mut workload::add("add"), connections as usize, Extent::Requests(requests))?;
        let peak = client.process.peak_mib()?;
        client.finish()?;
        Ok(peak)
    }

    /// The milliseconds from starting the server to its reply to a call that was sent at once.
    pub(crate) fn launch(&self) -> Result<f64> {
        let mut cases = workload::add("add");
        let launch = |_| {
            let mut client = self.start(Transport::Pipes, Tools::Few, 1)?;
            client.load(&mut cases, 1, Extent::Requests(1))?;
            let time = client.process.launched.elapsed();
            client.finish()?;
            Ok(time)
        };
        let count = if matches!(self.extent, Extent::Time(_)) { LAUNCHES } else { 1 };
        Ok(median((0..count).map(launch).collect::<Result<_>>()?).as_secs_f64() * 1e3)
    }
}

fn question_round(client: &mut Client, a: usize) -> Result<Duration> {
    let request =
        |params| Request::new("tools/call", params, json!({ "elicitation": { "form": {} } }));
    let mut params = json!({ "name": "add_confirmed", "arguments": { "a": a, "b": 1 } });
    let (first, began) = (request(params.clone()), Instant::now());
    let asked = client.ask(&first)?;
    let is_asked = asked["inputRequests"]["confirm"]["method"] == "elicitation/create";
    ensure!(is_asked, "no question: {asked}");

    if let Some(state) = asked.get("requestState") {
        params["requestState"] = state.clone();
    }
    params["inputResponses"] =
        json!({ "confirm": { "action": "accept", "content": { "approved": true } } });
    let result = client.ask(&request(params))?;
    let latency = began.elapsed();
    let sum = (a + 1).to_string();
    ensure!(result["content"][0]["text"] == sum, "a wrong result: {result}");
    Ok(latency)
}

fn median(mut times: Vec<Duration>) -> Duration {
    let middle = times.len() / 2;
    *times.select_nth_unstable(middle).1
}

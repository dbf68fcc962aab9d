//! One process that is measured: starting it, warming it, and a round of load.

use std::{
    fmt,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;

use super::{Proxy, Workload};
use crate::{
    ROUND,
    client::{Client, Extent},
    link::{Transport, http},
    sdk_client,
    trial::Cost,
    workload::{Case, Request},
};

/// A process lives through all the rounds of a workload.
const LIFETIME: Duration = Duration::from_secs(600);
/// Node compiles its code only after many calls. A warm-up ends at the first of these two.
const WARM_UP_CALLS: usize = 10_000;
const WARM_UP_TIME: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// The upstream on stdio with no proxy, which added latency is counted from.
    Direct,
    /// The upstream on HTTP: the cost of one Keel server call.
    Server,
    /// Keel's client, calling the upstream on stdio: the cost of one Keel client call.
    Client,
    Proxy(Proxy),
}

/// What one round measured.
pub(super) struct Sample {
    calls: usize,
    pub(super) cpu_micros: f64,
    /// `None` for Keel's client, whose calls the driver does not see.
    pub(super) p50_micros: Option<f64>,
    pub(super) peak_mib: f64,
}

/// Dropping it kills the process. An upstream then sees the end of its input, and exits.
pub(super) struct Running {
    pub(super) subject: Subject,
    client: Client,
    cases: Vec<Case>,
    in_flight: usize,
}

impl Running {
    /// Starts `subject`, whose files are at `path`, and warms it.
    pub(super) fn start(
        subject: Subject,
        path: &Path,
        upstream: &Path,
        workload: &Workload,
    ) -> Result<Self> {
        let (upstream, in_flight) = ([upstream, Path::new("few")], workload.in_flight);
        let start = |transport: Transport, arguments: &[&Path]| {
            let mut command = Command::new(path);
            command.env_clear().args(arguments);
            transport.start(command, LIFETIME, in_flight)
        };
        let mut client = Client::new(match subject {
            Subject::Direct => start(Transport::Pipes, &upstream[1..]),
            Subject::Server => start(Transport::Http, &upstream[1..]),
            Subject::Client => start(Transport::Pipes, &upstream),
            Subject::Proxy(proxy) => {
                let address = http::free_address()?;
                let mut command = proxy.command(path, address)?;
                command.args(upstream);
                http::start_at(address, command, LIFETIME, in_flight)
            }
        }?);
        if subject != Subject::Client {
            // As a host does. A proxy may learn its upstream's tools only then.
            client.ask(&Request::new("tools/list", json!({}), json!({})))?;
        }

        let mut running = Self { subject, client, cases: (workload.cases)(), in_flight };
        let (began, mut calls) = (Instant::now(), 0);
        while calls < WARM_UP_CALLS && began.elapsed() < WARM_UP_TIME {
            calls += running.round()?.calls;
        }
        Ok(running)
    }

    pub(super) fn round(&mut self) -> Result<Sample> {
        let (calls, cpu_micros, p50_micros) = if self.subject == Subject::Client {
            let (cases, extent) = (&mut self.cases, Extent::Time(ROUND));
            let (calls, cpu_micros) =
                sdk_client::load(&mut self.client, cases, self.in_flight, extent)?;
            (calls, cpu_micros, None)
        } else {
            let cost = Cost::of(&mut self.client, |client| {
                client.load(&mut self.cases, self.in_flight, Extent::Time(ROUND))
            })?;
            (cost.requests, cost.cpu_micros, Some(cost.p50_micros))
        };
        Ok(Sample { calls, cpu_micros, p50_micros, peak_mib: self.client.process.peak_mib()? })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct => f.write_str("Direct"),
            Self::Server => f.write_str("Server"),
            Self::Client => f.write_str("Client"),
            Self::Proxy(proxy) => proxy.fmt(f),
        }
    }
}

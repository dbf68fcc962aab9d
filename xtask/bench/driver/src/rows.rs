//! Every row of the report: its workload, its figures and their targets.

use std::time::Duration;

use anyhow::Result;

use crate::{
    fairness::{self, SPIN},
    link::Transport::{self, Http, Pipes, Sockets},
    server::{
        Role,
        Server::{self, Flymcprust, Keel, Rmcp, TowerMcp},
    },
    trial::{
        Cost,
        Tools::{self, Extras, Few, Many, Wrapped},
        Trial,
    },
    workload::{self, Case},
};

const CPU: &str = "CPU µs";
const P50: &str = "p50 µs";
const NO_SLOWER: Target = Target::Lead(1.0);
const SDKS: &[Server] = &[Flymcprust, Rmcp, TowerMcp, Keel];

/// Runs one round, and gives a value for each of the row's figures.
type Run = dyn Fn(&Trial) -> Result<Vec<f64>>;

pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) figures: Vec<(&'static str, Target)>,
    /// Those that have the feature.
    pub(crate) servers: &'static [Server],
    pub(crate) role: Role,
    pub(crate) run: Box<Run>,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// The best peer's median, divided by Keel's, is at least this.
    Lead(f64),
    /// Keel's figure is under this in every round, since a median would hide a stall that is rare.
    Under(f64),
    /// Keel's median is at least this.
    AtLeast(f64),
    /// Keel's median is at most this.
    AtMost(f64),
    None,
}

impl Row {
    fn new<const N: usize>(
        name: impl Into<String>,
        figures: [(&'static str, Target); N],
        run: impl Fn(&Trial) -> Result<[f64; N]> + 'static,
    ) -> Self {
        let run = Box::new(move |trial: &Trial| run(trial).map(Vec::from));
        let (servers, role) = (&[Keel], Role::Server);
        Self { name: name.into(), figures: figures.into(), servers, role, run }
    }

    fn run_by(self, servers: &'static [Server]) -> Self {
        Self { servers, ..self }
    }

    /// Whether any server but Keel runs it.
    pub(crate) fn is_compared(&self) -> bool {
        self.servers != [Keel]
    }
}

pub(crate) fn all() -> Vec<Row> {
    let plain = plain_calls().into_iter().map(|row| row.run_by(&Server::ALL));
    let rows = plain.chain(richer_calls()).chain(beside_a_typed_call()).chain(clients());
    rows.chain(fair("stdio", Pipes)).chain(fair("HTTP", Http)).collect()
}

fn add() -> Vec<Case> {
    workload::add("add")
}

fn plain_calls() -> Vec<Row> {
    let cpu = |name, transport, tools: Tools, cases: fn() -> Vec<Case>, in_flight, lead| {
        Row::new(name, [(CPU, Target::Lead(lead))], move |trial| {
            Ok([trial.load(transport, tools, cases(), in_flight)?.cpu_micros])
        })
    };
    vec![
        Row::new(
            "stdio, `add`, one at a time, pipes",
            [(CPU, Target::Lead(1.5)), (P50, NO_SLOWER)],
            |trial| trial.load(Pipes, Few, add(), 1).map(|cost| [cost.cpu_micros, cost.p50_micros]),
        ),
        Row::new(
            "stdio, `add`, one at a time, socket pairs",
            [(P50, Target::Lead(1.5))],
            |trial| Ok([trial.load(Sockets, Few, add(), 1)?.p50_micros]),
        ),
        cpu("stdio, `add`, 64 in flight", Pipes, Few, add, 64, 4.0),
        cpu("stdio, an order of 50 items", Pipes, Few, workload::order, 1, 2.5),
        cpu("stdio, echo 64 KiB with escapes", Pipes, Few, workload::echo, 1, 1.5),
        cpu("stdio, list 200 tools", Pipes, Many, workload::list, 1, 3.0),
        cpu("HTTP, `add`, 64 connections", Http, Few, add, 64, 1.15),
        cpu("HTTP, the order, 64 connections", Http, Few, workload::order, 64, 2.0),
        Row::new("HTTP, 4,096 open connections", [("peak MiB", Target::Lead(1.1))], |trial| {
            Ok([trial.peak_memory(4096)?])
        }),
        Row::new("Launch to first reply", [("ms", NO_SLOWER)], |trial| Ok([trial.launch()?])),
    ]
}

fn richer_calls() -> Vec<Row> {
    let kinds: [(_, _, _, &[Server]); 4] = [
        ("with a `Ctx`", Extras, "add_with_context", SDKS),
        ("that yields once", Extras, "add_after_yield", SDKS),
        ("that waits for a task", Extras, "add_later", SDKS),
        // flymcprust's transports take no middleware.
        ("behind middleware", Wrapped, "add", &[Rmcp, TowerMcp, Keel]),
    ];
    let loads = [("stdio", Pipes, 1), ("HTTP", Http, 64)];
    let rows = loads.into_iter().flat_map(|(label, transport, in_flight)| {
        kinds.map(|(kind, tools, tool, servers)| {
            let run = move |trial: &Trial| {
                Ok([trial.load(transport, tools, workload::add(tool), in_flight)?.cpu_micros])
            };
            Row::new(format!("{label}, `add` {kind}"), [(CPU, NO_SLOWER)], run).run_by(servers)
        })
    });
    rows.collect()
}

/// Each round also measures a plain `add` on the same server, to divide by.
fn beside_a_typed_call() -> Vec<Row> {
    let row = |name, lead, most, run: fn(&Trial) -> Result<Cost>| {
        Row::new(name, [(CPU, lead), ("CPU ÷ a typed call's", most)], move |trial| {
            let (cost, typed) = (run(trial)?, trial.load(Pipes, Few, add(), 1)?);
            Ok([cost.cpu_micros, cost.cpu_micros / typed.cpu_micros])
        })
    };
    vec![
        row("stdio, a run-time schema", NO_SLOWER, Target::AtMost(1.5), |trial| {
            trial.load(Pipes, Extras, workload::add("add_by_schema"), 1)
        })
        .run_by(SDKS),
        row("stdio, a whole question round", NO_SLOWER, Target::AtMost(5.0), |trial| {
            trial.question_rounds()
        })
        .run_by(SDKS),
        row("stdio, a call through `Local`", Target::None, Target::AtMost(4.0), |trial| {
            trial.load(Pipes, Extras, workload::add("add_local"), 1)
        }),
        row("stdio, an older client's call", Target::None, Target::None, |trial| {
            trial.older_client()
        }),
    ]
}

fn clients() -> Vec<Row> {
    let row = |name, cases: fn() -> Vec<Case>, in_flight| {
        let run = move |trial: &Trial| Ok([trial.sdk_client(cases(), in_flight)?]);
        let row = Row::new(name, [(CPU, Target::Lead(2.0))], run).run_by(&[Rmcp, Keel]);
        Row { role: Role::Client, ..row }
    };
    vec![
        row("The client, `add`, one at a time", add, 1),
        row("The client, `add`, 64 in flight", add, 64),
        row("The client, a result of 256 KiB", workload::long_text, 1),
    ]
}

fn fair(label: &str, transport: Transport) -> Vec<Row> {
    let promptly = Target::Under(SPIN.as_secs_f64() * 1e3 / 10.0);
    let behind = |what, run: fn(&Trial, Transport, Duration) -> Result<f64>| {
        let figures = [("ms, sent with it", promptly), ("ms, sent 1 ms later", promptly)];
        Row::new(format!("{label}, {what} behind a spin of {SPIN:?}"), figures, move |trial| {
            let after = |delay| run(trial, transport, delay);
            Ok([after(Duration::ZERO)?, after(Duration::from_millis(1))?])
        })
    };
    let cores = |calls: usize, spin: Duration, least| {
        let figures = [("cores used", Target::AtLeast(least))];
        Row::new(format!("{label}, {calls} concurrent spins of {spin:?}"), figures, move |trial| {
            let cases = vec![workload::spin(spin.as_micros() as u64)];
            Ok([trial.load(transport, Extras, cases, calls)?.cores])
        })
    };
    vec![
        behind("`add`", fairness::add_behind_spin),
        behind("a cancellation", fairness::cancel_behind_spin),
        cores(64, Duration::from_millis(2), 1.6),
        cores(64, Duration::from_micros(100), 1.6),
        // With so few, a core idles while each reply and the next request travel.
        cores(2, Duration::from_micros(500), 1.3),
    ]
}

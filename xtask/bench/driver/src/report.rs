//! The Markdown tables, and whether each target held.

use std::{collections::BTreeMap, fs, thread};

use anyhow::{Result, ensure};

use crate::{
    rows::{Row, Target},
    server::Server,
    workload::{OLDER_REVISION, REVISION},
};

/// For each server, the figures of each of its rounds.
pub(crate) type Measured = BTreeMap<Server, Vec<Vec<f64>>>;

pub(crate) struct Report {
    servers: Vec<Server>,
    is_judging: bool,
    compared: Vec<Vec<String>>,
    alone: Vec<Vec<String>>,
    missed: Vec<String>,
}

/// One figure of one server, over its rounds.
pub(crate) struct Spread {
    least: f64,
    pub(crate) median: f64,
    most: f64,
}

impl Report {
    pub(crate) fn new(servers: impl Iterator<Item = Server>, is_judging: bool) -> Self {
        Self {
            servers: servers.collect(),
            is_judging,
            compared: Vec::new(),
            alone: Vec::new(),
            missed: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, row: &Row, measured: &Measured) {
        self.add_figures(&row.name, &row.figures, row.is_compared(), measured);
    }

    pub(crate) fn add_figures(
        &mut self,
        name: &str,
        figures: &[(&str, Target)],
        is_compared: bool,
        measured: &Measured,
    ) {
        for (index, &(figure, target)) in figures.iter().enumerate() {
            let spreads: BTreeMap<Server, Spread> = measured
                .iter()
                .map(|(server, rounds)| (*server, Spread::of(rounds.iter().map(|it| it[index]))))
                .collect();
            let keel = spreads.get(&Server::Keel);
            let peers = spreads.iter().filter(|(server, _)| server.is_peer());
            let best = peers.map(|(_, spread)| spread.median).reduce(f64::min);
            let ratio = best.zip(keel).map(|(best, keel)| best / keel.median);
            let (goal, held) = match target {
                Target::Lead(least) => (least.to_string(), ratio.map(|ratio| ratio >= least)),
                Target::Under(most) => {
                    (format!("always under {most}"), keel.map(|it| it.most < most))
                }
                Target::AtLeast(least) => {
                    (format!("at least {least}"), keel.map(|it| it.median >= least))
                }
                Target::AtMost(most) => {
                    (format!("at most {most}"), keel.map(|it| it.median <= most))
                }
                Target::None => (String::new(), None),
            };
            let held = held.filter(|_| self.is_judging);
            if held == Some(false) {
                self.missed.push(format!("{name} ({figure})"));
            }

            let mut cells = vec![name.into(), figure.into()];
            if is_compared {
                let cell = |server| spreads.get(server).map(Spread::cell).unwrap_or_default();
                cells.extend(self.servers.iter().map(cell));
                let ratio = ratio.filter(|_| !matches!(target, Target::AtMost(_)));
                cells.push(ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default());
            } else {
                cells.extend(keel.map(Spread::cell));
            }
            cells.extend([goal, held_cell(held)]);
            if is_compared { &mut self.compared } else { &mut self.alone }.push(cells);
        }
    }

    pub(crate) fn print_tables(&self) {
        let servers = self.servers.iter().map(Server::to_string);
        table(servers.chain(["Best peer ÷ Keel".into()]), &self.compared);
        table([Server::Keel.to_string()].into_iter(), &self.alone);
    }

    pub(crate) fn print(&self, rounds: usize) -> Result<()> {
        self.print_tables();
        println!(
            "\nEach figure is the median of the rounds ({rounds}), with the least and the most."
        );
        println!(
            "Requests are of revision {REVISION}; the older client's are of {OLDER_REVISION}."
        );
        println!("Hardware: {}.", hardware()?);
        Ok(())
    }

    pub(crate) fn verdict(&self) -> Result<()> {
        verdict(&self.missed)
    }
}

pub(crate) fn verdict(missed: &[String]) -> Result<()> {
    ensure!(missed.is_empty(), "these targets do not hold:\n  {}", missed.join("\n  "));
    Ok(())
}

pub(crate) fn held_cell(held: Option<bool>) -> String {
    held.map_or("", |held| if held { "yes" } else { "**no**" }).into()
}

impl Spread {
    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { least: values[0], median, most: values[last] }
    }

    /// To about three digits, which is already more than the noise allows.
    pub(crate) fn cell(&self) -> String {
        let Self { least, median, most } = *self;
        let places = usize::from(median < 100.0) + usize::from(median < 10.0);
        format!("{median:.places$} ({least:.places$}–{most:.places$})")
    }
}

pub(crate) fn table(columns: impl Iterator<Item = String>, lines: &[Vec<String>]) {
    let Some(first) = lines.first() else { return };
    let columns = columns.collect::<Vec<_>>().join(" | ");
    println!("\n| Workload | Figure | {columns} | Target | Held |");
    println!("|{}", " --- |".repeat(first.len()));
    for cells in lines {
        println!("| {} |", cells.join(" | "));
    }
}

pub(crate) fn hardware() -> Result<String> {
    let field = |path, name| -> Result<Option<String>> {
        let text = fs::read_to_string(path)?;
        let line = text.lines().find(|line| line.starts_with(name));
        Ok(line.and_then(|line| line.split_once(':')).map(|(_, value)| value.trim().into()))
    };
    let model =
        field("/proc/cpuinfo", "model name")?.unwrap_or_else(|| std::env::consts::ARCH.into());
    let kib: f64 =
        field("/proc/meminfo", "MemTotal")?.unwrap_or_default().trim_end_matches(" kB").parse()?;
    let (cores, gib) = (thread::available_parallelism()?, kib / 1024.0 / 1024.0);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{cores} cores of {model}, {gib:.1} GiB, Linux {}", kernel.trim()))
}

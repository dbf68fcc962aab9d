//! The outcome of a check, as text and as JSON.

use std::{cmp::Reverse, fmt};

use serde_json::{Value, json};

use super::{
    changes,
    definitions::Definitions,
    finding::{Finding, Level, one_line},
    list::List,
    rejections,
};

/// The usual rule of thumb. Each model has its own tokenizer, and each API its own framing.
const BYTES_PER_TOKEN: usize = 4;

/// What a check found. `Display` gives it as text, which quotes the server's own.
#[derive(Clone, Debug)]
#[must_use = "a check asserts nothing, so read its findings"]
pub struct Report {
    findings: Vec<Finding>,
    /// Each tool's name and estimate, the greatest first.
    tokens: Vec<(String, usize)>,
    /// What could not be compared.
    notes: Vec<String>,
    is_comparison: bool,
}

impl Definitions {
    /// Finds what hosts and model APIs reject, and estimates each tool's tokens.
    pub fn check(&self) -> Report {
        let mut findings = rejections::find(self);
        findings.sort_by_key(|finding| finding.level);
        let named = |tool| Some((List::Tools.key(tool)?.to_owned(), tokens(tool)));
        let mut tokens: Vec<_> = self.entries(List::Tools).iter().filter_map(named).collect();
        tokens.sort_by_key(|(_, tokens)| Reverse(*tokens));
        Report { findings, tokens, notes: Vec::new(), is_comparison: false }
    }

    /// Like [`check`](Self::check), and also finds what has changed for those who call the server
    /// as `saved` describes it.
    pub fn check_against(&self, saved: &Self) -> Report {
        let mut report = Report { is_comparison: true, ..self.check() };
        report.findings.extend(changes::find(saved, self));
        report.findings.sort_by_key(|finding| finding.level);
        if saved.revision != self.revision {
            let (was, is) = (saved.revision.as_str(), self.revision.as_str());
            report.notes.push(format!("The saved lists are of revision {was}, and these of {is}."));
        }
        if saved.scopes.is_none() || self.scopes.is_none() {
            report.notes.push("Scopes were not compared, since no list shows them.".into());
        }
        report
    }
}

/// Counts the members that hosts give to a model.
fn tokens(tool: &Value) -> usize {
    let members = ["name", "description", "inputSchema"].into_iter();
    let sent: serde_json::Map<_, _> =
        members.filter_map(|it| Some((it.into(), tool.get(it)?.clone()))).collect();
    Value::from(sent).to_string().len().div_ceil(BYTES_PER_TOKEN)
}

impl Report {
    /// Whether nothing is rejected, and every change is known to break no caller.
    pub fn passes(&self) -> bool {
        !self.findings.iter().any(|finding| finding.level.fails())
    }

    /// The report as `keel check --json` prints it.
    pub fn to_json(&self) -> Value {
        let tools = self.tokens.iter().map(|(name, it)| json!({ "name": name, "tokens": it }));
        json!({
            "passes": self.passes(),
            "findings": self.findings,
            "estimatedTokens": { "total": self.total_tokens(), "tools": Vec::from_iter(tools) },
            "notes": self.notes,
        })
    }

    fn total_tokens(&self) -> usize {
        self.tokens.iter().map(|(_, tokens)| tokens).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.tokens.is_empty() {
            writeln!(f, "Tokens, estimated as one for each {BYTES_PER_TOKEN} bytes:")?;
            for (name, tokens) in &self.tokens {
                writeln!(f, "{tokens:>8}  {}", one_line(name))?;
            }
            writeln!(f, "{:>8}  in all\n", self.total_tokens())?;
        }
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        if !self.findings.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let count = |level| self.findings.iter().filter(|it| it.level == level).count();
        write!(f, "Rejected: {}. Warnings: {}.", count(Level::Rejected), count(Level::Warning))?;
        if self.is_comparison {
            write!(
                f,
                " Breaking: {}. Cannot tell: {}. Not breaking: {}. Other changes: {}.",
                count(Level::Breaking),
                count(Level::CannotTell),
                count(Level::NotBreaking),
                count(Level::Changed),
            )?;
        }
        Ok(())
    }
}

//! Ignoring the fields that a host adds to the arguments that a model wrote.

use std::collections::BTreeSet;

use super::rules::{ROOT, Rules, UnknownFields};
use crate::base::json;

/// Some hosts put a request's `_meta` among its arguments.
pub(crate) const META: &str = "_meta";

/// The names of an input's own parameters. A field with one of these names is never ignored.
#[derive(Debug)]
pub(crate) struct ParameterNames {
    names: BTreeSet<String>,
    refuses_others: bool,
}

impl ParameterNames {
    /// Collects the names at the root, and behind its references and unions.
    pub(super) fn of(rules: &Rules) -> Self {
        let (mut next, mut seen, mut names) = (vec![ROOT], BTreeSet::new(), BTreeSet::new());
        while let Some(id) = next.pop() {
            let node = &rules.nodes[id];
            if seen.insert(id) {
                names.extend(node.properties.keys().chain(&node.required).cloned());
                next.extend(node.all.iter().chain(node.unions.iter().flatten()));
            }
        }
        Self { names, refuses_others: rules.nodes[ROOT].unknown_fields == UnknownFields::Refused }
    }

    /// Whether the input refuses a field that is neither a parameter nor ignored.
    pub(crate) fn refuses_others(&self) -> bool {
        self.refuses_others
    }

    /// Whether `name` is in `ignored`, and is not the name of a parameter.
    pub(crate) fn ignores(&self, name: &str, ignored: &[String]) -> bool {
        ignored.iter().any(|it| it == name) && !self.names.contains(name)
    }

    /// The JSON text of `arguments` without the ignored fields. `None` if that is no shorter.
    pub(crate) fn without(&self, ignored: &[String], arguments: &str) -> Option<String> {
        // Most arguments contain none of the names, and so need not be parsed.
        ignored.iter().find(|name| arguments.contains(name.as_str()))?;
        let kept = json::without(arguments, |name| self.ignores(name, ignored))?;
        (kept.len() < arguments.len()).then_some(kept)
    }
}

//! Fields that a host adds to the arguments that a model wrote.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use super::rules::{Others, ROOT, Rules};
use crate::json;

/// Some hosts put a request's `_meta` among its arguments.
pub(crate) const META: &str = "_meta";

/// The names that an input has for its own parameters.
#[derive(Debug)]
pub(crate) struct Parameters {
    names: BTreeSet<String>,
    refuses_others: bool,
}

impl Parameters {
    /// Looks behind the references and alternatives at the root too.
    pub(super) fn of(rules: &Rules) -> Self {
        let (mut next, mut seen, mut names) = (vec![ROOT], BTreeSet::new(), BTreeSet::new());
        while let Some(id) = next.pop() {
            let node = &rules.nodes[id];
            if seen.insert(id) {
                names.extend(node.properties.keys().chain(&node.required).cloned());
                next.extend(node.all.iter().chain(node.unions.iter().flatten()));
            }
        }
        Self { names, refuses_others: rules.nodes[ROOT].others == Others::Refused }
    }

    /// Whether a field that is no parameter is refused, unless it is ignored.
    pub(crate) fn refuses_others(&self) -> bool {
        self.refuses_others
    }

    /// Whether `name` is one of `ignored`, and no parameter.
    pub(crate) fn ignores(&self, name: &str, ignored: &[String]) -> bool {
        ignored.iter().any(|it| it == name) && !self.names.contains(name)
    }

    /// The JSON text of `arguments` without the ignored fields. `None` if they have none.
    pub(crate) fn without(&self, ignored: &[String], arguments: &str) -> Option<String> {
        // Most calls end here, without being parsed.
        ignored.iter().find(|name| arguments.contains(name.as_str()))?;
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(arguments).ok()?;
        let count = fields.len();
        fields.retain(|name, _| !self.ignores(name, ignored));
        (fields.len() < count).then(|| String::from_utf8(json::encode(&fields)).ok())?
    }
}

//! Wording the faults of a value, briefly, for a model to act on.

use std::{fmt, ops::RangeInclusive};

use serde_json::Value;

use super::{
    rules::{Node, NodeId, Rules, Type},
    wording::{clip, join, line, preview},
};

/// How many faults are reported at once.
pub(super) const MAX_FAULTS: usize = 8;
/// How many references and unions in a row are followed to describe what was expected.
const MAX_DESCRIBED_HOPS: usize = 3;

/// One fault in a value. It is put into words only when it is reported, because most faults belong
/// to the wrong branch of a union and are discarded.
#[derive(Clone)]
pub(super) struct ValueFault<'a> {
    /// The steps to the faulty value, innermost first.
    pub(super) path: Vec<PathStep<'a>>,
    pub(super) problem: ValueProblem<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum PathStep<'a> {
    Field(&'a str),
    Item(usize),
}

#[derive(Clone, Copy)]
pub(super) enum ValueProblem<'a> {
    /// The node does not admit the value.
    Misfit(NodeId, &'a Value),
    /// The value could be mended in different ways, for different branches of the node's union.
    Ambiguous(NodeId, &'a Value),
    /// A required field is absent. This is its node, if it has one.
    Missing(Option<NodeId>),
    /// The object that this node describes has no such field.
    Unknown(NodeId),
    /// The field is an alias of this one, which was sent too.
    Twice(&'a str),
    TooDeep,
}

/// One reason why a value does not fit its rules, with the line of text that reports it.
#[derive(Debug, PartialEq)]
pub(super) enum Mismatch {
    /// There is a `null` where the rules admit none.
    UnwantedNull(String),
    Other(String),
}

impl Mismatch {
    pub(super) fn new(rules: &Rules, fault: &ValueFault<'_>) -> Self {
        match fault.problem {
            ValueProblem::Misfit(_, Value::Null) => Self::UnwantedNull(explain(rules, fault)),
            _ => Self::Other(explain(rules, fault)),
        }
    }

    /// The text of all of `mismatches`, on one line.
    pub(super) fn join(mismatches: &[Self]) -> String {
        mismatches.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::UnwantedNull(line) | Self::Other(line)) = self;
        f.write_str(line)
    }
}

/// Words a fault as one line, which starts with the path to the value.
pub(super) fn explain(rules: &Rules, fault: &ValueFault<'_>) -> String {
    let steps = fault.path.iter().rev().map(|step| match step {
        PathStep::Field(name) => format!(".{}", clip(name, 64)),
        PathStep::Item(index) => format!("[{index}]"),
    });
    let expected = |id| clip(&describe(rules, id, 0), 700);
    let problem = match fault.problem {
        ValueProblem::Misfit(id, value) => {
            format!("expected {}, got {}", expected(id), preview(value))
        }
        ValueProblem::Ambiguous(id, value) => format!(
            "{} could mean several things; use the exact types of {}",
            preview(value),
            expected(id)
        ),
        ValueProblem::Missing(Some(id)) => format!("missing; expected {}", expected(id)),
        ValueProblem::Missing(None) => "missing".to_owned(),
        ValueProblem::Unknown(id) => match &rules.nodes[id] {
            node if !node.properties.is_empty() => {
                let names = node.properties.keys().map(|name| format!("`{name}`"));
                format!("unknown field; the valid names are {}", join(names, ", "))
            }
            node if node.keyed.is_empty() => "unknown field; send none here".to_owned(),
            _ => "this key does not match the schema's `patternProperties`".to_owned(),
        },
        ValueProblem::Twice(name) => format!("another name for `{name}`; send only one of them"),
        ValueProblem::TooDeep => "nested too deeply".to_owned(),
    };
    line(&steps.collect::<String>(), &problem)
}

/// What a node admits, as in `an integer (at least 1, at most 10)`.
fn describe(rules: &Rules, id: NodeId, hops: usize) -> String {
    let node = &rules.nodes[id];
    if let Some(choices) = &node.choices {
        let lead = if choices.len() == 1 { "" } else { "one of " };
        return format!("{lead}{}", join(choices.iter().map(preview), ", "));
    }
    let inner = |id: &NodeId| describe(rules, *id, hops + 1);
    let kinds = match (node.unions.first(), &node.types, node.all.first()) {
        (Some(branches), ..) if hops < MAX_DESCRIBED_HOPS => {
            join(branches.iter().map(inner), " or ")
        }
        (_, Some(types), _) if types.is_empty() => "nothing".to_owned(),
        (_, Some(types), _) => join(types.iter().map(|kind| noun(*kind).to_owned()), " or "),
        (.., Some(target)) if hops < MAX_DESCRIBED_HOPS => inner(target),
        _ => "a value".to_owned(),
    };
    match conditions(rules, node).join(", ") {
        conditions if conditions.is_empty() => kinds,
        conditions => format!("{kinds} ({conditions})"),
    }
}

fn conditions(rules: &Rules, node: &Node) -> Vec<String> {
    let span = |range: &RangeInclusive<u64>, unit| match (*range.start(), *range.end()) {
        (min, u64::MAX) => format!("at least {min} {unit}"),
        (0, max) => format!("at most {max} {unit}"),
        (min, max) if min == max => format!("exactly {min} {unit}"),
        (min, max) => format!("{min} to {max} {unit}"),
    };
    let mut all: Vec<_> = node.bounds.iter().map(|b| format!("{} {}", b.words, b.limit)).collect();
    all.extend(node.length.iter().map(|range| span(range, "characters")));
    all.extend(node.shapes.iter().map(|(words, _)| words.clone()));
    all.extend(node.count.iter().map(|range| span(range, "items")));
    all.extend(node.unique.then(|| "no item twice".to_owned()));
    if !node.required.is_empty() {
        let names = node.required.iter().map(|name| {
            match node.properties.get(name).and_then(|id| rules.nodes[*id].tag()) {
                Some(tag) => format!("`{name}`: {tag}"),
                None => format!("`{name}`"),
            }
        });
        all.push(format!("with {}", join(names, ", ")));
    }
    all
}

fn noun(kind: Type) -> &'static str {
    match kind {
        Type::Null => "null",
        Type::Boolean => "a boolean",
        Type::Integer => "an integer",
        Type::Number => "a number",
        Type::String => "a string",
        Type::Array => "an array",
        Type::Object => "an object",
    }
}

//! Computing each node's [`ScanSummary`], once, when a schema is compiled.

use std::{cmp::Ordering, ops::RangeInclusive};

use super::{
    rules::{ANY, Bound, Node, Type, UnknownFields},
    summary::{FieldRule, NameTable, ScanSummary},
};

/// `node`, with its [`ScanSummary`] filled in.
pub(super) fn summarized(node: Node) -> Node {
    Node { summary: summary_of(&node), ..node }
}

fn summary_of(node: &Node) -> ScanSummary {
    if !node.all.is_empty() || !node.unions.is_empty() {
        return ScanSummary::default();
    }
    let any = |kind| node.has_type(kind) && node.choices.is_none();
    let choices = node.choices.iter().flatten().filter_map(|choice| choice.as_str());
    // With no length, pattern or format to check, every listed string fits.
    let is_plain = node.length.is_none() && node.shapes.is_empty();
    let choices = choices.filter(|_| is_plain && node.has_type(Type::String));
    // Names that start with `$` stay out of the table. `scan` looks for the names that serde_json
    // reserves only among those that the table lacks.
    let names = node.properties.keys().filter(|name| !name.starts_with('$'));
    let integers = any(Type::Integer).then(|| integers(&node.bounds)).flatten();
    ScanSummary {
        any_string: any(Type::String) && is_plain,
        any_boolean: any(Type::Boolean),
        any_number: any(Type::Number) && node.bounds.is_empty(),
        integers: integers.unwrap_or(ScanSummary::default().integers),
        choices: NameTable::new(choices.map(|text| (text, ()))),
        is_object: any(Type::Object) && node.required.len() <= u64::BITS as usize,
        fields: NameTable::new(names.filter_map(|name| Some((&**name, field_rule(node, name)?)))),
    }
}

/// The range of `i64`s that all of `bounds` admit, if it can be found.
fn integers(bounds: &[Bound]) -> Option<RangeInclusive<i64>> {
    let (mut least, mut most) = (i64::MIN, i64::MAX);
    for bound in bounds {
        // The limit may have a fraction, or be exclusive. Either way, the last integer that it
        // admits is within one of it.
        let near = bound.limit.as_i64().or(bound.limit.as_f64().map(|limit| limit as i64))?;
        let near = [near.saturating_sub(1), near, near.saturating_add(1)].into_iter();
        let mut admitted = near.filter(|integer| bound.admits(&(*integer).into()));
        if (bound.holds)(Ordering::Greater) {
            least = least.max(admitted.next()?);
        } else {
            most = most.min(admitted.next_back()?);
        }
    }
    Some(least..=most)
}

/// The rule for the field `name`. `None` if the field is refused or dropped, or has to fit more
/// than one node.
pub(super) fn field_rule(node: &Node, name: &str) -> Option<FieldRule> {
    let mut ids = node.fields(name);
    let id = match (ids.next(), ids.next(), node.unknown_fields) {
        (Some(id), None, _) | (None, _, UnknownFields::Checked(id)) => id,
        (None, _, UnknownFields::Allowed) => ANY,
        _ => return None,
    };
    let position = node.required.iter().take(64).position(|required| required == name);
    Some(FieldRule { node: id, required_bit: position.map_or(0, |index| 1 << index) })
}

//! The fast path for arguments: checking JSON text against the rules without building a `Value`.
//!
//! Most calls send arguments that fit as they are. Building a `Value` only to find that out would
//! allocate for every string, array and object. The scan reads the text once instead, and the
//! caller then decodes that same text straight into the handler's type.
//!
//! # How it works
//!
//! 1. When a schema is compiled, `summarize` gives each node a summary of what certainly fits it:
//!    any string, a range of integers, a table of choices, a table of fields.
//! 2. [`fits`] moves a cursor through the text, together with the node that applies there.
//! 3. A string, number or boolean that the node's summary covers is accepted without being decoded.
//!    Any other is decoded on its own and checked against the node's rules.
//! 4. In an array, each item is scanned against its node, and the items are counted.
//! 5. In an object, each key is looked up in the summary's table, or else in the node's rules. Each
//!    required field sets one bit of a `u64`, and at the closing brace all must be set.
//! 6. At a reference or a union, the scan takes the first alternative that suits the value. For an
//!    array it goes by the type alone, and for an object by the type and the first key. It never
//!    goes back to try another.
//!
//! # What falls back to the plain path
//!
//! `true` means that the text certainly fits. `false` means only that the scan could not tell: the
//! caller then builds a `Value`, and `mend` decides and words any error. So the scan
//! never refuses a call. It gives `false` for:
//!
//! - text that breaks a rule, is malformed, or nests too deeply for serde_json;
//! - a value that needs mending, such as `25.0` for an integer, or a field that is to be dropped;
//! - an array with `uniqueItems`, and an object with more than 64 required fields;
//! - a field that has to fit more than one node, or whose name serde_json reserves;
//! - a node that has a reference or a union beside other rules, or more than [`MAX_HOPS`] of those
//!   in a row;
//! - a value for which step 6 took the wrong alternative.
//!
//! Callers skip the scan if the schema needs the full validator or the check of untagged enums,
//! since both take a `Value`.
//!
//! Other modules use only [`fits`]. The `inline` attributes keep the common cases in
//! one loop, and the rare ones out of it. docs/performance.md has what the scan gains.

use mcp_protocol::{
    frame::MAX_DEPTH,
    scan::{Cursor, Quoted, Stop, Walk},
};
use serde_json::Value;

use super::{
    rules::{Node, NodeId, ROOT, Rules, Type},
    summarize::field_rule,
    summary::FieldRule,
};

/// How many references and unions in a row are followed for one value.
const MAX_HOPS: usize = 3;
/// The deepest nesting that serde_json decodes: it refuses at [`MAX_DEPTH`] itself.
const MAX_DECODABLE_DEPTH: usize = MAX_DEPTH - 1;
/// serde_json reads an object with such a key as a number or as JSON text, which the scan would not
/// have checked.
const RESERVED_PREFIX: &str = "$serde_json::";

/// Whether `text` certainly fits as it is. In doubt the answer is `false`, and `mend` decides.
pub(super) fn fits(rules: &Rules, text: &str) -> bool {
    Scan { rules }.whole_text(ROOT, text).is_ok()
}

struct Scan<'a> {
    rules: &'a Rules,
}

impl<'a> Scan<'a> {
    fn whole_text(&self, id: NodeId, text: &str) -> Walk {
        let mut cursor = Cursor::new(text, MAX_DECODABLE_DEPTH);
        self.value(id, &mut cursor)?;
        cursor.end()
    }

    /// The first node that `suits` the value: `node` itself, or one behind its references and
    /// unions. A wrong pick is harmless, since the scan then fails and `mend` decides.
    #[inline(never)]
    fn pick(&self, node: &'a Node, hops: usize, suits: &dyn Fn(&Node) -> bool) -> Walk<&'a Node> {
        if node.all.is_empty() && node.unions.is_empty() {
            return if suits(node) { Ok(node) } else { Err(Stop::Refused) };
        }
        let next = node.all.iter().chain(node.unions.iter().flatten());
        (next.filter(|_| node.forwards && hops < MAX_HOPS))
            .find_map(|id| self.pick(&self.rules.nodes[*id], hops + 1, suits).ok())
            .ok_or(Stop::Refused)
    }

    /// Scans one value. The node's summary settles most; the rest are checked against its rules.
    #[inline(always)]
    fn value(&self, id: NodeId, cursor: &mut Cursor<'_>) -> Walk {
        let node = &self.rules.nodes[id];
        let summary = &node.summary;
        let text = match cursor.peek() {
            b'{' => return self.object(node, cursor),
            b'[' => return self.array(node, cursor),
            b'"' => {
                let quoted = cursor.unchecked_string()?;
                if quoted.has_lone_surrogate() {
                    return Err(Stop::Malformed);
                }
                let is_choice = |text: &str| summary.choices.get(text.as_bytes()).is_some();
                if summary.any_string || quoted.plain().is_some_and(is_choice) {
                    return Ok(());
                }
                return self.string(node, quoted);
            }
            b't' | b'f' if summary.any_boolean => return cursor.skip(),
            b'-' | b'0'..=b'9' if summary.any_number => return cursor.skip(),
            _ => {
                let mut ahead = cursor.clone();
                if ahead.small_integer().is_some_and(|it| summary.integers.contains(&it)) {
                    *cursor = ahead;
                    return Ok(());
                }
                cursor.span(Cursor::skip)?
            }
        };
        self.scalar(node, text)
    }

    #[inline(never)]
    fn string(&self, node: &'a Node, quoted: Quoted<'_>) -> Walk {
        let text = quoted.text().ok_or(Stop::Malformed)?;
        self.pick(node, 0, &|node| node.admits_text(&text)).map(drop)
    }

    /// Checks the text of a `null`, a boolean or a number.
    #[inline(never)]
    fn scalar(&self, node: &'a Node, text: &str) -> Walk {
        let value = match text {
            "null" => Value::Null,
            "true" | "false" => Value::Bool(text == "true"),
            _ => Value::Number(text.parse().map_err(|_| Stop::Malformed)?),
        };
        // A float such as `25.0` fits an integer's schema, but serde would refuse it unless mended.
        let is_float = value.is_number() && !value.is_i64() && !value.is_u64() || text == "-0";
        let suits = |node: &Node| (!is_float || node.has_type(Type::Number)) && node.admits(&value);
        self.pick(node, 0, &suits).map(drop)
    }

    fn array(&self, node: &'a Node, outer: &mut Cursor<'_>) -> Walk {
        let node =
            self.pick(node, 0, &|n| n.has_type(Type::Array) && n.choices.is_none() && !n.unique)?;
        let (mut cursor, mut count) = (outer.clone(), 0);
        let mut has_more = cursor.enter()?;
        while has_more {
            self.value(node.item(count), &mut cursor)?;
            (has_more, count) = (cursor.has_more(b']')?, count + 1);
        }
        *outer = cursor;
        if node.admits_count(count) { Ok(()) } else { Err(Stop::Refused) }
    }

    fn object(&self, mut node: &'a Node, outer: &mut Cursor<'_>) -> Walk {
        let (mut cursor, mut seen) = (outer.clone(), 0_u64);
        let mut has_more = cursor.enter()?;
        if !node.summary.is_object {
            let first = has_more.then(|| cursor.clone().key().ok()?.text()).flatten();
            let takes =
                |node: &Node| first.as_ref().is_none_or(|name| field_rule(node, name).is_some());
            node = self.pick(node, 0, &|node| node.summary.is_object && takes(node))?;
        }
        while has_more {
            let key = cursor.key()?;
            let rule = match key.plain().and_then(|name| node.summary.fields.get(name.as_bytes())) {
                Some(rule) => *rule,
                None => self.other_field(node, key)?,
            };
            self.value(rule.node, &mut cursor)?;
            (has_more, seen) = (cursor.has_more(b'}')?, seen | rule.required_bit);
        }
        *outer = cursor;
        if seen.count_ones() as usize == node.required.len() { Ok(()) } else { Err(Stop::Refused) }
    }

    /// Finds the rule for a key that the summary's table lacks, or that is written with escapes.
    #[inline(never)]
    fn other_field(&self, node: &Node, key: Quoted<'_>) -> Walk<FieldRule> {
        let name = key.text().ok_or(Stop::Malformed)?;
        field_rule(node, &name).filter(|_| !name.starts_with(RESERVED_PREFIX)).ok_or(Stop::Refused)
    }
}

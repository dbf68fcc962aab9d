//! The lookup tables by which `scan` accepts common values without going through a node's rules.
//! `summarize` fills them in.

use std::ops::RangeInclusive;

/// The values that certainly fit a node. A value that is not covered here may fit too. For a node
/// with references or unions, nothing is covered.
#[derive(Debug)]
pub(super) struct ScanSummary {
    pub(super) any_string: bool,
    pub(super) any_boolean: bool,
    pub(super) any_number: bool,
    pub(super) integers: RangeInclusive<i64>,
    /// The strings that fit because the node lists them.
    pub(super) choices: NameTable<()>,
    /// Whether an object fits as soon as its fields do and the required ones are present.
    pub(super) is_object: bool,
    pub(super) fields: NameTable<FieldRule>,
}

/// What an object's schema asks of one field.
#[derive(Clone, Copy, Debug)]
pub(super) struct FieldRule {
    /// The id of the node that the field's value has to fit.
    pub(super) node: usize,
    /// `1 << n` if this is the object's `n`th required field, and 0 if it is optional.
    pub(super) required_bit: u64,
}

impl Default for ScanSummary {
    fn default() -> Self {
        Self {
            any_string: false,
            any_boolean: false,
            any_number: false,
            integers: RangeInclusive::new(1, 0),
            choices: NameTable::new([]),
            is_object: false,
            fields: NameTable::new([]),
        }
    }
}

/// A small hash table from names to `T`.
///
/// The hash is cheap, so names can collide. A name is left out if all of its slots are taken, and
/// `scan` then checks it against the rules. So a lookup takes at most [`Self::PROBES`] comparisons,
/// whatever the names are.
#[derive(Debug)]
pub(super) struct NameTable<T>(Vec<Option<(Box<[u8]>, T)>>);

impl<T> NameTable<T> {
    /// How many slots in a row may hold a name.
    const PROBES: usize = 4;

    pub(super) fn new<'a>(entries: impl IntoIterator<Item = (&'a str, T)>) -> Self {
        let entries: Vec<_> = entries.into_iter().collect();
        let size = if entries.is_empty() { 0 } else { (entries.len() * 4).next_power_of_two() };
        let mut table = Self(std::iter::repeat_with(|| None).take(size).collect());
        for (name, value) in entries {
            if let Some(free) = Self::slots(name.as_bytes(), size).find(|at| table.0[*at].is_none())
            {
                table.0[free] = Some((name.as_bytes().into(), value));
            }
        }
        table
    }

    #[inline(always)]
    pub(super) fn get(&self, name: &[u8]) -> Option<&T> {
        for at in Self::slots(name, self.0.len()) {
            let (known, value) = self.0.get(at)?.as_ref()?;
            if **known == *name {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    fn slots(name: &[u8], size: usize) -> impl Iterator<Item = usize> + use<T> {
        let [first, last] =
            [name.first(), name.last()].map(|it| it.map_or(0, |it| usize::from(*it)));
        let hash = name.len() * 7 + first * 3 + last;
        (hash..hash + Self::PROBES).map(move |at| at & size.wrapping_sub(1))
    }
}

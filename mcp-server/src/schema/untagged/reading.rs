//! What serde could make of a value as one type, and how many errors it would make on the way.

use std::ops::Add;

use crate::schema::report::{Fault, Step};

/// The least and the most errors.
#[derive(Clone, Copy, Default)]
pub(super) struct Count(usize, usize);

impl Count {
    const ANY: Self = Self(0, usize::MAX);

    fn contains(self, errors: usize) -> bool {
        (self.0..=self.1).contains(&errors)
    }

    /// The count if either of two things may happen.
    fn either(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self(a.0.min(b.0), a.1.max(b.1)))
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1))
    }
}

/// Whether the value has a type's shape. A whole has the last of those of its parts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    #[default]
    Same,
    /// It breaks a rule that the type most likely enforces by itself. The count will confirm that.
    Doubtful,
    /// It has another type, tag or set of fields, so serde certainly does not take it.
    Other,
}

/// The default is that of a plain value which fits.
#[derive(Clone, Default)]
pub(super) struct Reading<'a> {
    pub(super) shape: Shape,
    /// The errors inside the value if serde takes it.
    pub(super) taken: Count,
    /// The same if it takes it with a rule broken. `None` if it cannot.
    pub(super) breaking: Option<Count>,
    /// The errors inside the value if serde refuses it, before the one that does so.
    pub(super) refused: Count,
    /// A rule that may end up broken.
    pub(super) suspect: Option<Fault<'a>>,
}

impl<'a> Reading<'a> {
    pub(super) fn other() -> Self {
        Self { shape: Shape::Other, ..Self::default() }
    }

    /// serde tries the variants in order, and any with the value's shape may still refuse it.
    pub(super) fn of_untagged(variants: impl Iterator<Item = Self>) -> Self {
        let (mut whole, mut taken, mut passed_over) = (Self::other(), None, Count::default());
        for variant in variants {
            if variant.shape == Shape::Same {
                taken = Count::either(taken, Some(passed_over + variant.taken));
                let breaking = variant.breaking.map(|inside| passed_over + inside);
                whole.breaking = Count::either(whole.breaking, breaking);
            }
            if variant.shape != Shape::Other {
                whole.suspect = whole.suspect.or(variant.suspect);
            }
            whole.shape = whole.shape.min(variant.shape);
            passed_over = passed_over + variant.refused + Count(1, 1);
        }
        Self { taken: taken.unwrap_or_default(), refused: passed_over, ..whole }
    }

    pub(super) fn of_null(variants: Vec<Self>) -> Self {
        let whole = Self::of_untagged(variants.into_iter());
        Self { taken: Count(0, whole.taken.1), ..whole }
    }

    /// Adds the reading of a part of the value, or of the same value by another node.
    pub(super) fn and(&mut self, other: Self) {
        let own = self.breaking.map(|breaking| breaking + other.taken);
        let theirs = other.breaking.map(|breaking| breaking + self.taken);
        if self.suspect.is_none() || own.is_none() && theirs.is_some() {
            self.suspect = other.suspect;
        }
        self.breaking = Count::either(own, theirs);
        self.taken = self.taken + other.taken;
        self.refused = self.refused + other.refused;
        self.shape = self.shape.max(other.shape);
    }

    /// For a type that can refuse the value before any enum in it has tried its variants.
    pub(super) fn may_refuse_at_once(self) -> Self {
        Self { refused: Count(0, self.refused.1), ..self }
    }

    pub(super) fn under(mut self, step: Step<'a>) -> Self {
        self.suspect.iter_mut().for_each(|fault| fault.path.push(step));
        self
    }

    /// Clears the suspect if `errors` show that no rule was broken. Otherwise no count further out
    /// can clear it.
    pub(super) fn settled_by(self, errors: usize) -> Self {
        let is_cleared =
            self.taken.contains(errors) && !self.breaking.is_some_and(|it| it.contains(errors));
        let suspect = self.suspect.filter(|_| !is_cleared);
        let breaking = suspect.as_ref().map(|_| Count::ANY);
        Self { shape: self.shape, suspect, breaking, ..Self::default() }
    }
}

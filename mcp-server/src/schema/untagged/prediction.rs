//! Predicting whether serde takes a value as a given type, and how many errors it discards on the
//! way.

use std::ops::Add;

use super::super::report::{PathStep, ValueFault};

/// The least and the most errors that may be made.
#[derive(Clone, Copy, Default)]
pub(super) struct ErrorRange(usize, usize);

impl ErrorRange {
    const ANY: Self = Self(0, usize::MAX);

    fn contains(self, errors: usize) -> bool {
        (self.0..=self.1).contains(&errors)
    }

    /// The smallest range that covers both.
    fn either(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self(a.0.min(b.0), a.1.max(b.1)))
    }
}

impl Add for ErrorRange {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1))
    }
}

/// Whether a value has a type's shape. The variants go from best to worst, and an object or array
/// gets the worst of its parts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ShapeMatch {
    #[default]
    Same,
    /// The value breaks a rule that the type most likely enforces by itself. The count of errors
    /// will confirm that.
    Doubtful,
    /// The value has another type, tag or set of fields, so serde certainly does not take it.
    Other,
}

/// What may happen when serde decodes one value as one type. The default describes a plain value
/// that fits.
#[derive(Clone, Default)]
pub(super) struct Prediction<'a> {
    pub(super) shape: ShapeMatch,
    /// The errors inside the value if serde takes it.
    pub(super) taken: ErrorRange,
    /// The errors inside the value if serde takes it although it breaks a rule. `None` if that
    /// cannot happen.
    pub(super) breaking: Option<ErrorRange>,
    /// The errors inside the value if serde refuses it, not counting the final error that refuses
    /// it.
    pub(super) refused: ErrorRange,
    /// A rule that may end up broken.
    pub(super) suspect: Option<ValueFault<'a>>,
}

impl<'a> Prediction<'a> {
    pub(super) fn other() -> Self {
        Self { shape: ShapeMatch::Other, ..Self::default() }
    }

    /// Combines the predictions for an untagged enum's variants. serde tries them in order, and
    /// makes one error for each that it passes over. Even a variant with the value's shape may
    /// refuse it.
    pub(super) fn of_untagged(variants: impl Iterator<Item = Self>) -> Self {
        let (mut whole, mut taken, mut passed_over) = (Self::other(), None, ErrorRange::default());
        for variant in variants {
            if variant.shape == ShapeMatch::Same {
                taken = ErrorRange::either(taken, Some(passed_over + variant.taken));
                let breaking = variant.breaking.map(|inside| passed_over + inside);
                whole.breaking = ErrorRange::either(whole.breaking, breaking);
            }
            if variant.shape != ShapeMatch::Other {
                whole.suspect = whole.suspect.or(variant.suspect);
            }
            whole.shape = whole.shape.min(variant.shape);
            passed_over = passed_over + variant.refused + ErrorRange(1, 1);
        }
        Self { taken: taken.unwrap_or_default(), refused: passed_over, ..whole }
    }

    /// Like [`Self::of_untagged`], for `null`. The union may be an `Option`, which takes `null`
    /// with no error.
    pub(super) fn of_null(variants: Vec<Self>) -> Self {
        let whole = Self::of_untagged(variants.into_iter());
        Self { taken: ErrorRange(0, whole.taken.1), ..whole }
    }

    /// Adds the prediction for a part of the value, or for the same value under another node.
    pub(super) fn and(&mut self, other: Self) {
        let own = self.breaking.map(|breaking| breaking + other.taken);
        let theirs = other.breaking.map(|breaking| breaking + self.taken);
        if self.suspect.is_none() || own.is_none() && theirs.is_some() {
            self.suspect = other.suspect;
        }
        self.breaking = ErrorRange::either(own, theirs);
        self.taken = self.taken + other.taken;
        self.refused = self.refused + other.refused;
        self.shape = self.shape.max(other.shape);
    }

    /// Allows for a refusal with no errors inside, since a type can refuse the value before any
    /// enum in it has tried its variants.
    pub(super) fn may_refuse_at_once(self) -> Self {
        Self { refused: ErrorRange(0, self.refused.1), ..self }
    }

    pub(super) fn under(mut self, step: PathStep<'a>) -> Self {
        self.suspect.iter_mut().for_each(|fault| fault.path.push(step));
        self
    }

    /// Compares the prediction with the number of `errors` that were counted, and clears the
    /// suspect if that shows that no rule was broken. Otherwise the suspect is final: the count for
    /// an enclosing value cannot clear it.
    pub(super) fn settled_by(self, errors: usize) -> Self {
        let is_cleared =
            self.taken.contains(errors) && !self.breaking.is_some_and(|it| it.contains(errors));
        let suspect = self.suspect.filter(|_| !is_cleared);
        let breaking = suspect.as_ref().map(|_| ErrorRange::ANY);
        Self { shape: self.shape, suspect, breaking, ..Self::default() }
    }
}

//! The parts of a parsed template: literal text, and slots for variables.

use super::token::Token;

#[derive(Clone, Debug)]
pub(super) enum TemplatePart {
    Literal(Vec<Token>),
    Slot(VariableSlot),
}

/// A stretch of the URI that holds one positional variable, or a run of named ones.
#[derive(Clone, Debug)]
pub(super) struct VariableSlot {
    pub(super) variables: Vec<Variable>,
    /// Whether the slot holds `name=value` parameters.
    pub(super) named: bool,
    /// The delimiters that can begin the slot, such as `?` for `{?q}`. A slot that has none is
    /// required.
    pub(super) leads: String,
    /// The delimiter between parameters, or between the items of an exploded variable.
    pub(super) separator: char,
    /// The delimiters that the slot cannot contain, and so ends before.
    pub(super) stops: String,
    /// How many of the following slots are absent whenever this one is. In `{#x,y}`, `x` has one:
    /// `y`.
    pub(super) dependents: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub(super) name: String,
    /// Whether it is written `{name*}`, and so holds a list or a map.
    pub(super) exploded: bool,
    /// The `3` of `{name:3}`.
    pub(super) max_length: Option<usize>,
}

impl VariableSlot {
    pub(super) fn is_required(&self) -> bool {
        self.leads.is_empty()
    }

    /// The most characters that the slot can hold after its leading delimiter.
    pub(super) fn max_length(&self) -> Option<usize> {
        self.variables.first().filter(|_| !self.named)?.max_length
    }
}

//! What a schema is being prepared for, which decides how it is rewritten and what is sent.

/// Where a schema comes from, and what it will describe.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A derived input whose structs refuse unknown fields.
    ClosedInput,
    /// A derived input whose structs ignore unknown fields, unless their types deny them.
    OpenInput,
    /// A derived input exactly as schemars generates it. It is never sent: `untagged` reads the
    /// order of variants from it.
    AsGenerated,
    /// A derived output.
    Output,
    /// An imported input, in which `null` may mean something other than leaving a property out.
    ImportedInput,
    /// An imported input, in which `null` for an optional property counts as leaving it out.
    ImportedInputWithoutNull,
    /// An imported output.
    ImportedOutput,
}

impl Purpose {
    pub(super) fn is_output(self) -> bool {
        matches!(self, Self::Output | Self::ImportedOutput)
    }

    pub(super) fn is_derived(self) -> bool {
        matches!(self, Self::ClosedInput | Self::OpenInput | Self::AsGenerated | Self::Output)
    }
}

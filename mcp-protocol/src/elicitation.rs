//! Elicitation: a server's question to the user, and the fields that a form can have.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::JsonObject;

wire_union! {
    /// The parameters of `elicitation/create`.
    #[serde(tag = "mode")]
    enum ElicitRequestParams {
        /// A form that the host shows.
        Form(ElicitRequestFormParams) = "form",
        /// A page that the host opens.
        Url(ElicitRequestUrlParams) = "url",
    }
    by |params| params.get("mode").map_or(Some("form"), Value::as_str)
}

wire_struct! {
    /// A question in the shape of a form. It must not ask for secrets.
    struct ElicitRequestFormParams {
        /// What to ask.
        message: String,
        /// The JSON Schema of an object whose properties are [`PrimitiveSchemaDefinition`]s.
        requested_schema: Value,
    } optional {}
}

wire_struct! {
    /// A question that is answered on a page, out of the client's sight.
    struct ElicitRequestUrlParams {
        /// Why the user should go there.
        message: String,
        /// The page.
        url: String,
    } optional {
        /// Names the question. Only 2025-11-25 has it, and requires it.
        elicitation_id: String,
    }
}

wire_struct! {
    /// The result of `elicitation/create`.
    struct ElicitResult {
        /// What the user did.
        action: ElicitAction,
    } optional {
        /// The fields of an accepted form.
        content: JsonObject,
    }
}

impl ElicitResult {
    /// A form that is submitted with these fields.
    pub fn accept(fields: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self::new(ElicitAction::Accept).content(fields.collect::<JsonObject>())
    }
}

/// What a user did with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElicitAction {
    /// Submitted the form, or agreed to open the page.
    Accept,
    /// Said no.
    Decline,
    /// Closed it without choosing.
    Cancel,
}

wire_union! {
    /// One field of a form.
    #[serde(untagged)]
    enum PrimitiveSchemaDefinition {
        /// Free text.
        String(StringSchema) = "string",
        /// A number.
        Number(NumberSchema) = "number",
        /// Yes or no.
        Boolean(BooleanSchema) = "boolean",
        /// One of a list.
        SingleSelect(SingleSelectEnumSchema) = "enum",
        /// Any of a list.
        MultiSelect(MultiSelectEnumSchema) = "array",
    }
    by |field| match field.get("type")?.as_str()? {
        "string" if field.get("enum").or(field.get("oneOf")).is_some() => Some("enum"),
        "integer" => Some("number"),
        other => Some(other),
    }
}

wire_struct! {
    /// A field for free text.
    #[derive(Default)]
    #[serde(tag = "type", rename = "string")]
    struct StringSchema {} optional {
        /// The field's label.
        title: String,
        /// Help for the person who fills it in.
        description: String,
        /// The fewest characters.
        min_length: u64 as u64,
        /// The most characters.
        max_length: u64 as u64,
        /// One of `email`, `uri`, `date` and `date-time`.
        format: String,
        /// The value that the field starts with.
        #[serde(rename = "default")]
        default_value: String,
    }
}

wire_struct! {
    /// A field for a number.
    struct NumberSchema {
        /// Whether it may have a fraction.
        #[serde(rename = "type")]
        number_type: NumberType,
    } optional {
        /// The field's label.
        title: String,
        /// Help for the person who fills it in.
        description: String,
        /// The least value.
        minimum: Number,
        /// The greatest value.
        maximum: Number,
        /// The value that the field starts with.
        #[serde(rename = "default")]
        default_value: Number,
    }
}

/// The two kinds of number in JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NumberType {
    /// Any number.
    Number,
    /// A whole number.
    Integer,
}

wire_struct! {
    /// A field for yes or no.
    #[derive(Default)]
    #[serde(tag = "type", rename = "boolean")]
    struct BooleanSchema {} optional {
        /// The field's label.
        title: String,
        /// Help for the person who fills it in.
        description: String,
        /// The value that the field starts with.
        #[serde(rename = "default")]
        default_value: bool,
    }
}

wire_struct! {
    /// A field for one of a list. It has either `values` or `one_of`, which covers the
    /// specification's untitled, titled and legacy titled forms.
    #[derive(Default)]
    #[serde(tag = "type", rename = "string")]
    struct SingleSelectEnumSchema {} optional {
        /// The field's label.
        title: String,
        /// Help for the person who fills it in.
        description: String,
        /// The choices, without titles.
        #[serde(rename = "enum")]
        values: Vec<String>,
        /// Titles for `values`, as 2025-06-18 has them.
        enum_names: Vec<String>,
        /// The choices, with titles.
        one_of: Vec<EnumOption>,
        /// The choice that the field starts with.
        #[serde(rename = "default")]
        default_value: String,
    }
}

wire_struct! {
    /// A field for any number of choices from a list.
    #[serde(tag = "type", rename = "array")]
    struct MultiSelectEnumSchema {
        /// The choices.
        items: EnumItems,
    } optional {
        /// The field's label.
        title: String,
        /// Help for the person who fills it in.
        description: String,
        /// The fewest choices.
        min_items: u64 as u64,
        /// The most choices.
        max_items: u64 as u64,
        /// The choices that the field starts with.
        #[serde(rename = "default")]
        default_value: Vec<String>,
    }
}

wire_struct! {
    /// The choices of a [`MultiSelectEnumSchema`]: `item_type` with `values`, or `any_of`.
    #[derive(Default)]
    struct EnumItems {} optional {
        /// `string`, where `values` is given.
        #[serde(rename = "type")]
        item_type: String,
        /// The choices, without titles.
        #[serde(rename = "enum")]
        values: Vec<String>,
        /// The choices, with titles.
        any_of: Vec<EnumOption>,
    }
}

wire_struct! {
    /// A choice with a title.
    struct EnumOption {
        /// What the answer holds.
        #[serde(rename = "const")]
        value: String,
        /// What the user sees.
        title: String,
    } optional {}
}

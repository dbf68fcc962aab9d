//! Decoding mended arguments from their `Value`, and noting what happens on the way.
//!
//! It notes which value made the decoding fail. For `untagged`, it can also count the errors that a
//! type makes and throws away: an untagged enum discards the error of each variant that fails, but
//! serde makes those with the deserializer's own error type. One deserializer does both, since each
//! is compiled again for every type of arguments.

use std::{
    any::type_name,
    cell::{Cell, RefCell},
    collections::HashMap,
    error::Error,
    fmt, ptr, slice,
};

use serde::{
    de::{
        self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::MapAccessDeserializer,
    },
    forward_to_deserialize_any,
};
use serde_json::{Value, map};

use super::digits::OriginalDigits;

/// What is remembered of an error.
enum ErrorKind {
    MissingField(&'static str),
    Other,
}

thread_local! {
    /// The errors that have not been assigned to a value yet. This is a thread-local because
    /// serde's error constructors take no argument that could carry state.
    static UNCLAIMED: RefCell<Vec<ErrorKind>> = const { RefCell::new(Vec::new()) };
}

/// The errors made for each value, by its address.
///
/// serde copies the parts of a tagged or untagged enum, and flattened fields, before it decodes
/// them. Those parts have no entry, and their errors count for the nearest value around them.
pub(super) struct DiscardedErrors(HashMap<*const Value, Vec<ErrorKind>>);

impl DiscardedErrors {
    /// How many errors were made for `value`, or `None` if it has no entry. An error for a missing
    /// field counts only if that field is `required`.
    pub(super) fn count(&self, value: &Value, required: impl Fn(&str) -> bool) -> Option<usize> {
        let counts = |kind: &&ErrorKind| match kind {
            ErrorKind::MissingField(name) => required(name),
            ErrorKind::Other => true,
        };
        Some(self.0.get(&ptr::from_ref(value))?.iter().filter(counts).count())
    }
}

/// What one decoding has found so far.
pub(super) struct Decoder<'a> {
    digits: &'a OriginalDigits<'a>,
    errors: Option<RefCell<HashMap<*const Value, Vec<ErrorKind>>>>,
    refused: Cell<Option<*const Value>>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(digits: &'a OriginalDigits<'a>) -> Self {
        Self { digits, errors: None, refused: Cell::new(None) }
    }

    /// It also counts errors, which takes memory for each value.
    pub(super) fn counting(digits: &'a OriginalDigits<'a>) -> Self {
        Self { errors: Some(RefCell::default()), ..Self::new(digits) }
    }

    /// The innermost value that was refused, if the decoding failed.
    pub(super) fn refused(&self) -> Option<*const Value> {
        self.refused.get()
    }

    pub(super) fn into_errors(self) -> DiscardedErrors {
        DiscardedErrors(self.errors.unwrap_or_default().into_inner())
    }

    pub(super) fn decode<S: DeserializeSeed<'a>>(
        &'a self,
        seed: S,
        value: &'a Value,
    ) -> Result<S::Value, CountedError> {
        let before = count_unclaimed();
        let decoded = seed.deserialize(ValueDeserializer::Value(value, self));
        self.note(value, type_name::<S::Value>(), before, decoded.is_ok());
        decoded
    }

    /// `before` is how many errors were unclaimed when the decoding of `value` began.
    fn note(&self, value: &Value, target: &str, before: usize, is_decoded: bool) {
        self.refused.set(self.refused.get().or(Some(value)).filter(|_| !is_decoded));
        // When serde only copies a value to decode it later, the value gets no entry. The copy's
        // type is private to serde, so it can be recognised only by its name.
        if !(target.starts_with("serde") && target.contains("::Content")) {
            let made = UNCLAIMED.with_borrow_mut(|unclaimed| unclaimed.split_off(before));
            if let Some(errors) = &self.errors {
                errors.borrow_mut().insert(ptr::from_ref(value), made);
            }
        }
    }
}

fn count_unclaimed() -> usize {
    UNCLAIMED.with_borrow(Vec::len)
}

fn record(kind: ErrorKind) -> CountedError {
    UNCLAIMED.with_borrow_mut(|unclaimed| unclaimed.push(kind));
    CountedError
}

/// An error that records itself in `UNCLAIMED` when it is made.
#[derive(Debug)]
pub(super) struct CountedError;

/// serde makes every other kind of error through `custom`, so these two methods see them all.
impl de::Error for CountedError {
    fn custom<T: fmt::Display>(_: T) -> Self {
        record(ErrorKind::Other)
    }

    fn missing_field(name: &'static str) -> Self {
        record(ErrorKind::MissingField(name))
    }
}

impl fmt::Display for CountedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value was refused")
    }
}

impl Error for CountedError {}

/// Deserializes a `Value` as serde_json does, but with [`CountedError`] as its error type.
#[derive(Clone, Copy)]
enum ValueDeserializer<'a> {
    Value(&'a Value, &'a Decoder<'a>),
    /// A map's key, which can stand for an integer.
    Key(&'a str),
}

impl ValueDeserializer<'_> {
    /// As the client wrote it, which for a 128-bit integer is more exact than the value.
    fn text(self) -> String {
        match self {
            Self::Key(key) => key.to_owned(),
            Self::Value(value, decoder) => {
                decoder.digits.of(value).map_or_else(|| value.to_string(), str::to_owned)
            }
        }
    }
}

struct Items<'a>(slice::Iter<'a, Value>, &'a Decoder<'a>);

impl<'a> SeqAccess<'a> for Items<'a> {
    type Error = CountedError;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, CountedError> {
        self.0.next().map(|item| self.1.decode(seed, item)).transpose()
    }
}

struct Fields<'a> {
    fields: map::Iter<'a>,
    /// The value of the key that was read last.
    value: Option<&'a Value>,
    decoder: &'a Decoder<'a>,
}

impl<'a> MapAccess<'a> for Fields<'a> {
    type Error = CountedError;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, CountedError> {
        let Some((key, value)) = self.fields.next() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(ValueDeserializer::Key(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, CountedError> {
        self.decoder.decode(seed, self.value.take().ok_or(CountedError)?)
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CountedError> {
            match self {
                Self::Key(key) if let Ok(number) = key.parse() => visitor.visit_i64(number),
                Self::Key(key) if let Ok(number) = key.parse() => visitor.visit_u64(number),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for ValueDeserializer<'a> {
    type Error = CountedError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CountedError> {
        let (value, decoder) = match self {
            Self::Key(key) => return visitor.visit_borrowed_str(key),
            Self::Value(value, decoder) => (value, decoder),
        };
        match value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => {
                number.deserialize_any(visitor).map_err(|_| record(ErrorKind::Other))
            }
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                let mut items = Items(items.iter(), decoder);
                let decoded = visitor.visit_seq(&mut items)?;
                if items.0.len() == 0 { Ok(decoded) } else { Err(record(ErrorKind::Other)) }
            }
            Value::Object(fields) => {
                visitor.visit_map(Fields { fields: fields.iter(), value: None, decoder })
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CountedError> {
        match self {
            Self::Value(Value::Null, _) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, CountedError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, CountedError> {
        match self {
            Self::Key(name) => visitor.visit_enum(name.into_deserializer()),
            Self::Value(Value::String(name), _) => {
                visitor.visit_enum(name.as_str().into_deserializer())
            }
            Self::Value(Value::Object(fields), decoder) if fields.len() == 1 => {
                let members = Fields { fields: fields.iter(), value: None, decoder };
                visitor.visit_enum(MapAccessDeserializer::new(members))
            }
            Self::Value(..) => Err(CountedError),
        }
    }

    // These two are compiled for each struct, so they leave out what no struct takes.
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, CountedError> {
        match self {
            Self::Value(Value::Object(fields), decoder) => {
                visitor.visit_map(Fields { fields: fields.iter(), value: None, decoder })
            }
            _ => Err(record(ErrorKind::Other)),
        }
    }

    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CountedError> {
        match self {
            Self::Key(name) => visitor.visit_str(name),
            Self::Value(Value::String(name), _) => visitor.visit_str(name),
            Self::Value(..) => Err(record(ErrorKind::Other)),
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    fn deserialize_i128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CountedError> {
        visitor.visit_i128(self.text().parse().map_err(de::Error::custom)?)
    }

    fn deserialize_u128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CountedError> {
        visitor.visit_u128(self.text().parse().map_err(de::Error::custom)?)
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
        ignored_any
    }
}

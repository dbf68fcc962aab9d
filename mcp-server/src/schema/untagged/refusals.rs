//! Counting the values that a type refuses while it is decoded.
//!
//! An untagged enum throws away the error of each variant that fails. But serde makes those errors
//! with the deserializer's own error type, so the one here counts them as they are made.

use std::{cell::Cell, error::Error, fmt};

use serde::{
    de::{
        self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};

thread_local! {
    /// serde's constructors of errors take no state.
    static REFUSALS: Cell<usize> = const { Cell::new(0) };
}

/// How often a value of the right shape is refused while `arguments` are decoded as a `T`.
pub(in crate::schema) fn count<T: DeserializeOwned>(arguments: &Value) -> usize {
    REFUSALS.set(0);
    drop(T::deserialize(Source::Value(arguments)));
    REFUSALS.get()
}

#[derive(Debug)]
struct Counted;

/// A wrong value or length comes through `custom`. A wrong shape is not counted.
impl de::Error for Counted {
    fn custom<T: fmt::Display>(message: T) -> Self {
        // An untagged enum ends with this, after its variants' own errors.
        let is_summary = message.to_string().starts_with("data did not match any variant");
        REFUSALS.set(REFUSALS.get() + usize::from(!is_summary));
        Self
    }

    fn invalid_type(_: Unexpected<'_>, _: &dyn Expected) -> Self {
        Self
    }

    fn unknown_variant(_: &str, _: &'static [&'static str]) -> Self {
        Self
    }

    fn unknown_field(_: &str, _: &'static [&'static str]) -> Self {
        Self
    }

    fn missing_field(_: &'static str) -> Self {
        Self
    }
}

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value was refused")
    }
}

impl Error for Counted {}

/// Reads as serde_json does, with [`Counted`] for its errors.
#[derive(Clone, Copy)]
enum Source<'a> {
    Value(&'a Value),
    /// A map's key, which can stand for an integer.
    Key(&'a str),
}

fn members<'a>(
    fields: &'a Map<String, Value>,
) -> MapDeserializer<'a, impl Iterator<Item = (Source<'a>, Source<'a>)>, Counted> {
    MapDeserializer::new(fields.iter().map(|(key, value)| (Source::Key(key), Source::Value(value))))
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Counted> {
            match self {
                Self::Key(key) if let Ok(number) = key.parse() => visitor.visit_i64(number),
                Self::Key(key) if let Ok(number) = key.parse() => visitor.visit_u64(number),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for Source<'a> {
    type Error = Counted;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Counted> {
        let value = match self {
            Self::Key(key) => return visitor.visit_borrowed_str(key),
            Self::Value(value) => value,
        };
        match value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(Source::Value)))
            }
            Value::Object(fields) => visitor.visit_map(members(fields)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Counted> {
        match self {
            Self::Value(Value::Null) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Counted> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Counted> {
        match self {
            Self::Key(name) => visitor.visit_enum(name.into_deserializer()),
            Self::Value(Value::String(name)) => {
                visitor.visit_enum(name.as_str().into_deserializer())
            }
            Self::Value(Value::Object(fields)) => {
                visitor.visit_enum(MapAccessDeserializer::new(members(fields)))
            }
            Self::Value(_) => Err(Counted),
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
        struct identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, Counted> for Source<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

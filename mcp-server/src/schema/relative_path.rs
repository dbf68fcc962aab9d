//! A path from a client that cannot climb out of the folder it is joined to.

use std::{borrow::Cow, fmt, ops::Deref, path::Path, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

/// The type for a template variable or tool argument that names a file.
///
/// Variables are percent-decoded, so `docs://..%2Fsecret` matches `docs://{name}` and gives a
/// `String` the value `../secret`. Declare the parameter as `name: RelativePath` instead, and that
/// request is refused before the handler runs; the handler can then open `root.join(&name)`.
///
/// The rules are the same on every platform. A path is refused if it is empty or absolute, or has
/// a `..` component, a NUL, a backslash or a Windows drive prefix such as `C:`.
///
/// Only the text is checked. This type does not look at symbolic links, so a link inside the
/// folder can still lead out of it. Nor does it know Windows device names such as `CON`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct RelativePath(String);

/// Why a string is not a [`RelativePath`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelativePathError(&'static str);

impl RelativePath {
    /// The path as it was given, with `/` between its components.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RelativePath {
    type Err = RelativePathError;

    fn from_str(path: &str) -> Result<Self, Self::Err> {
        // A drive prefix is refused in any component. On Windows, code that pushes the components
        // one by one would have its whole path replaced by `C:`.
        let is_drive =
            |part: &str| matches!(part.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':', ..]);
        let problem = if path.is_empty() {
            "is empty"
        } else if path.starts_with('/') {
            "starts with `/`"
        } else if path.split('/').any(is_drive) {
            "has a drive prefix such as `C:`"
        } else if path.contains('\\') {
            "has a backslash; put `/` between folders"
        } else if path.contains('\0') {
            "has a NUL character"
        } else if path.split('/').any(|part| part == "..") {
            "has a `..` component"
        } else {
            return Ok(Self(path.to_owned()));
        };
        Err(RelativePathError(problem))
    }
}

impl<'de> Deserialize<'de> for RelativePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for RelativePath {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "RelativePath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}

impl Deref for RelativePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl AsRef<Path> for RelativePath {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Display for RelativePathError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "expected a relative path, but this one {}", self.0)
    }
}

impl std::error::Error for RelativePathError {}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn ordinary_paths_are_kept_as_given() {
        for text in ["a", "a/b c.md", "./a", "a/", ".hidden", "a..b/..c", "10:30.md", "%2E%2E/é"] {
            let path: RelativePath = from_value(json!(text)).unwrap();
            assert_eq!(path.as_str(), text);
            assert_eq!(path.to_string(), text);
            assert_eq!(json!(path), json!(text));
            assert_eq!(Path::new("root").join(&path), Path::new("root").join(text));
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (texts, cause) in [
            (&[""][..], "is empty"),
            (&["/a", "//host/share"], "starts with `/`"),
            (&["..", "../a", "a/../b", "a/.."], "`..`"),
            (&["a\0b"], "NUL"),
            (&["a\\b", "..\\a", "\\\\host\\share"], "backslash"),
            (&["C:", "c:a", "C:/a", "C:\\a", "./C:/a"], "drive prefix"),
        ] {
            for text in texts {
                let error = from_value::<RelativePath>(json!(text)).unwrap_err().to_string();
                assert!(error.contains(cause), "{text:?}: {error}");
            }
        }
    }

    #[test]
    fn the_schema_is_an_inlined_string() {
        let schema = SchemaGenerator::default().subschema_for::<RelativePath>();
        assert_eq!(schema.to_value(), json!({ "type": "string" }));
    }
}

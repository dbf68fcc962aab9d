//! The Skills extension: how a skill's entry describes its files. A server writes the entry with
//! these functions, and a client checks what it reads against it.

use std::{error::Error, fmt};

use serde_json::{Number, Value};
use sha2::{Digest, Sha256};
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

/// The name under which a server declares the extension.
pub const EXTENSION: &str = "io.modelcontextprotocol/skills";

const MAX_DEPTH: usize = 32;

/// A file's digest, in the form `sha256:HEX`.
pub fn digest(bytes: &[u8]) -> String {
    let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

/// What is wrong with the [front matter](front_matter) of a `SKILL.md`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrontMatterError(String);

impl fmt::Display for FrontMatterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for FrontMatterError {}

/// The YAML at the top of a `SKILL.md`, as a JSON object.
///
/// # Errors
///
/// If there is none, or it is malformed, has an alias, nests too deeply or has no form in JSON.
pub fn front_matter(text: &str) -> Result<Value, FrontMatterError> {
    read_front_matter(text).map_err(FrontMatterError)
}

fn read_front_matter(text: &str) -> Result<Value, String> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    if !lines.next().is_some_and(is_fence) {
        return Err("it must begin with front matter, between two lines of `---`".into());
    }
    let count = lines.clone().position(is_fence).ok_or("its front matter has no closing `---`")?;
    // The blank line stands for the fence, so that an error has the file's line number.
    let yaml: String = ["\n"].into_iter().chain(lines.take(count)).collect();
    load(&yaml).map_err(|problem| {
        let hint = if problem.contains("mapping values") {
            "; put text that has `: ` in quotes"
        } else {
            ""
        };
        format!("its front matter is broken: {problem}{hint}")
    })
}

fn load(yaml: &str) -> Result<Value, String> {
    // The loader recurses, and copies what an alias names, so both are looked for first.
    let (mut parser, mut depth) = (Parser::new_from_str(yaml), 0);
    loop {
        match parser.next_token().map_err(|error| error.to_string())?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => return Err("it has an alias (`*name`); write the value out".into()),
            Event::MappingStart(..) | Event::SequenceStart(..) if depth == MAX_DEPTH => {
                return Err(format!("it nests past the limit of {MAX_DEPTH}"));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
    }
    match &YamlLoader::load_from_str(yaml).map_err(|error| error.to_string())?[..] {
        [fields @ Yaml::Hash(_)] => to_json(fields),
        _ => Err("it must have the fields `name` and `description`".into()),
    }
}

fn to_json(yaml: &Yaml) -> Result<Value, String> {
    Ok(match yaml {
        Yaml::Null => Value::Null,
        Yaml::Boolean(flag) => (*flag).into(),
        Yaml::Integer(number) => (*number).into(),
        Yaml::Real(text) => (yaml.as_f64().and_then(Number::from_f64))
            .ok_or_else(|| format!("JSON has no number `{text}`; put it in quotes"))?
            .into(),
        Yaml::String(text) => text.as_str().into(),
        Yaml::Array(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Yaml::Hash(fields) => {
            let field = |(key, value)| match to_json(key)? {
                Value::String(key) => Ok((key, to_json(value)?)),
                Value::Array(_) | Value::Object(_) => Err("a key is a list or a map".to_owned()),
                scalar => Ok((scalar.to_string(), to_json(value)?)),
            };
            Value::Object(fields.iter().map(field).collect::<Result<_, _>>()?)
        }
        Yaml::Alias(_) | Yaml::BadValue => return Err("a value does not fit its tag".into()),
    })
}

//! Reads the YAML at the top of a `SKILL.md`, and holds it to the Agent Skills specification.

use serde_json::{Number, Value};
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

const MAX_DEPTH: usize = 32;

/// The file as a clean editor would have saved it. Hosts parse the front matter again, and some
/// look for exactly `---` and a line feed at the start.
pub(super) fn clean(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut fences = 0;
    let lines = text.trim_start().split_inclusive('\n').map(|line| {
        let is_fence = fences < 2 && line.trim_end() == "---";
        fences += usize::from(is_fence);
        if is_fence { "---\n" } else { line }
    });
    lines.collect()
}

/// The front matter of a clean file, in a folder of this name, or else all that is wrong with it.
pub(super) fn parse(text: &str, folder: &str) -> Result<Value, Vec<String>> {
    let fields = read(text).map_err(|problem| vec![problem])?;
    let text = |key: &str, limit: usize| {
        let rule = format!("its `{key}` must be text of 1 to {limit} characters");
        let text = fields[key].as_str().ok_or_else(|| rule.clone())?;
        match if text.trim().is_empty() { 0 } else { text.chars().count() } {
            count if (1..=limit).contains(&count) => Ok(text),
            count => Err(format!("{rule}, and has {count}")),
        }
    };
    let problems = [
        text("name", 64).and_then(|name| check_name(name, folder)).err(),
        text("description", 1024).err(),
        fields.get("compatibility").and_then(|_| text("compatibility", 500).err()),
    ];
    let problems: Vec<_> = problems.into_iter().flatten().collect();
    if problems.is_empty() { Ok(fields) } else { Err(problems) }
}

fn read(text: &str) -> Result<Value, String> {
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

fn check_name(name: &str, folder: &str) -> Result<(), String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    if !name.split('-').all(is_word) {
        let rule = "use lower-case letters and digits, with single hyphens between them";
        return Err(format!("`{name}` is not a valid name; {rule}"));
    }
    if name != folder {
        return Err(format!("its name is `{name}`, but its folder's is `{folder}`; rename one"));
    }
    Ok(())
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

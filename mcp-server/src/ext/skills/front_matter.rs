//! Holds the YAML at the top of a `SKILL.md` to the Agent Skills specification.

use mcp_protocol::skills;
use serde_json::Value;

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
    let fields = skills::front_matter(text).map_err(|problem| vec![problem.to_string()])?;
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

//! The file of saved definitions.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::Path,
};

use mcp_protocol::Revision;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{
    definitions::{Definitions, Scopes},
    list::List,
};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Saved<Entry> {
    format: u64,
    revision: String,
    tools: Vec<Entry>,
    prompts: Vec<Entry>,
    resources: Vec<Entry>,
    resource_templates: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scopes: Option<Scopes>,
}

/// An entry that is written with its name first, so that a diff shows whose lines changed.
struct NameFirst<'a>(List, &'a Value);

impl Serialize for NameFirst<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(members) = self.1.as_object() else { return self.1.serialize(serializer) };
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|(name, _)| *name != self.0.key_member());
        serializer.collect_map(members)
    }
}

impl Definitions {
    /// Reads what [`save`](Self::save) wrote.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not of that form. The error names the file, and the place
    /// of a fault.
    pub fn load(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let invalid = |cause| io::Error::new(ErrorKind::InvalidData, cause);
        let read = fs::read_to_string(path).and_then(|text| parse(&text).map_err(invalid));
        read.map_err(|cause| named(path, &cause))
    }

    /// Writes them as sorted, indented JSON. A reader sees the old file or the new, and never a
    /// part.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. The error names it.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let [tools, prompts, resources, resource_templates] =
            List::ALL.map(|list| self.entries(list).iter().map(|it| NameFirst(list, it)).collect());
        let (revision, scopes) = (self.revision.as_str().into(), self.scopes.clone());
        let saved = Saved {
            format: FORMAT,
            revision,
            tools,
            prompts,
            resources,
            resource_templates,
            scopes,
        };
        let text = serde_json::to_string_pretty(&saved)? + "\n";
        replace(path.as_ref(), &text).map_err(|cause| named(path.as_ref(), &cause))
    }
}

fn named(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}

fn parse(text: &str) -> Result<Definitions, String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // The version comes first, since a later one may have any other members.
    let whole: Value = text.parse().map_err(|cause| format!("it is not JSON: {cause}"))?;
    match whole.get("format") {
        Some(format) if *format == FORMAT => {}
        Some(other) => {
            return Err(format!("its `format` is {other}, and this Keel reads {FORMAT}"));
        }
        None => return Err("it has no `format`, so `keel check --save` did not write it".into()),
    }
    let mut source = serde_json::Deserializer::from_str(text);
    let saved: Saved<Value> =
        serde_path_to_error::deserialize(&mut source).map_err(|cause| cause.to_string())?;
    let revision = Revision::parse(&saved.revision)
        .ok_or_else(|| format!("its `revision`, {:?}, is unknown", saved.revision))?;
    let mut definitions = Definitions::new(revision)
        .tools(saved.tools)
        .prompts(saved.prompts)
        .resources(saved.resources)
        .resource_templates(saved.resource_templates);
    definitions.scopes = saved.scopes;
    Ok(definitions)
}

/// Writes through a link, and keeps the permissions of the file that it replaces.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|it| !it.is_file()) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file"));
    }
    // Opened as any new file is, since a temporary one could be read only by its owner.
    let mut file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(&path), |path| fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

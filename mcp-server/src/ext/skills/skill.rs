//! Sorts files into skills, and reads those that belong to one.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    fs,
    io::Read,
    path::PathBuf,
    sync::Arc,
};

use mcp_protocol::skills;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::{SkillError, front_matter};

pub(super) const MANIFEST: &str = "SKILL.md";
pub(super) const NO_SKILL: &str = "no folder there has a `SKILL.md`";
/// The most of a skill that every host must accept.
const MAX_FILES: usize = 512;
const MAX_BYTES: usize = 16 * 1024 * 1024;

pub(super) enum Source {
    Bytes(Vec<u8>),
    File(PathBuf),
    Folder,
    /// It cannot be served.
    Faulty(SkillError),
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    /// The front matter of each skill, by its folder's path.
    pub(super) skills: BTreeMap<String, Value>,
    /// What the skills hold, by path. `None` is a folder.
    pub(super) nodes: BTreeMap<String, Option<File>>,
}

pub(super) struct File {
    pub(super) bytes: Arc<[u8]>,
    pub(super) digest: String,
    pub(super) mime_type: &'static str,
}

impl Tree {
    /// The skills that have no fault, and all the faults.
    pub(super) fn load(sources: Vec<(String, Source)>) -> (Self, Vec<SkillError>) {
        let (mut listed, mut faults) = (BTreeMap::new(), Vec::new());
        for (path, source) in sources {
            if path.split('/').any(|part| ["", ".", ".."].contains(&part)) || path == MANIFEST {
                let form = "a path begins with its skill's folder, as in `refunds/SKILL.md`";
                faults.push(SkillError::new(path, form));
            } else if listed.insert(path.clone(), source).is_some() {
                faults.push(SkillError::new(path, "it is given twice"));
            }
        }
        let mut tree = Self::default();
        for (path, source) in &listed {
            let (root, name) = path.rsplit_once('/').unwrap_or(("", path));
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            faults.extend(match source {
                _ if name == MANIFEST => tree.add_skill(root, &listed).err(),
                _ if folders.any(|it| listed.contains_key(&format!("{it}/{MANIFEST}"))) => None,
                Source::Faulty(fault) => Some(fault.clone()),
                _ if name.eq_ignore_ascii_case(MANIFEST) => {
                    Some(source.fault(path, format!("it must be called exactly `{MANIFEST}`")))
                }
                Source::Bytes(_) => {
                    Some(source.fault(path, format!("no folder above it has a `{MANIFEST}`")))
                }
                Source::File(_) | Source::Folder => None,
            });
        }
        (tree, faults)
    }

    pub(super) fn join(&mut self, other: Self) -> Result<(), SkillError> {
        let overlap = |a: &Self, b: &Self| {
            a.skills.keys().find(|root| under(&b.nodes, root).next().is_some()).cloned()
        };
        if let Some(root) = overlap(self, &other).or_else(|| overlap(&other, self)) {
            return Err(SkillError::new(root, "both sets of skills have this folder"));
        }
        self.skills.extend(other.skills);
        self.nodes.extend(other.nodes);
        Ok(())
    }

    /// Adds nothing if the skill has a fault.
    fn add_skill(
        &mut self,
        root: &str,
        listed: &BTreeMap<String, Source>,
    ) -> Result<(), SkillError> {
        let manifest = format!("{root}/{MANIFEST}");
        let fault = |problem: String| listed[&manifest].fault(&manifest, problem);
        let sizes: Vec<_> = under(listed, root).filter_map(|(_, source)| source.size()).collect();
        let (files, bytes) = (sizes.len(), sizes.iter().sum::<u64>());
        let is_too_large = files > MAX_FILES || bytes > MAX_BYTES as u64;
        let (mut nodes, mut faults) = (BTreeMap::new(), Vec::new());
        if is_too_large {
            let limits = format!("past {MAX_FILES} files or 16 MiB");
            faults.push(fault(format!(
                "its skill is {limits}: it has {files} files, of {bytes} bytes"
            )));
        }
        // A skill inside another shares the files that were read for that one.
        let unread = under(listed, root).filter(|(path, _)| !self.nodes.contains_key(*path));
        for (path, source) in unread.filter(|(path, _)| !is_too_large || **path == manifest) {
            match source.read(path) {
                Ok(node) => drop(nodes.insert(path.clone(), node)),
                Err(error) => faults.push(error),
            }
        }
        let fields = nodes.get(&manifest).or(self.nodes.get(&manifest)).map(|node| {
            let text = node.as_ref().and_then(|file| str::from_utf8(&file.bytes).ok());
            let text = text.ok_or_else(|| vec!["it must be a file of text in UTF-8".into()])?;
            front_matter::parse(text, last_part(root))
        });
        let problems = fields.iter().filter_map(|fields| fields.as_ref().err()).flatten();
        SkillError::check(faults.into_iter().chain(problems.cloned().map(fault)))?;
        self.nodes.extend(nodes);
        self.skills.extend(fields.and_then(Result::ok).map(|fields| (root.to_owned(), fields)));
        Ok(())
    }
}

impl Source {
    fn read(&self, path: &str) -> Result<Option<File>, SkillError> {
        let mut bytes = Vec::new();
        match self {
            Self::Folder => return Ok(None),
            Self::Faulty(fault) => return Err(fault.clone()),
            Self::Bytes(given) => bytes.clone_from(given),
            Self::File(file) => {
                fs::File::open(file)
                    .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
                    .map_err(|error| self.fault(path, error))?;
            }
        }
        if bytes.len() > MAX_BYTES {
            return Err(self.fault(path, "it is past 16 MiB"));
        }
        if last_part(path) == MANIFEST
            && let Ok(text) = str::from_utf8(&bytes)
        {
            bytes = front_matter::clean(text).into_bytes();
        }
        let mime_type = mime_type(path, &bytes);
        Ok(Some(File { mime_type, digest: skills::digest(&bytes), bytes: bytes.into() }))
    }

    /// The size of a file, as far as it can be known without reading it.
    fn size(&self) -> Option<u64> {
        match self {
            Self::Bytes(bytes) => Some(bytes.len() as u64),
            Self::File(file) => Some(fs::metadata(file).map_or(0, |about| about.len())),
            Self::Folder | Self::Faulty(_) => None,
        }
    }

    fn fault(&self, path: &str, problem: impl Display) -> SkillError {
        match self {
            Self::File(file) => SkillError::new(file.display(), problem),
            _ => SkillError::new(path, problem),
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.digest)
    }
}

fn mime_type(path: &str, bytes: &[u8]) -> &'static str {
    let by_name = mime_guess::from_path(path).first_raw();
    // The table takes some source code for other things, such as `.ts` for a video.
    let is_text = |name: &&str| {
        name.starts_with("text/")
            || ["json", "xml", "script", "yaml", "toml", "-sh"]
                .iter()
                .any(|end| name.ends_with(end))
    };
    match str::from_utf8(bytes) {
        Ok(_) => by_name.filter(is_text).unwrap_or("text/plain"),
        Err(_) => by_name.unwrap_or("application/octet-stream"),
    }
}

/// What lies in a folder, at any depth.
pub(super) fn under<'a, T>(
    paths: &'a BTreeMap<String, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    // `0` is the character after `/`.
    paths.range(format!("{folder}/")..format!("{folder}0"))
}

pub(super) fn last_part(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(super) fn uri(path: &str) -> String {
    // No more than RFC 3986 asks, since a host resolves a link such as `c++.md` as it is written.
    const ESCAPED: &AsciiSet = &{
        let (mut set, mut rest) = (CONTROLS.add(b' '), br##""#%<>?[\]^`{|}"##.as_slice());
        while let [first, later @ ..] = rest {
            (set, rest) = (set.add(*first), later);
        }
        set
    };
    format!("skill://{}", utf8_percent_encode(path, ESCAPED))
}

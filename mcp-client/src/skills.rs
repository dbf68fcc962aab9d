//! The Skills extension: lists a server's skills, and reads their files against their digests.
//!
//! No file is fetched before it is asked for. A digest shows that a file is the one that the entry
//! describes, and not that the server can be trusted.

use base64::{Engine, engine::general_purpose::STANDARD};
use mcp_protocol::{ResourceContents, skills};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Client, Error, ErrorKind,
    rules::decode::{malformed, tolerantly},
};

/// A skill's entry. Keep it for as long as the skill is in use, since files are checked against it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// The URI of its `SKILL.md`.
    pub uri: String,
    /// The fields at the top of that file, such as `name` and `description`.
    pub frontmatter: Value,
    /// All its files, or `None` if they are generated, and so cannot be checked.
    #[serde(rename = "resources", with = "files_or_dynamic")]
    pub files: Option<Vec<SkillFile>>,
}

/// One file of a skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkillFile {
    /// Its URI.
    pub uri: String,
    /// The SHA-256 of its bytes, as `sha256:HEX`.
    pub digest: String,
    /// Its length in bytes.
    pub size: u64,
}

impl Client {
    /// Lists the skills. It is empty if the server does not declare the extension.
    pub async fn list_skills(&self) -> Result<Vec<Skill>, Error> {
        if self.has_skills().await? {
            self.list("skills/list", "skills").await
        } else {
            Ok(Vec::new())
        }
    }

    /// The current entry of the skill whose `SKILL.md` has this URI.
    pub async fn get_skill(&self, uri: &str) -> Result<Skill, Error> {
        if !self.has_skills().await? {
            return Err(Error::invalid("the server does not declare the Skills extension"));
        }
        tolerantly(&self.call("skills/get", json!({ "uri": uri })).await?["skill"])
            .map_err(malformed)
    }

    /// Reads a file of a skill, such as the `SKILL.md` at the skill's own URI. It fails if the file is
    /// not as the entry describes it. If the skill has changed, [get](Self::get_skill) its entry again.
    pub async fn read_skill_file(&self, skill: &Skill, uri: &str) -> Result<Vec<u8>, Error> {
        let unlisted = || Error::invalid(format_args!("`{uri}` is not among the skill's files"));
        let listed = skill
            .files
            .as_ref()
            .map(|files| files.iter().find(|it| it.uri == uri).ok_or_else(unlisted));
        let listed = listed.transpose()?;
        // Not from the cache, whose copy may be older than the entry.
        let read = self.read_resource(uri).fresh().await?;
        let bytes = match read.contents.into_iter().find(|it| it.uri() == uri) {
            Some(ResourceContents::Text(contents)) => contents.text.into_bytes(),
            Some(ResourceContents::Blob(contents)) => {
                STANDARD.decode(contents.blob).map_err(malformed)?
            }
            _ => return Err(malformed(format_args!("it lacks the contents of `{uri}`"))),
        };
        let front_matter =
            || skills::front_matter(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
        let differing = match listed {
            Some(file) if file.size != bytes.len() as u64 => "size",
            Some(file) if file.digest != skills::digest(&bytes) => "digest",
            _ if uri == skill.uri && front_matter().as_ref() != Ok(&skill.frontmatter) => {
                "front matter"
            }
            _ => return Ok(bytes),
        };
        let message = format!("the {differing} of `{uri}` is not that in the skill's entry");
        Err(Error::unknown(ErrorKind::Output, message))
    }

    async fn has_skills(&self) -> Result<bool, Error> {
        Ok(self
            .server()
            .await?
            .capabilities
            .extensions
            .is_some_and(|it| it.contains_key(skills::EXTENSION)))
    }
}

mod files_or_dynamic {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
    use serde_json::Value;

    use super::SkillFile;

    pub(super) fn serialize<S: Serializer>(
        files: &Option<Vec<SkillFile>>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        match files {
            Some(files) => files.serialize(output),
            None => output.serialize_str("dynamic"),
        }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<Option<Vec<SkillFile>>, D::Error> {
        let value = Value::deserialize(input)?;
        (value != "dynamic")
            .then(|| serde_json::from_value(value))
            .transpose()
            .map_err(Error::custom)
    }
}

//! Prints the blocks of a result, and saves those that are not text.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use serde_json::Value;

use crate::{failure::Failure, terminal};

/// A server must not be able to fill a folder.
const MAX_FILES: usize = 100;

pub(crate) struct Printer {
    /// Where files go. With none, they are only mentioned.
    folder: Option<PathBuf>,
    saved: usize,
}

impl Printer {
    pub(crate) fn new(folder: Option<&Path>) -> Self {
        Self {
            folder: folder.or(io::stdout().is_terminal().then_some(Path::new("."))).map(Into::into),
            saved: 0,
        }
    }

    pub(crate) fn block(&mut self, block: &Value) -> Result<(), Failure> {
        match (block["type"].as_str(), block["text"].as_str(), block["data"].as_str()) {
            (Some("text"), Some(text), _) => terminal::print(text),
            (Some(kind @ ("image" | "audio")), _, Some(data)) => {
                self.save(kind, &decode(data)?, block)
            }
            (Some("resource"), ..) => self.contents(&block["resource"], false),
            (Some("resource_link"), ..) if block["uri"].is_string() => {
                terminal::print(block["uri"].as_str().unwrap_or_default())
            }
            _ => terminal::print_json(block),
        }
    }

    /// Contents that are a command's whole result go to a pipe exactly as they are.
    pub(crate) fn contents(
        &mut self,
        contents: &Value,
        is_whole_result: bool,
    ) -> Result<(), Failure> {
        let is_piped = is_whole_result && !io::stdout().is_terminal();
        match (contents["text"].as_str(), contents["blob"].as_str()) {
            (Some(text), _) if is_piped => terminal::print_bytes(text.as_bytes()),
            (Some(text), _) => terminal::print(text),
            (_, Some(blob)) if is_piped && self.folder.is_none() => {
                terminal::print_bytes(&decode(blob)?)
            }
            (_, Some(blob)) => self.save("resource", &decode(blob)?, contents),
            _ => terminal::print_json(contents),
        }
    }

    fn save(&mut self, kind: &str, bytes: &[u8], block: &Value) -> Result<(), Failure> {
        let mime_type = block["mimeType"].as_str().unwrap_or("application/octet-stream");
        let about = format!("{kind} ({mime_type:.100}, {} bytes)", bytes.len());
        let Some(folder) = self.folder.as_ref().filter(|_| self.saved < MAX_FILES) else {
            let how = if self.folder.is_none() {
                "`--save-files FOLDER` or `--json`"
            } else {
                "`--json`"
            };
            terminal::note(format_args!("Left out: {about}. To get it, pass {how}."));
            return Ok(());
        };
        self.saved += 1;
        let path = write_new(folder, kind, extension(mime_type), bytes).map_err(|cause| {
            Failure::Output(format!(
                "the {about} could not be saved in {}: {cause}",
                folder.display()
            ))
        })?;
        terminal::note(format_args!("Saved: {about}"));
        terminal::print(&path.to_string_lossy())
    }
}

/// The server chooses no part of the name, and no file is replaced.
fn write_new(folder: &Path, stem: &str, extension: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut number = 0;
    loop {
        number += 1;
        let path = folder.join(format!("{stem}-{number}.{extension}"));
        match File::create_new(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            file => return file?.write_all(bytes).map(|()| path),
        }
    }
}

/// Only types that open in a viewer keep their extension, so that no saved file is a program.
fn extension(mime_type: &str) -> &'static str {
    match mime_type.split(';').next().unwrap_or_default().trim() {
        "image/png" => "png",
        "image/jpeg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/svg+xml" => "svg",
        "audio/wav" | "audio/x-wav" => "wav",
        "audio/mpeg" | "audio/mp3" => "mp3",
        "audio/ogg" => "ogg",
        "application/pdf" => "pdf",
        "text/plain" => "txt",
        _ => "bin",
    }
}

fn decode(data: &str) -> Result<Vec<u8>, Failure> {
    let data: Vec<u8> = data.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let faulty = |cause| {
        Failure::Output(format!(
            "the result has data that is not Base64 ({cause}); `--json` shows it"
        ))
    };
    STANDARD_PAD_INDIFFERENT.decode(data).map_err(faulty)
}

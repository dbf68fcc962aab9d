//! Cuts a byte stream into lines, in bounded memory.

use std::{fmt, ops::Range};

use super::message::SALVAGE_BYTES;

const BUFFER_BYTES: usize = 64 * 1024;
/// How much room is kept for the next line that comes in parts.
const SPARE_BYTES: usize = 1024 * 1024;

/// Cuts a byte stream into lines. It does no I/O: read into [`space`](Self::space), pass the count
/// to [`filled`](Self::filled), and take lines from the iterator until it gives `None`. Repeat that
/// until it [`has_ended`](Self::has_ended).
pub struct Lines {
    buffer: Box<[u8]>,
    /// The part of `buffer` that has been read and not yet cut.
    uncut: Range<usize>,
    /// What earlier reads gave of the current line. Of an overlong one, only the end.
    partial: Vec<u8>,
    /// The start of the current line, if it is overlong.
    overlong: Option<Vec<u8>>,
    longest: usize,
    has_ended: bool,
}

/// A line, without the white space at its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// All of it. It may be blank, and holds no spare capacity.
    Whole(Vec<u8>),
    /// It is past the limit, so only enough for [`Salvaged`](super::Salvaged) was kept.
    Overlong {
        /// Its first bytes.
        start: Vec<u8>,
        /// Its last bytes.
        end: Vec<u8>,
    },
}

impl Lines {
    /// Keeps lines of up to `limit` bytes whole, and allows one more for a carriage return.
    pub fn new(limit: usize) -> Self {
        Self {
            buffer: vec![0; BUFFER_BYTES].into(),
            uncut: 0..0,
            partial: Vec::new(),
            overlong: None,
            longest: limit.saturating_add("\r".len()),
            has_ended: false,
        }
    }

    /// Where to read to, once there is no next line.
    pub fn space(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// Takes the count of a read, where 0 is the end of input. Call it only once the iterator has
    /// given `None`, since lines that have not been taken are lost.
    ///
    /// # Panics
    ///
    /// If `count` is past the length of [`space`](Self::space).
    pub fn filled(&mut self, count: usize) {
        assert!(count <= self.buffer.len(), "the count of a read is past the space for it");
        (self.uncut, self.has_ended) = (0..count, count == 0);
    }

    /// Whether the input has ended.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// How many bytes have been read past the last line.
    pub fn backlog(&self) -> usize {
        self.uncut.len()
    }
}

impl Iterator for Lines {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        let uncut = &self.buffer[self.uncut.clone()];
        let end = memchr::memchr(b'\n', uncut);
        let part = &uncut[..end.unwrap_or(uncut.len())];
        self.uncut.start += end.map_or(uncut.len(), |end| end + 1);
        if end.is_some() && self.partial.is_empty() && part.len() <= self.longest {
            return Some(Line::Whole(part.trim_ascii_end().to_vec()));
        }
        self.partial.extend_from_slice(part);
        // Under a small limit, a line can be overlong before all of its start has been read.
        if let Some(start) = &mut self.overlong {
            start.extend(part.iter().take(SALVAGE_BYTES - start.len()));
        }
        if self.overlong.is_some() || self.partial.len() > self.longest {
            let kept = self.partial.len().min(SALVAGE_BYTES);
            self.overlong.get_or_insert_with(|| self.partial[..kept].to_vec());
            self.partial = self.partial[self.partial.len() - kept..].to_vec();
        }
        if end.is_none() && (!self.has_ended || self.partial.is_empty()) {
            return None;
        }
        self.partial.truncate(self.partial.trim_ascii_end().len());
        let mut line = match self.partial.len() {
            ..=SPARE_BYTES => self.partial.clone(),
            _ => std::mem::take(&mut self.partial),
        };
        line.shrink_to_fit();
        self.partial.clear();
        self.partial.shrink_to(SPARE_BYTES);
        Some(match self.overlong.take() {
            Some(start) => Line::Overlong { start, end: line },
            None => Line::Whole(line),
        })
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").field("backlog", &self.backlog()).finish_non_exhaustive()
    }
}

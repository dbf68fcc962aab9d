//! Cutting a byte stream into lines.

use mcp_protocol::frame::{Frame, Line, Lines, Salvaged};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{config, read_frame};

/// How many bytes of an overlong line are kept, at each end.
const KEPT: usize = 1024;

/// Feeds `input` to [`Lines`] in reads of these `sizes`, which repeat.
fn cut(mut input: &[u8], limit: usize, sizes: &[usize]) -> Vec<Line> {
    let (mut lines, mut found, mut sizes) = (Lines::new(limit), Vec::new(), sizes.iter().cycle());
    while !lines.has_ended() {
        let count = input.len().min(*sizes.next().unwrap()).min(lines.space().len());
        lines.space()[..count].copy_from_slice(&input[..count]);
        input = &input[count..];
        lines.filled(count);
        found.extend(&mut lines);
    }
    found
}

/// The lines of `input`, worked out with all of it at hand.
fn expected(input: &[u8], limit: usize) -> Vec<Line> {
    let lines = input.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        if line.len() <= limit + "\r".len() {
            return Line::Whole(line.trim_ascii_end().into());
        }
        let kept = line.len().min(KEPT);
        let (start, end) = (&line[..kept], &line[line.len() - kept..]);
        Line::Overlong { start: start.into(), end: end.trim_ascii_end().into() }
    });
    lines.collect()
}

fn whole(text: &str) -> Line {
    Line::Whole(text.into())
}

fn stream() -> impl Strategy<Value = String> {
    let short = ["\n", "\n", "\r\n", "\r", " ", "\u{feff}", "{}", "é", "0123456789"];
    let long = (1..500_usize).prop_map(|count| (0..count).map(|n| n.to_string()).collect());
    let piece = prop_oneof![4 => select(short.to_vec()).prop_map(String::from), 1 => long];
    vec(piece, 0..20).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_lines_do_not_depend_on_the_sizes_of_reads(
        input in stream(),
        limit in prop_oneof![0..30_usize, 1000..1050_usize, 0..3000_usize],
        sizes in vec(prop_oneof![1..8_usize, 1..3000_usize], 1..5),
    ) {
        prop_assert_eq!(cut(input.as_bytes(), limit, &sizes), expected(input.as_bytes(), limit));
    }
}

#[test]
fn blank_lines_are_given_and_the_last_line_needs_no_newline() {
    for size in [1, 2, 100] {
        let lines = cut(b"a\r\n\n \t\r\n b \nc", 10, &[size]);
        assert_eq!(lines, ["a", "", "", " b", "c"].map(whole));
        assert_eq!(cut(b"a\n", 10, &[size]), [whole("a")]);
        assert_eq!(cut(b"", 10, &[size]), []);
    }
}

#[test]
fn a_byte_order_mark_is_left_for_the_frame_to_remove() {
    for size in [1, 2, 100] {
        let lines = cut("\u{feff}{}\r\n".as_bytes(), 10, &[size]);
        let [Line::Whole(line)] = &lines[..] else { panic!("{lines:?}") };
        assert_eq!(line, "\u{feff}{}".as_bytes());
        assert_eq!(read_frame(line), Ok(Frame::Single("{}")));
    }
}

#[test]
fn a_carriage_return_does_not_count_against_the_limit() {
    for size in [1, 100] {
        let lines = cut(b"1234\r\n12345\r\n1\n", 4, &[size]);
        assert!(matches!(lines[1], Line::Overlong { .. }), "{lines:?}");
        assert_eq!([&lines[0], &lines[2]], [&whole("1234"), &whole("1")]);
    }
}

#[test]
fn a_line_of_many_buffers_comes_whole_with_no_spare_capacity() {
    for length in [100_000, 3_000_000] {
        let long = "x".repeat(length);
        let lines = cut(format!("{long}\r\nnext\n").as_bytes(), usize::MAX, &[usize::MAX]);
        assert!(lines == [whole(&long), whole("next")]);
        assert!(matches!(&lines[0], Line::Whole(line) if line.capacity() == length));
    }
}

#[test]
fn an_overlong_line_keeps_enough_to_find_its_id() {
    let params = "x".repeat(200_000);
    let first = format!(r#"{{"jsonrpc":"2.0","id":7,"params":"{params}"}}"#);
    let last = format!(r#"{{"params":"{params}","id":7}}"#);
    let lines = cut(format!("{first}\r\n{last}").as_bytes(), 2000, &[5000]);
    assert_eq!(lines.len(), 2);
    for line in lines {
        let Line::Overlong { start, end } = line else { panic!("a whole line") };
        assert_eq!(Salvaged::from_ends(&start, &end), Salvaged::Request(Some(7.into())));
    }
}

#[test]
fn the_backlog_is_what_was_read_past_the_last_line() {
    let mut lines = Lines::new(10);
    lines.space()[..6].copy_from_slice(b"a\nbc\nd");
    lines.filled(6);
    assert_eq!((lines.next(), lines.backlog()), (Some(whole("a")), 4));
    assert_eq!((lines.next(), lines.backlog()), (Some(whole("bc")), 1));
    assert_eq!((lines.next(), lines.has_ended()), (None, false));
}

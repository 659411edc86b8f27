//! Everything that is printed. A reader that has gone away is no reason to stop a run, so failures are ignored.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::{Mutex, PoisonError},
};

use indicatif::{ProgressBar, WeakProgressBar};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt::format::debug_fn, prelude::*};

/// The width that paragraphs are wrapped to.
const WIDTH: usize = 96;

/// The progress bar at the foot of the terminal, which steps aside for every line.
static BAR: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Standard output, which is either for people or for programs.
#[derive(Clone, Copy)]
pub struct Console {
    pub json: bool,
}

impl Console {
    /// One line for a person. With `--json` it goes to standard error.
    pub fn say(self, line: impl Display) {
        if self.json { note(line) } else { write_line(io::stdout(), printable(line)) }
    }

    /// Text of any length, wrapped, with `margin` before each line.
    pub fn paragraph(self, margin: &str, text: &str) {
        wrap(text, WIDTH - margin.len()).iter().for_each(|line| self.say(format!("{margin}{line}")));
    }

    /// One line for a program, if `--json` is given.
    pub fn event(self, event: &impl Serialize) {
        if self.json
            && let Ok(line) = serde_json::to_string(event)
        {
            write_line(io::stdout(), line);
        }
    }
}

/// One line on standard error.
pub fn note(line: impl Display) {
    write_line(io::stderr(), printable(line));
}

/// A question on standard error, with the cursor left after it.
pub fn ask(question: &str) {
    let _ = write!(io::stderr(), "{question} ");
}

/// Keeps later lines above this bar, for as long as it lives.
pub fn keep_above(bar: &ProgressBar) {
    *BAR.lock().unwrap_or_else(PoisonError::into_inner) = Some(bar.downgrade());
}

fn write_line(out: impl Write, line: String) {
    let _ = AboveBar(out).write_all((line + "\n").as_bytes());
}

/// Takes whole lines.
struct AboveBar<W>(W);

impl<W: Write> Write for AboveBar<W> {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let bar = BAR.lock().unwrap_or_else(PoisonError::into_inner).as_ref().and_then(|bar| bar.upgrade());
        let mut write = || self.0.write_all(lines).map(|()| lines.len());
        match bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Sends the log to standard error. `TABSWARM_LOG` widens it, as in `debug` or `tabswarm_net=debug`.
pub fn start_log() {
    let chosen = std::env::var("TABSWARM_LOG").ok().and_then(|filter| filter.parse().ok());
    let filter = chosen.unwrap_or_else(|| Targets::new().with_target("tabswarm", Level::WARN));
    let fields = debug_fn(|out, field, value| match field.name() {
        "message" => out.write_str(&printable(format!("{value:?}"))),
        name => out.write_str(&printable(format!(" {name}={value:?}"))),
    });
    let lines = tracing_subscriber::fmt::layer()
        .without_time()
        .with_level(false)
        .with_target(false)
        .fmt_fields(fields)
        .with_writer(|| AboveBar(io::stderr()))
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Spells out the characters that would move the cursor, start a line or turn the text round.
fn printable(text: impl Display) -> String {
    let mut shown = String::new();
    for character in text.to_string().chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for paragraph in text.lines() {
        let first = lines.len();
        for word in paragraph.split_whitespace() {
            match lines[first..].last_mut() {
                Some(line) if line.chars().count() + word.chars().count() < width => line.extend([" ", word]),
                _ => lines.push(word.to_owned()),
            }
        }
    }
    lines
}

/// As in "1 round" and "2 rounds".
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_the_terminal() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{9b}\u{202e}"), r"a\u{1b}[2J\r\nb\u{9b}\u{202e}");
        assert_eq!(printable("Hôpital \"東京\" ε"), "Hôpital \"東京\" ε");
    }

    #[test]
    fn paragraphs_wrap_between_words() {
        assert_eq!(
            wrap("one two three\n\nfour overlong-word", 7),
            ["one two", "three", "four", "overlong-word"]
        );
    }
}

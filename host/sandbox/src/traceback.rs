//! Reading why a Python plugin crashed.
//!
//! On an exception, componentize-py's runtime prints the traceback to standard error and then panics.
//! So lines are held back from the start of a traceback. If the call ends in that panic they become its
//! fault, and otherwise they are logged after all.

use slotwise_formats::text::excerpt;
use wasmtime::FrameInfo;

const HEADER: &str = "Traceback (most recent call last):";
/// These stand between the tracebacks of an exception and of the one that it led to.
const LINKS: [&str; 2] = [
    "During handling of the above exception, another exception occurred:",
    "The above exception was the direct cause of the following exception:",
];
const UNCAUGHT: &str = "Python function threw an unexpected exception";
const FRAMES_MAX: usize = 40;
const CHARACTERS_MAX: usize = 1000;

/// An exception that no code of the plugin caught.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Exception {
    /// As in "KeyError: 'depth'".
    pub(crate) summary: String,
    /// Innermost first. Each completes "in ...".
    pub(crate) frames: Vec<String>,
}

/// The lines of standard error that may turn out to be a fault.
#[derive(Default)]
pub(crate) struct HeldLines(Vec<String>);

impl HeldLines {
    /// Takes a line of standard error, and returns those that are now to be logged.
    pub(crate) fn push(&mut self, line: &str) -> Vec<String> {
        let is_linked = self.0.last().is_some_and(|last| LINKS.contains(&last.as_str()));
        let mut released = Vec::new();
        if line == HEADER && !is_linked {
            released = self.release();
        }
        match line {
            "" => {}
            _ if line == HEADER || is_panic(line) || !self.0.is_empty() => self.0.push(line.into()),
            _ => released.push(line.into()),
        }
        released
    }

    pub(crate) fn release(&mut self) -> Vec<String> {
        std::mem::take(&mut self.0)
    }

    /// Removes the exception that the lines end with, if they do.
    pub(crate) fn take_exception(&mut self) -> Option<Exception> {
        let panic = self.0.iter().rposition(|line| is_panic(line))?;
        let reason = self.0.get(panic + 1)?;
        if reason == UNCAUGHT && panic > 0 {
            return Some(parse(&self.release()[..panic]));
        }
        // The runtime could not convert a value for the host, and has no traceback of that.
        let (error, _) = reason.split_once(", value: ")?.1.rsplit_once(", traceback: ")?;
        let summary = excerpt(&format!("{error}, in a value for the host"), CHARACTERS_MAX);
        self.0.truncate(panic);
        Some(Exception { summary, frames: Vec::new() })
    }
}

fn is_panic(line: &str) -> bool {
    line.starts_with("thread '") && line.contains(" panicked at runtime/src/")
}

/// Whether a function is the interpreter's, and so would tell the plugin's author nothing.
pub(crate) fn is_of_interpreter(frame: &FrameInfo) -> bool {
    let name = frame.module().name().unwrap_or_default();
    name.starts_with("libpython") || name.starts_with("componentize_py_runtime")
}

fn parse(lines: &[String]) -> Exception {
    let mut chain = lines.rsplit(|line| LINKS.contains(&line.as_str())).map(parse_one);
    let mut exception = chain.next().unwrap_or_default();
    for earlier in chain {
        exception.frames.push(format!("the handling of {}", earlier.summary));
        exception.frames.extend(earlier.frames);
    }
    exception.frames.truncate(FRAMES_MAX);
    exception
}

fn parse_one(lines: &[String]) -> Exception {
    let lines = lines.split_first().filter(|(first, _)| *first == HEADER).map_or(lines, |it| it.1);
    let stack = lines.iter().take_while(|line| line.starts_with("  ")).count();
    let mut frames = Vec::new();
    for (index, line) in lines[..stack].iter().enumerate() {
        let Some((path, rest)) =
            line.strip_prefix("  File \"").and_then(|rest| rest.rsplit_once("\", line "))
        else {
            continue;
        };
        let (number, function) = rest.split_once(", in ").unwrap_or((rest, "<module>"));
        let source = lines[..stack].get(index + 1).and_then(|next| next.strip_prefix("    "));
        let source = source.map(|source| format!(": {}", source.trim())).unwrap_or_default();
        frames.push(excerpt(&format!("{function} at {path}:{number}{source}"), CHARACTERS_MAX));
    }
    frames.reverse();
    Exception { summary: excerpt(&lines[stack..].join(" "), CHARACTERS_MAX), frames }
}

//! The Standard Workload Format of the Parallel Workloads Archive, plain or gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use slotwise_core::{DEFAULT_QUEUE, Profile, SECONDS_MAX, TIME_MAX};

use crate::Error;
use crate::workload::{JOBS_MAX, Record, Workload};

const FIELDS: usize = 18;
const LINE_BYTES_MAX: u64 = 64 << 10;
const LINES_MAX: u64 = 2 * JOBS_MAX as u64;

/// Reads a log. A file whose name ends in `.gz` is decompressed.
pub fn read(path: &Path) -> Result<Workload, Error> {
    let unreadable = |error: io::Error| Error::new(path, format_args!("cannot be read: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let is_gzip = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let bytes: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let workload = parse(BufReader::with_capacity(1 << 16, bytes)).map_err(unreadable)?;
    match workload.skipped.iter().max_by_key(|(_, skipped)| skipped.rows) {
        _ if !workload.records.is_empty() => Ok(workload),
        Some((reason, skipped)) => Err(Error::new(
            path,
            format_args!(
                "line {}: {reason}, and no other row is usable; expected the Standard Workload Format, as UTF-8 or in a .gz",
                skipped.first_line
            ),
        )),
        None => {
            Err(Error::new(path, "has no rows, only comments at most; lines end in LF or CRLF"))
        }
    }
}

fn parse(mut input: impl BufRead) -> io::Result<Workload> {
    let (mut workload, mut bytes, mut nodes) = (Workload::default(), Vec::new(), None);
    let mut profiles = HashMap::default();
    for line in 1.. {
        bytes.clear();
        let length = input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut bytes)? as u64;
        if length == 0 {
            break;
        }
        if length == LINE_BYTES_MAX || line > LINES_MAX || workload.records.len() == JOBS_MAX {
            return Err(io::Error::other(format!(
                "line {line}: the limits are {JOBS_MAX} jobs and {LINE_BYTES_MAX} bytes in a line"
            )));
        }
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}').trim();
        if let Some(comment) = text.strip_prefix([';', '#']) {
            workload.processors = workload.processors.or_else(|| header(comment, "MaxProcs"));
            nodes = nodes.or_else(|| header(comment, "MaxNodes"));
        } else if !text.is_empty() {
            match fields(text).and_then(|fields| record(line, fields, &mut profiles)) {
                Ok(record) => workload.records.push(record),
                Err(reason) => workload.skip(line, reason),
            }
        }
    }
    workload.processors = workload.processors.or(nodes);
    Ok(workload)
}

fn header(comment: &str, name: &str) -> Option<u32> {
    let (_, value) =
        comment.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    value.split_whitespace().next()?.parse().ok().filter(|&count| count > 0)
}

fn fields(text: &str) -> Result<[i64; FIELDS], &'static str> {
    let (mut fields, mut words) = ([0; FIELDS], text.split_ascii_whitespace());
    for field in &mut fields {
        let word = words.next().ok_or("the row has fewer than 18 fields")?;
        let decimal = || {
            word.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number as i64)
        };
        *field = word.parse().ok().or_else(decimal).ok_or("a field is not a number")?;
    }
    Ok(fields)
}

fn record(
    line: u64,
    fields: [i64; FIELDS],
    profiles: &mut HashMap<[i64; 3], Arc<Profile>>,
) -> Result<Record, &'static str> {
    let [_, submitted, _, runtime, allocated, _, _, asked, limit, _, _, user, group, _, queue, ..] =
        fields;
    let processors = if asked > 0 { asked } else { allocated };
    let walltime = if limit > 0 { limit } else { runtime };
    match () {
        () if submitted < 0 => return Err("the submit time is missing"),
        () if runtime <= 0 => return Err("the job did not run"),
        () if processors <= 0 => return Err("the job has no processors"),
        () if submitted > TIME_MAX || walltime > SECONDS_MAX.into() => {
            return Err("a time is out of range");
        }
        () => {}
    }
    let profile = profiles.entry([user, group, queue]).or_insert_with(|| {
        let name = |number: i64, unknown: &str| {
            if number < 0 { unknown.into() } else { number.to_string() }
        };
        Arc::new(Profile {
            user: name(user, ""),
            project: name(group, ""),
            queue: name(queue, DEFAULT_QUEUE),
            ..Profile::default()
        })
    });
    Ok(Record {
        line,
        submitted,
        processors: processors.try_into().unwrap_or(u32::MAX),
        walltime: walltime as u32,
        runtime: runtime.min(walltime) as u32,
        profile: Arc::clone(profile),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROW: &str = "1 10 0 500 4 1.5 -1 -1 300 -1 1 7 -1 -1 -1 -1 -1 -1";

    #[test]
    fn a_row_falls_back_on_allocated_processors_and_is_cut_at_its_request() {
        let workload =
            parse(format!("\u{feff}; MaxNodes: 2\r\n;maxprocs:\t8\r\n\r\n {ROW}\r\n").as_bytes())
                .unwrap();
        let Record { line, submitted, processors, walltime, runtime, profile } =
            &workload.records[0];
        assert_eq!(
            (*line, *submitted, *processors, *walltime, *runtime, profile.user.as_str()),
            (4, 10, 4, 300, 300, "7")
        );
        assert_eq!(workload.processors, Some(8));
    }

    #[test]
    fn bad_rows_are_counted_by_reason() {
        let rows = [
            ROW.replace("500", "0"),
            ROW.replace("500", "x"),
            ROW[..20].into(),
            ROW.replace("500", "-1"),
            ROW.replace("300", "1e18"),
        ];
        let skipped = parse(rows.join("\n").as_bytes()).unwrap().skipped;
        let counts: Vec<_> = skipped
            .iter()
            .map(|(&reason, skipped)| (reason, skipped.rows, skipped.first_line))
            .collect();
        let expected = [
            ("a field is not a number", 1, 2),
            ("a time is out of range", 1, 5),
            ("the job did not run", 2, 1),
            ("the row has fewer than 18 fields", 1, 3),
        ];
        assert_eq!(counts, expected);
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(
            parse(BufReader::new(io::repeat(b'1')))
                .unwrap_err()
                .to_string()
                .contains("bytes in a line")
        );
    }
}

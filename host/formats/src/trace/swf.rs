//! The Standard Workload Format of the Parallel Workloads Archive.

use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{DEFAULT_QUEUE, Profile, Time};

use super::input;
use crate::workload::{Hardware, Row, Size, Workload};

const FIELDS: usize = 18;

pub(super) fn parse(input: impl BufRead) -> Result<Workload, String> {
    let (mut workload, mut processors, mut nodes) = (Workload::default(), None, None);
    let mut profiles = HashMap::default();
    input::each_line(input, |line, text| {
        let Some(comment) = text.strip_prefix([';', '#']) else {
            return workload.add(line, fields(text).map(|fields| row(fields, &mut profiles)));
        };
        processors = processors.or_else(|| header(comment, "MaxProcs"));
        nodes = nodes.or_else(|| header(comment, "MaxNodes"));
        workload.epoch = header(comment, "UnixStartTime").map_or(workload.epoch, Time::from);
        Ok(())
    })?;
    workload.hardware = processors.or(nodes).map_or(Hardware::Unknown, Hardware::Processors);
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

fn row(fields: [i64; FIELDS], profiles: &mut HashMap<[i64; 3], Arc<Profile>>) -> Row {
    let [id, submitted, _, runtime, allocated, _, _, asked, limit, _, _, user, group, _, queue, ..] =
        fields;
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
    Row {
        id: id.to_string().into(),
        submitted,
        size: Size::of_processors(if asked > 0 { asked } else { allocated }),
        limit,
        runtime,
        profile: Arc::clone(profile),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader};

    use super::*;
    use crate::workload::Record;

    const ROW: &str = "1 10 0 500 4 1.5 -1 -1 300 -1 1 7 -1 -1 -1 -1 -1 -1";

    #[test]
    fn a_row_falls_back_on_allocated_processors_and_is_cut_at_its_request() {
        let workload =
            parse(format!("\u{feff}; MaxNodes: 2\r\n;maxprocs:\t8\r\n\r\n {ROW}\r\n").as_bytes())
                .unwrap();
        let Record { line, submitted, size, walltime, runtime, profile, .. } = &workload.records[0];
        assert_eq!(
            (*line, *submitted, *walltime, *runtime, profile.user.as_str()),
            (4, 10, 300, 300, "7")
        );
        assert_eq!((size, &workload.hardware), (&Size::of_processors(4), &Hardware::Processors(8)));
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
        assert!(parse(BufReader::new(io::repeat(b'1'))).unwrap_err().contains("bytes in a line"));
    }
}

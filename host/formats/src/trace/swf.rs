//! The Standard Workload Format of the Parallel Workloads Archive.

use std::io::BufRead;

use foldhash::HashMap;
use slotwise_core::Time;

use super::collector::{Collector, Pass, whole};
use super::error::TraceError;
use super::input;
use crate::skip::Skip;
use crate::workload::{Hardware, Row, Size, Workload};

const FIELDS: usize = 18;
/// The statuses of partial executions: one that is continued, and the last of a job, which
/// completed or failed.
const CONTINUED: f64 = 2.0;
const PARTIAL: [f64; 3] = [CONTINUED, 3.0, 4.0];

/// The fields of a row that a replay uses. A negative one is unknown.
struct Fields {
    id: i64,
    submitted: f64,
    wait: f64,
    runtime: f64,
    processors: f64,
    limit: f64,
    status: f64,
    /// The user, group and queue.
    owner: [i64; 3],
}

/// What the header comments say. Where logs were joined, the first counts.
#[derive(Default)]
struct Header {
    processors: Option<Hardware>,
    nodes: Option<Hardware>,
    epoch: Option<Time>,
    /// `Preemption: Yes` says that a job in parts has no summary line.
    has_only_parts: bool,
}

/// The partial executions of one job, added up.
struct Parts {
    line: u64,
    rows: u64,
    sum: Fields,
}

pub(super) fn parse(input: impl BufRead, pass: Pass) -> Result<Workload, TraceError> {
    let (mut jobs, mut header) = (Collector::new(pass), Header::default());
    let (mut split_jobs, mut unfinished) = (Vec::<Parts>::new(), HashMap::default());
    input::each_line(input, |line| {
        let text = line.text.trim_start();
        if let Some(comment) = text.strip_prefix([';', '#']) {
            header.add(comment);
            return Ok(());
        }
        match Fields::parse(text) {
            Ok(part) if PARTIAL.contains(&part.status) && pass == Pass::Keep => {
                let index = unfinished.remove(&part.id).unwrap_or(split_jobs.len());
                if part.status == CONTINUED {
                    unfinished.insert(part.id, index);
                }
                match split_jobs.get_mut(index) {
                    Some(parts) => parts.add(&part),
                    None => split_jobs.push(Parts { line: line.number, rows: 1, sum: part }),
                }
                Ok(())
            }
            fields => {
                let row = fields.map(|fields| fields.row(&mut jobs));
                jobs.add(line.number, row)
            }
        }
    })?;
    add_split_jobs(&mut jobs, split_jobs, header.has_only_parts)?;
    let hardware = header.processors.or(header.nodes).unwrap_or_default();
    Ok(Workload { hardware, epoch: header.epoch.unwrap_or(0), ..jobs.workload })
}

/// A job in parts is replayed in one run: that of its summary line, or else the sum of its parts.
fn add_split_jobs(
    jobs: &mut Collector,
    split_jobs: Vec<Parts>,
    has_only_parts: bool,
) -> Result<(), TraceError> {
    if split_jobs.is_empty() {
        return Ok(());
    }
    let records = jobs.workload.records.iter();
    let submissions: HashMap<i64, Time> =
        records.filter_map(|job| Some((job.id.parse().ok()?, job.submitted))).collect();
    for Parts { line, rows, sum } in split_jobs {
        // Where no summary is expected, an id alone may be that of another job.
        let is_summary = |&submitted: &Time| !has_only_parts || submitted == whole(sum.submitted);
        if submissions.get(&sum.id).is_some_and(is_summary) {
            for _ in 0..rows {
                jobs.workload.skip(line, "the row is a part of a job that has a summary line");
            }
        } else {
            let row = sum.row(jobs);
            jobs.add(line, Ok(row))?;
        }
    }
    jobs.workload.records.sort_by_key(|record| record.line);
    Ok(())
}

impl Parts {
    fn add(&mut self, part: &Fields) {
        self.rows += 1;
        self.sum.runtime = self.sum.runtime.max(0.0) + part.runtime.max(0.0);
        self.sum.processors = self.sum.processors.max(part.processors);
        self.sum.limit = self.sum.limit.max(part.limit);
    }
}

impl Header {
    fn add(&mut self, comment: &str) {
        let Some((key, value)) = comment.split_once(':') else { return };
        // The sizes of partitions may follow, in parentheses.
        let value = value.trim_start().split([' ', '\t', '(']).next().unwrap_or("");
        match key.trim().to_ascii_lowercase().as_str() {
            "maxprocs" if self.processors.is_none() => self.processors = size(value),
            "maxnodes" if self.nodes.is_none() => self.nodes = size(value),
            "unixstarttime" if self.epoch.is_none() => {
                let seconds = value.split_once('.').map_or(value, |(seconds, _)| seconds);
                self.epoch = seconds.parse::<u32>().ok().map(Time::from);
            }
            "preemption" => self.has_only_parts = value.eq_ignore_ascii_case("yes"),
            _ => {}
        }
    }
}

/// `None` if no size is given. One that is given but unreadable must not yield to another header.
fn size(text: &str) -> Option<Hardware> {
    if !text.starts_with(|c: char| matches!(c, '1'..='9')) {
        return text.parse().ok().filter(|&count| count > 0).map(Hardware::Processors);
    }
    let digits = text.strip_suffix(".0").unwrap_or(text).replace(',', "");
    Some(digits.parse::<u64>().map_or(Hardware::Unknown, |count| {
        Hardware::Processors(count.try_into().unwrap_or(u32::MAX))
    }))
}

impl Fields {
    fn parse(text: &str) -> Result<Self, Skip> {
        let (mut fields, mut words) = ([0.0; FIELDS], text.split_ascii_whitespace());
        for field in &mut fields {
            let word = words.next().ok_or(Skip::FewerThan18Fields)?;
            let decimal = || word.parse::<f64>().ok().filter(|number| number.is_finite());
            // A third of most logs' fields are unknown.
            let number = match word {
                "-1" => Some(-1.0),
                _ => word.parse::<i32>().ok().map(f64::from).or_else(decimal),
            };
            *field = number.ok_or(Skip::NotANumber)?;
        }
        let [
            id,
            submitted,
            wait,
            runtime,
            allocated,
            _,
            _,
            asked,
            limit,
            _,
            status,
            user,
            group,
            _,
            queue,
            ..,
        ] = fields;
        let processors = if asked > 0.0 { asked } else { allocated };
        let owner = [user, group, queue].map(|number| number as i64);
        Ok(Self { id: id as i64, submitted, wait, runtime, processors, limit, status, owner })
    }

    fn row(&self, jobs: &mut Collector) -> Row {
        let [user, project, queue, id] = &mut [itoa::Buffer::new(); 4];
        let [user, project, queue] = [(user, 0), (project, 1), (queue, 2)]
            .map(|(text, at)| if self.owner[at] < 0 { "" } else { text.format(self.owner[at]) });
        Row {
            id: id.format(self.id).into(),
            submitted: whole(self.submitted),
            size: Size::of_processors(whole(self.processors)),
            limit: whole(self.limit),
            runtime: whole(self.runtime),
            wait: whole(self.wait),
            needs: None,
            attributes: jobs.attributes(["", user, project, queue, ""]),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader};

    use super::super::tests::skips;
    use super::*;
    use crate::workload::Record;

    fn parse(input: impl BufRead) -> Result<Workload, TraceError> {
        super::parse(input, Pass::Keep)
    }

    /// Rows of the id, submit time, runtime and status, on 4 processors for at most 600 s.
    fn log(header: &str, rows: &[[f64; 4]]) -> Workload {
        let mut text = format!("; {header}\n");
        for [id, submitted, runtime, status] in rows {
            text += &format!(
                "{id} {submitted} 0 {runtime} 4 -1 -1 4 600 -1 {status} 1 1 1 1 1 -1 -1\n"
            );
        }
        parse(text.as_bytes()).unwrap()
    }

    fn runs(workload: &Workload) -> Vec<(&str, Time, u32)> {
        workload.records.iter().map(|job| (&*job.id, job.submitted, job.runtime)).collect()
    }

    const ROW: &str = "1 10 0 500 4 1.5 -1 -1 300 -1 1 7 -1 -1 -1 -1 -1 -1";

    #[test]
    fn a_row_falls_back_on_allocated_processors_and_is_cut_at_its_request() {
        let workload =
            parse(format!("\u{feff}; MaxNodes: 2\r\n;maxprocs:\t8\r\n\r\n {ROW}\r\n").as_bytes())
                .unwrap();
        let Record { line, submitted, size, walltime, runtime, attributes, .. } =
            &workload.records[0];
        assert_eq!(
            (*line, *submitted, *walltime, *runtime, attributes.user.as_str()),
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
    fn a_summary_line_stands_for_its_parts_whether_it_comes_first_or_last() {
        let (summary, first, last) = ([1., 5., 300., 1.], [1., 5., 100., 2.], [1., -1., 200., 3.]);
        for header in ["Preemption: Double", "Preemption: Yes", "Note: none"] {
            for rows in [[summary, first, last], [first, last, summary]] {
                let workload = log(header, &rows);
                assert_eq!(runs(&workload), [("1", 5, 300)]);
                assert_eq!(skips(&workload)[0].1, 2);
            }
        }
    }

    #[test]
    fn parts_without_a_summary_add_up_to_one_job_in_the_place_of_the_first() {
        let rows = [
            [1., 5., 100.4, 2.],
            [2., 5., 7., 1.],
            [1., -1., 50.4, 2.],
            [1., -1., 10., 4.],
            [3., 6., 20., 2.],
            [2., 9., 30., 3.],
        ];
        let workload = log("Preemption: Yes", &rows);
        assert_eq!(runs(&workload), [("1", 5, 161), ("2", 5, 7), ("3", 6, 20), ("2", 9, 30)]);
        assert_eq!(skips(&workload), []);
    }

    #[test]
    fn fractions_are_rounded_up() {
        let workload = log("", &[[1., 0., 0.3, 1.], [2., 1.9, 88.1, 1.], [3., -0.5, 5., 1.]]);
        assert_eq!(runs(&workload), [("1", 0, 1), ("2", 2, 89)]);
    }

    #[test]
    fn the_number_of_nodes_stands_in_only_where_no_processors_are_given() {
        for (value, hardware) in [
            ("1,024", Hardware::Processors(1024)),
            ("128(64 64)", Hardware::Processors(128)),
            ("64.0", Hardware::Processors(64)),
            ("-1", Hardware::Processors(2)),
            ("2x64", Hardware::Unknown),
        ] {
            assert_eq!(log(&format!("MaxNodes: 2\n; MaxProcs: {value}"), &[]).hardware, hardware);
        }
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

//! The header of an export, and cutting rows to match it.

use foldhash::HashMap;

/// What a replay cannot do without, each as its usual name and the sets of columns that give it.
const NEEDED: [(&str, &[&[&str]]); 3] = [
    ("Submit", &[&["submit"]]),
    ("Elapsed", &[&["elapsed"], &["elapsedraw"], &["start", "end"]]),
    ("AllocCPUS", &[&["alloccpus"], &["ncpus"], &["reqcpus"], &["alloctres"], &["reqtres"]]),
];

/// Columns of users' text, in which `sacct` does not escape a `|`.
const FREE_TEXT: [&str; 8] = [
    "jobname",
    "constraints",
    "comment",
    "admincomment",
    "systemcomment",
    "submitline",
    "workdir",
    "extra",
];

/// Bounds the number of ways in which a row is tried.
const STRAY_BARS_MAX: usize = 32;

pub(super) const ADVICE: &str = "export with `sacct --allusers --allocations --parsable2 --starttime=DATE --format=JobID,User,Account,Partition,Submit,Start,Elapsed,Timelimit,AllocTRES,State`";

pub(super) struct Header {
    /// By name, in lower case.
    columns: HashMap<String, usize>,
    width: usize,
    free_text: Vec<usize>,
}

/// One row, with a cell for each column.
pub(super) struct Cells<'a> {
    header: &'a Header,
    cells: Vec<&'a str>,
}

impl<'a> Cells<'a> {
    pub(super) fn get(&self, column: &str) -> Option<&'a str> {
        self.header.columns.get(column).map(|&index| self.cells[index].trim())
    }
}

impl Header {
    /// `None` if the line is not a header, and an error if it is one that will not do.
    pub(super) fn parse(text: &str) -> Option<Result<Self, String>> {
        let is = |name| text.split('|').any(|cell| cell.trim().eq_ignore_ascii_case(name));
        // A job may well be named `jobid`, but its row also has a date.
        if !(is("jobid") || is("jobidraw")) || text.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let names: Vec<String> = text.split('|').map(|name| name.trim().to_lowercase()).collect();
        let free_text = (0..names.len()).filter(|&index| FREE_TEXT.contains(&&*names[index]));
        let (width, free_text) = (names.len(), free_text.take(FREE_TEXT.len()).collect());
        let columns: HashMap<String, usize> = names.into_iter().zip(0..).collect();
        let has_all = |set: &&[&str]| set.iter().all(|&name| columns.contains_key(name));
        let missing: Vec<&str> = NEEDED
            .iter()
            .filter(|(_, sets)| !sets.iter().any(has_all))
            .map(|need| need.0)
            .collect();
        Some(match missing.as_slice() {
            [] => Ok(Self { columns, width, free_text }),
            _ => Err(format!("the header lacks {}; {ADVICE}", missing.join(", "))),
        })
    }

    /// Every way to cut the row if at most two of its free texts have bars of their own.
    pub(super) fn cuts<'a>(&'a self, text: &'a str) -> Result<Vec<Cells<'a>>, &'static str> {
        let bars: Vec<usize> = text.match_indices('|').map(|(at, _)| at).collect();
        let stray = (bars.len() + 1).checked_sub(self.width);
        let cut = |extra: &dyn Fn(usize) -> usize| {
            let (mut from, mut bar) = (0, 0);
            let cell = |column| {
                bar += extra(column);
                let to = bars.get(bar).copied().unwrap_or(text.len());
                let cell = &text[from..to];
                (from, bar) = (to + 1, bar + 1);
                cell
            };
            Cells { header: self, cells: (0..self.width).map(cell).collect() }
        };
        match stray.ok_or("the row has fewer fields than the header")? {
            0 => Ok(vec![cut(&|_| 0)]),
            stray if stray > STRAY_BARS_MAX || self.free_text.is_empty() => {
                Err("the row has more fields than the header")
            }
            stray => {
                let mut cuts = Vec::new();
                for (index, &first) in self.free_text.iter().enumerate() {
                    cuts.push(cut(&|column| if column == first { stray } else { 0 }));
                    for &second in &self.free_text[index + 1..] {
                        cuts.extend((1..stray).map(|share| {
                            cut(&|column| match column {
                                _ if column == first => share,
                                _ if column == second => stray - share,
                                _ => 0,
                            })
                        }));
                    }
                }
                Ok(cuts)
            }
        }
    }
}

//! Reading `slurm.conf` and its companions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use slotwise_formats::read_long_plain;
use slotwise_formats::text::excerpt;

use super::live::ASSOCIATIONS;
use super::{Entry, ImportError, Result, SlurmSite};

const INCLUDE_DEPTH_MAX: usize = 16;
/// In all files together, counting an include or a default each time that it is used.
const BYTES_MAX: usize = 16 << 20;
const LINES_MAX: usize = 100_000;
const NODE_KEYS: &str = "BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CpuSpecList Feature \
    Features Gres MemSpecLimit NodeAddr NodeHostname NodeName Parameters Port Procs RealMemory Reason \
    RestrictedCoresPerGPU Sockets SocketsPerBoard State ThreadsPerCore TmpDisk Topology Weight";

#[derive(Default)]
struct Reader {
    site: SlurmSite,
    folder: PathBuf,
    /// What the lines of `DEFAULT` have said so far, by the first key of a line.
    defaults: BTreeMap<String, Entry>,
    bytes: usize,
    lines: usize,
}

pub(super) fn read(conf: &Path, tables: &[PathBuf]) -> Result<SlurmSite> {
    let mut reader = Reader { folder: conf.with_file_name(""), ..Reader::default() };
    reader.site.settings = Entry::new(&conf.display().to_string(), [].into_iter());
    reader.file(conf, false, 0)?;
    if reader.site.nodes.is_empty() {
        let problem = "no line begins with NodeName; name the cluster's slurm.conf, or leave --conf out to ask the controller";
        return Err(ImportError::at(conf.display(), problem));
    }
    for entry in &reader.site.nodes {
        let is_known = |key: &str| NODE_KEYS.split(' ').any(|it| it.eq_ignore_ascii_case(key));
        for (key, _) in entry.unread().filter(|(key, _)| !is_known(key)) {
            let what = format!("{key} of nodes, which is an unknown key");
            reader.site.left_out.add_for(&what, entry.name("NodeName"));
        }
    }
    let [gres, topology, yaml] =
        ["gres.conf", "topology.conf", "topology.yaml"].map(|name| conf.with_file_name(name));
    if gres.exists() {
        reader.file(&gres, true, 0)?;
    }
    if yaml.exists() {
        reader.site.left_out.add("topology.yaml is not read");
    } else if reader.site.has_topology() && topology.exists() {
        reader.file(&topology, false, 0)?;
    } else if reader.site.has_topology() {
        reader.site.left_out.add("the topology, since there is no topology.conf beside slurm.conf");
    }
    for table in tables {
        add_table(&mut reader.site, table)?;
    }
    let mut site = reader.site;
    if site.has_database() && (site.associations.is_empty() || site.qos.is_empty()) {
        site.left_out.add("accounts and QOS are in slurmdbd; leave --conf out, or pass its tables with --sacctmgr");
    }
    Ok(site)
}

fn text_of(path: &Path) -> Result<String> {
    let bad = |problem: String| ImportError::at(path.display(), problem);
    let text = read_long_plain(path).map_err(|cause| bad(format!("cannot be read: {cause}")))?;
    if text.contains('\0') {
        return Err(bad("is not plain text; save it as UTF-8".into()));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn add_table(site: &mut SlurmSite, path: &Path) -> Result<()> {
    let rows = Entry::of_table(&path.display().to_string(), &text_of(path)?)?;
    let has = |keys: [&str; 2]| rows.first().is_some_and(|row| keys.iter().all(|it| row.has(it)));
    let kinds = [
        (["Account", "ParentName"], &mut site.associations),
        (["Name", "Priority"], &mut site.qos),
        (["User", "Def Acct"], &mut site.users),
    ];
    let Some((_, known)) = kinds.into_iter().find(|(keys, _)| has(*keys)) else {
        let problem = format!(
            "expected the output of `sacctmgr --parsable2 show` with `qos`, `user` or `assoc {ASSOCIATIONS}`"
        );
        return Err(ImportError::at(path.display(), problem));
    };
    known.extend(rows);
    Ok(())
}

impl Reader {
    fn file(&mut self, path: &Path, is_gres: bool, depth: usize) -> Result<()> {
        let text = text_of(path)?;
        self.bytes += text.len();
        for (line, number) in statements(&text) {
            let place = format!("{}:{number}", path.display());
            self.lines += 1;
            if self.bytes > BYTES_MAX || self.lines > LINES_MAX || depth > INCLUDE_DEPTH_MAX {
                let problem = format!(
                    "the limits are 16 MiB, {LINES_MAX} lines, and includes {INCLUDE_DEPTH_MAX} deep; see whether a file includes itself"
                );
                return Err(ImportError::at(place, problem));
            }
            match line.split_once(char::is_whitespace) {
                Some((word, name)) if word.eq_ignore_ascii_case("include") => {
                    if let Some(included) = self.included(name.trim(), &place)? {
                        self.file(&included, is_gres, depth + 1)?;
                    }
                }
                _ => {
                    let pairs = pairs(&line).map_err(|problem| ImportError::at(&place, problem))?;
                    let entry = Entry::new(&place, pairs.iter().copied());
                    if is_gres { self.site.gres.push(entry) } else { self.add(pairs[0], entry) }
                }
            }
        }
        Ok(())
    }

    /// The files of another machine still name its paths, so one of that name may lie beside them.
    fn included(&mut self, name: &str, place: &str) -> Result<Option<PathBuf>> {
        if name.contains('*') {
            self.site.left_out.add_for("includes with `*`, which Slurm skips too", name);
            return Ok(None);
        }
        let cluster = self.site.settings.name("ClusterName").to_lowercase();
        let named = self.folder.join(name.trim_matches('"').replace("%c", &cluster));
        let beside = self.folder.join(named.file_name().unwrap_or_default());
        let found = [&named, &beside].into_iter().find(|path| path.is_file());
        let problem = format_args!("there is no {}; copy it beside slurm.conf", named.display());
        found.cloned().map(Some).ok_or_else(|| ImportError::at(place, problem))
    }

    fn add(&mut self, (key, name): (&str, &str), entry: Entry) {
        let (kind, site) = (key.to_lowercase(), &mut self.site);
        let list = match kind.as_str() {
            "nodename" => &mut site.nodes,
            "nodeset" => &mut site.node_sets,
            "partitionname" => &mut site.partitions,
            "switchname" | "blockname" => &mut site.switches,
            "downnodes" => return site.left_out.add_for(super::nodes::DOWN, name),
            _ => return site.settings.update(entry),
        };
        let defaults = self.defaults.entry(kind).or_default();
        if name.eq_ignore_ascii_case("DEFAULT") {
            return defaults.update(entry);
        }
        self.bytes += defaults.bytes();
        let mut whole = defaults.clone();
        whole.update(entry);
        list.push(whole);
    }
}

/// The lines without their comments, joined where one ends in a backslash, each with its number.
fn statements(text: &str) -> Vec<(String, usize)> {
    let (mut statements, mut is_continued) = (Vec::<(String, usize)>::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let comment = line.match_indices('#').find(|&(at, _)| !line[..at].ends_with('\\'));
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].trim_end().replace("\\#", "#");
        let body = line.strip_suffix('\\');
        match statements.last_mut().filter(|_| is_continued) {
            Some((statement, _)) => statement.push_str(body.unwrap_or(&line)),
            None => statements.push((body.unwrap_or(&line).trim_start().into(), number)),
        }
        is_continued = body.is_some();
    }
    statements.retain(|(statement, _)| !statement.trim().is_empty());
    statements
}

fn pairs(line: &str) -> std::result::Result<Vec<(&str, &str)>, String> {
    let (mut pairs, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() {
        let is_key = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        };
        let pair = rest.split_once('=').map(|(key, after)| (key.trim_end(), after.trim_start()));
        let Some((key, after)) = pair.filter(|(key, _)| is_key(key)) else {
            return Err(format!(
                "`{}` is not KEY=VALUE; put a value with spaces in quotes",
                excerpt(rest, 60)
            ));
        };
        let (value, next) = match after.strip_prefix('"') {
            Some(quoted) => {
                quoted.split_once('"').ok_or(format!("the quote after {key}= is not closed"))?
            }
            None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        pairs.push((key, value));
        rest = next.trim_start();
    }
    Ok(pairs)
}

//! Lists the files that the binary carries. It walks their folders, so none can be forgotten.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const TABLES: [(&str, &str); 3] =
    [("WIT", "../../wit"), ("SDK_SOURCES", "../../plugins/sdk/src"), ("TEMPLATES", "templates")];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut code = String::new();
    for (table, folder) in TABLES {
        println!("cargo::rerun-if-changed={folder}");
        let mut files = Vec::new();
        walk(Path::new(folder), &mut files)?;
        files.sort();
        code += &format!("pub(crate) const {table}: &[(&str, &str)] = &[\n");
        for file in files {
            let name = file.strip_prefix(folder)?;
            code += &format!(
                "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))),\n"
            );
        }
        code += "];\n";
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("embedded.rs"), code)?)
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Editors leave hidden files behind.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            walk(&entry.path(), files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}

//! `cargo xtask package`: a Debian package and a tarball, from one tree of files.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{build_release, succeed};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DESCRIPTION: &str = "batch scheduler whose policies are sandboxed WebAssembly components
 slotwise runs jobs on one machine, or decides for OAR, Slurm or Kubernetes.
 Its policies are plugins that can be tested, compared and swapped live.";

/// What the binary prints, and where that goes.
const PRINTED: [(&str, &str); 6] = [
    ("completions bash", "share/bash-completion/completions/slotwise"),
    ("completions zsh", "share/zsh/site-functions/_slotwise"),
    ("completions fish", "share/fish/vendor_completions.d/slotwise.fish"),
    ("schema config", "share/slotwise/config.schema.json"),
    ("schema scenario", "share/slotwise/scenario.schema.json"),
    ("schema job-file", "share/slotwise/job-file.schema.json"),
];

pub(crate) fn build(workspace: &Path) -> Result<()> {
    build_release(workspace, &["slotwise"])?;
    let folder = workspace.join("target/package");
    let _none_was_left = fs::remove_dir_all(&folder);
    let name = format!("slotwise-{VERSION}");
    furnish(workspace, &folder.join(&name))?;

    let tarball = format!("{name}-{}-linux.tar.gz", std::env::consts::ARCH);
    let anonymous =
        ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--mode=go-w,a+rX"];
    succeed(
        Command::new("tar").args(anonymous).args(["-czf", &tarball, &name]).current_dir(&folder),
    )?;
    println!("{}", folder.join(tarball).display());
    if Command::new("dpkg-shlibdeps").arg("--version").output().is_err() {
        eprintln!("There is no .deb, since that needs Debian's package dpkg-dev.");
        return Ok(());
    }
    let root = folder.join("debian/slotwise");
    fs::create_dir_all(&root)?;
    fs::rename(folder.join(name), root.join("usr"))?;
    debian(workspace, &folder, &root)?;
    Ok(fs::remove_dir_all(folder.join("debian"))?)
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, contents)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

/// Files that are installed as they are: the folder in `deploy`, the name, and where each goes.
const DEPLOYED: [(&str, &str, &str); 5] = [
    ("systemd", "slotwise.service", "lib/systemd/system"),
    ("systemd", "slotwise-prepare.service", "lib/systemd/system"),
    ("slurm", "slotwise-watchdog.service", "lib/systemd/system"),
    ("slurm", "slotwise-watchdog.timer", "lib/systemd/system"),
    ("slurm", "slotwise-watchdog", "bin"),
];

/// What goes under a prefix such as `/usr`.
fn furnish(workspace: &Path, prefix: &Path) -> Result<()> {
    let binary = prefix.join("bin/slotwise");
    copy(&workspace.join("target/release/slotwise"), &binary)?;
    succeed(Command::new("strip").arg(&binary))?;
    for (arguments, path) in PRINTED {
        write(&prefix.join(path), output(Command::new(&binary).args(arguments.split(' ')))?)?;
    }
    let pages = prefix.join("share/man/man1");
    succeed(Command::new(&binary).arg("man-pages").arg(&pages))?;
    succeed(Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(pages))?;
    for (folder, file, place) in DEPLOYED {
        copy(&workspace.join("deploy").join(folder).join(file), &prefix.join(place).join(file))?;
    }
    // Only what is committed, and not what was built among the examples.
    let manual =
        ["ls-files", "README.md", "CHANGELOG.md", "LICENSE-*", "docs", "examples", "deploy", "wit"];
    for file in output(Command::new("git").args(manual).current_dir(workspace))?.lines() {
        copy(&workspace.join(file), &prefix.join("share/doc/slotwise").join(file))?;
    }
    Ok(())
}

fn debian(workspace: &Path, folder: &Path, root: &Path) -> Result<()> {
    fs::rename(
        root.join("usr/share/zsh/site-functions"),
        root.join("usr/share/zsh/vendor-completions"),
    )?;
    copy(&workspace.join("LICENSE-MIT"), &root.join("usr/share/doc/slotwise/copyright"))?;
    copy(&workspace.join("deploy/slotwise.toml"), &root.join("etc/slotwise/slotwise.toml"))?;
    write(&root.join("DEBIAN/conffiles"), "/etc/slotwise/slotwise.toml\n")?;
    for script in ["postinst", "prerm"] {
        copy(&workspace.join("deploy/debian").join(script), &root.join("DEBIAN").join(script))?;
    }
    // It insists on a source package, but reads nothing from it.
    write(&folder.join("debian/control"), "")?;
    let libraries = output(
        Command::new("dpkg-shlibdeps")
            .arg("-O")
            .arg(root.join("usr/bin/slotwise"))
            .current_dir(folder),
    )?;
    let (_, libraries) = libraries.trim().split_once('=').context("no library was found")?;
    let architecture = output(Command::new("dpkg").arg("--print-architecture"))?;
    let control = [
        ("Package", "slotwise"),
        ("Version", VERSION),
        ("Architecture", architecture.trim()),
        ("Maintainer", "The slotwise project"),
        ("Section", "admin"),
        ("Priority", "optional"),
        ("Depends", libraries),
        ("Recommends", "tzdata"),
        ("Description", DESCRIPTION),
    ];
    write(
        &root.join("DEBIAN/control"),
        control.map(|(key, value)| format!("{key}: {value}\n")).concat(),
    )?;
    succeed(Command::new("chmod").args(["-R", "go-w,a+rX"]).arg(root))?;
    let package = folder.join(format!("slotwise_{VERSION}_{}.deb", architecture.trim()));
    output(
        Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).args([root, &package]),
    )?;
    println!("{}", package.display());
    Ok(())
}

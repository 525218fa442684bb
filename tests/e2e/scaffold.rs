//! `plugin new` and `plugin build`, as far as they go without a toolchain. `.ci/languages` has
//! the rest.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::support::{Finished, Folder, workspace};

const LANGUAGES: [&str; 6] = ["rust", "python", "js", "ts", "c", "go"];
const HOOKS: [&str; 9] =
    ["order", "place", "select", "depend", "admit", "observe", "preempt", "share", "defer"];

fn project(language: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&["plugin", "new", "p", "--lang", language]).exits(0);
    folder
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Builds with no programs but those in the folder's `bin`.
fn build(folder: &Folder, project: &str) -> Finished {
    let mut command = folder.command(&["plugin", "build", project]);
    command.env("PATH", folder.path("bin")).env_remove("RUSTC").output().unwrap().into()
}

fn provide(folder: &Folder, program: &str, script: &str) {
    fs::create_dir_all(folder.path("bin")).unwrap();
    let path = format!("bin/{program}");
    folder.write(&path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(folder.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Stands in for componentize-py, whose last argument is where its result goes.
fn provide_compiler_of(folder: &Folder, component: &str) {
    let script = format!(
        "for last; do :; done
         case $last in *.wasm) /bin/cp '{component}' \"$last\";; *) /bin/mkdir \"$last\";; esac"
    );
    provide(folder, "componentize-py", &script);
}

#[test]
fn a_project_has_its_own_hook_and_no_other() {
    let folder = Folder::new();
    for language in LANGUAGES {
        for hook in HOOKS {
            let name = format!("{language}-{hook}");
            folder.run(&["plugin", "new", &name, "--lang", language, "--hook", hook]).exits(0);
            assert_eq!(names(folder.path(&name).join("tests")), [format!("{hook}.toml")]);
            if language == "rust" {
                let source = folder.read(&format!("{name}/src/lib.rs"));
                assert!(source.contains(&format!("plugin!(Policy: {hook});")), "{source}");
            } else {
                let world = folder.read(&format!("{name}/world.wit"));
                assert_eq!(world.matches("export slotwise:").count(), 1, "{world}");
                assert!(world.contains(&format!("export slotwise:policy/{hook}@")), "{world}");
            }
        }
    }
}

#[test]
fn hooks_may_come_in_any_order_and_twice() {
    let folder = Folder::new();
    folder.run(&["plugin", "new", "p", "--hook", "admit,order", "--hook", "admit"]).exits(0);
    assert!(folder.read("p/src/lib.rs").contains("plugin!(Policy: order, admit);"));
}

#[test]
fn the_default_project_carries_the_whole_sdk_and_the_wit() {
    let folder = Folder::new();
    folder.run(&["plugin", "new", "p"]).exits(0);
    for part in ["wit", "plugins/sdk/src"] {
        let copy = folder.path("p/.slotwise").join(part);
        assert_eq!(names(&copy), names(workspace(part)));
        for name in names(&copy) {
            let original = workspace(&format!("{part}/{name}"));
            assert_eq!(fs::read(copy.join(&name)).ok(), fs::read(original).ok(), "{name}");
        }
    }
    let manifest = folder.read("p/.slotwise/plugins/sdk/Cargo.toml");
    assert!(manifest.contains("wit-bindgen") && !manifest.contains("workspace"), "{manifest}");
}

#[test]
fn a_folder_with_anything_in_it_is_left_alone() {
    let folder = Folder::new();
    folder.write("notes.txt", "mine");
    folder.run(&["plugin", "new", "."]).complains(2, ". is not empty");
    folder.run(&["plugin", "new", "notes.txt"]).complains(2, "notes.txt: Not a directory");
    assert_eq!(names(folder.path("")), ["notes.txt"]);
    fs::create_dir(folder.path("empty")).unwrap();
    folder.run(&["plugin", "new", "empty"]).exits(0);
}

#[test]
fn any_folder_gives_a_valid_name() {
    let folder = Folder::new();
    let long = "x".repeat(100);
    for (path, name) in [
        ("sites/My \"GPU\" rule", "my-gpu-rule"),
        ("2fast", "policy-2fast"),
        ("策略", "policy"),
        ("serde", "policy-serde"),
        (&long, &long[..64]),
    ] {
        folder.run(&["plugin", "new", path]).exits(0);
        let manifest = folder.read(&format!("{path}/Cargo.toml"));
        assert!(manifest.contains(&format!("name = \"{name}\"\n")), "{manifest}");
    }
}

#[test]
fn bad_flags_make_no_folder() {
    let folder = Folder::new();
    folder.run(&["plugin", "new", "p", "--name", "a/b"]).complains(2, "cannot name a plugin");
    folder.run(&["plugin", "new", "p", "--hook", "order,sort"]).complains(2, "order, place");
    folder.run(&["plugin", "new", "p", "--lang", "cobol"]).complains(2, "rust, python, js, ts");
    assert!(!folder.path("p").exists());
}

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    for (language, present, command) in [
        ("rust", &[][..], "sh.rustup.rs"),
        ("rust", &["cargo", "rustc"], "rustup target add wasm32-unknown-unknown"),
        ("python", &[], "python3 -m venv p/.venv && p/.venv/bin/pip install componentize-py=="),
        ("js", &[], "apt-get install nodejs npm"),
        ("js", &["node"], "npm install --prefix p --save-dev"),
        ("ts", &[], "apt-get install nodejs npm"),
        ("ts", &["node"], " typescript@"),
        ("c", &[], "apt-get install clang lld wasi-libc"),
        ("go", &[], "--channel conda-forge go-nocgo"),
    ] {
        let folder = project(language);
        present.iter().for_each(|program| provide(&folder, program, "echo /no/such/folder"));
        build(&folder, "p").complains(2, command);
    }
}

#[test]
fn a_go_that_cannot_make_a_working_plugin_is_refused() {
    let folder = project("go");
    let too_old = "Go 1.24 or later is missing";
    for (version, complaint) in [
        ("go1.9", too_old),
        ("go1.23.12", too_old),
        ("go1.24rc1", "does not read its clock through WASI"),
        ("devel go1.100-0a1b2c", "does not read its clock through WASI"),
    ] {
        let script = format!("for last; do :; done; [ $1 = env ] && echo {version} || : >$last");
        provide(&folder, "go", &script);
        build(&folder, "p").complains(2, complaint);
    }
}

#[test]
fn a_build_restores_the_generated_files() {
    let folder = project("c");
    let header = folder.read("p/.slotwise/c/wit.h");
    assert!(header.contains("cluster_now"));
    fs::remove_dir_all(folder.path("p/.slotwise")).unwrap();
    build(&folder, "p").exits(2);
    assert_eq!(folder.read("p/.slotwise/c/wit.h"), header);
}

#[test]
fn a_build_says_what_is_wrong_with_the_project() {
    let folder = project("python");
    build(&folder, "q").complains(2, "q: No such file");
    build(&folder, ".").complains(2, "start a project with `slotwise plugin new`");
    let world = folder.read("p/world.wit");
    folder.write("p/world.wit", world.replace("/order@", "/sort@"));
    build(&folder, "p").complains(2, "world.wit:6:");
    folder.write("p/world.wit", world.replace("    export", "//"));
    build(&folder, "p").complains(2, "exports no hook");
    folder.write("p/policy.c", "");
    build(&folder, "p").complains(2, "both policy.py and policy.c");
}

#[test]
fn the_plugin_is_replaced_in_one_step_and_only_by_one_that_loads() {
    let (folder, fifo) = (project("python"), workspace("plugins/dist/fifo.wasm"));
    let file = || fs::metadata(folder.path("p/plugin.wasm")).unwrap();
    folder.write("p/plugin.wasm", "old");
    let old = file();

    provide(&folder, "componentize-py", "echo 'SyntaxError' >&2; exit 1");
    build(&folder, "p").complains(2, "SyntaxError");
    provide_compiler_of(&folder, &workspace("README.md"));
    build(&folder, "p").complains(2, "is not WebAssembly");
    assert_eq!(folder.read("p/plugin.wasm"), "old");

    provide_compiler_of(&folder, &fifo);
    assert!(build(&folder, "p").exits(0).stdout.contains("`fifo` for order"));
    assert_eq!(fs::read(folder.path("p/plugin.wasm")).unwrap(), fs::read(fifo).unwrap());
    assert_ne!(file().ino(), old.ino(), "it was written in place");
    assert_eq!(file().mode(), old.mode());
}

#[test]
fn a_plugin_that_cannot_start_is_not_installed() {
    let folder = project("python");
    provide_compiler_of(&folder, &workspace("plugins/dist/easy.wasm"));
    folder.write("p/plugin.wasm", "old");
    let mut command = folder.command(&["plugin", "build", "p", "--set=backfill=sideways"]);
    let built = command.env("PATH", folder.path("bin")).output().unwrap();
    Finished::from(built).complains(2, "refuses its settings");
    assert_eq!(folder.read("p/plugin.wasm"), "old");
}

#[test]
fn a_script_that_requires_a_setting_is_built_and_run_with_it() {
    let folder = project("lua");
    let script = "local settings = policy.settings { site = '' }
        assert(settings.site ~= '', 'name the site')
        function policy.admit() end";
    folder.write("p/policy.lua", script);
    build(&folder, "p").complains(2, "name the site");
    folder.run(&["plugin", "build", "p", "--set=site=lyon"]).exits(0);
    let misspelt = ["plugin", "build", "p", "--set=site=lyon", "--set=sight=1"];
    folder.run(&misspelt).complains(2, "unknown setting `sight`");
    folder.run(&["plugin", "check", "p/policy.lua", "--set=site=lyon", "--calls=50"]).exits(0);
}

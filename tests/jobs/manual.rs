//! The pages in `man/` are what the clap definitions give, followed by `man/sections/`.
//! `cargo xtask man` writes them again.

use std::fs;

use clap::CommandFactory;
use clap_mangen::Man;

use crate::support::repository;

fn page(command: &clap::Command, name: &str) -> String {
    let man = Man::new(command.clone())
        .title(name.to_uppercase())
        .source("mpitask")
        .manual("User Commands")
        .date("2026-12-26");
    let mut page = Vec::new();
    man.render_title(&mut page).and_then(|()| man.render_name_section(&mut page)).unwrap();
    // The library's own synopsis leaves out the options' values.
    let usage = command.clone().render_usage().to_string().replace("Usage:", "").replace('-', "\\-");
    let forms: Vec<_> = usage.lines().map(str::trim).collect();
    page.extend(format!(".SH SYNOPSIS\n{}\n", forms.join("\n.br\n")).bytes());
    man.render_description_section(&mut page).and_then(|()| man.render_options_section(&mut page)).unwrap();
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page).unwrap();
    }
    // Each section starts by defining the same string.
    let text = String::from_utf8(page).unwrap();
    let preamble = ".ie \\n(.g .ds Aq \\(aq\n.el .ds Aq '\n";
    let sections = fs::read_to_string(repository(&format!("man/sections/{name}.roff")));
    format!(
        "{preamble}{}{}",
        text.replace(preamble, ""),
        sections.as_deref().unwrap_or(".SH \"SEE ALSO\"\n.BR mpitask (1)\n")
    )
}

#[test]
fn pages_match_the_command_line() {
    let mut root = mpitask::cli::Cli::command();
    root.build();
    let commands: Vec<_> =
        [&root].into_iter().chain(root.get_subcommands().filter(|command| !command.is_hide_set())).collect();
    for command in &commands {
        let name = command.get_display_name().unwrap_or(command.get_name());
        let path = repository(&format!("man/{name}.1"));
        if std::env::var_os("MPITASK_WRITE_MANUAL").is_some() {
            fs::write(&path, page(command, name)).unwrap();
        }
        assert_eq!(fs::read_to_string(&path).unwrap_or_default(), page(command, name), "run `cargo xtask man`");
    }
    let pages = fs::read_dir(repository("man")).unwrap().flatten().filter(|entry| entry.path().is_file());
    assert_eq!(pages.count(), commands.len(), "a page describes no command");
}

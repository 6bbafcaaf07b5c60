//! Takes a saved file through every view.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use crossterm::event::{KeyCode, KeyEvent};
use mpitask::cli::Cli;
use mpitask_analysis::text::acts_on_terminal;
use mpitask_protocol::saved::Saved;
use mpitask_protocol::snapshot::Node;
use mpitask_tui::{JobData, Model, Msg, Round, Sampler, Settings, update, view};
use nix::sys::memfd::{MFdFlags, memfd_create};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::layout::Size;

const VIEWS: [&[&str]; 16] = [
    &["-l"],
    &["-c", "--gps"],
    &["-d"],
    &["--history"],
    &["-l", "-c", "--json"],
    &["-d", "--json"],
    &["msg", "-l"],
    &["why", "--stall=0"],
    &["why", "--json"],
    &["why", "--dot"],
    &["jobs"],
    &["nodes", "-l"],
    &["stack"],
    &["traffic"],
    &["profile"],
    &["profile", "--json"],
];
const KEYS: &str = "23ss456789u1\ncbdbvwJ";

fn ensure_harmless(text: &str) -> Result<()> {
    ensure!(
        !text.contains(|it| acts_on_terminal(it) && !"\n\t".contains(it)),
        "this would act on a terminal: {text:?}"
    );
    Ok(())
}

/// A view may refuse the file or its words.
pub fn show(saved: &[u8], views: &[&[&str]]) -> Result<()> {
    let mut file = File::from(memfd_create("saved", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(saved)?;
    let origin = format!("--from=/proc/self/fd/{}", file.as_raw_fd());
    for words in views {
        let (command, rest) = words.split_at(usize::from(!words[0].starts_with('-')));
        let Ok(cli) = Cli::try_parse_from([&["mpitask"], command, &[&origin], rest].concat()) else { continue };
        let mut out = Vec::new();
        if let Err(error) = mpitask::execute(cli, &mut out) {
            return ensure_harmless(&format!("{error:#}"));
        }
        ensure_harmless(str::from_utf8(&out)?)?;
    }
    Ok(())
}

pub fn show_all(saved: &[u8]) -> Result<()> {
    show(saved, &VIEWS)?;
    serde_json::from_slice(saved).map_or(Ok(()), show_live)
}

pub fn show_nodes(nodes: Vec<Node>) -> Result<()> {
    let saved = Saved::new(String::new(), nodes.into(), Vec::new(), Vec::new());
    show(&serde_json::to_vec(&saved)?, &VIEWS)?;
    show_live(saved)
}

fn show_live(Saved { nodes, unreachable, sources, .. }: Saved) -> Result<()> {
    let Some(job) = nodes.first().map(|node| node.snapshot.job) else { return Ok(()) };
    let nodes = nodes.iter().filter(|node| node.snapshot.job == job).cloned().collect();
    let look = JobData { nodes, silent: unreachable, sources: sources.into_iter().collect(), ..JobData::default() };
    let round =
        Sampler::new(1.0).analyze(Round { running: [job].into(), looks: [(job, look)].into(), notes: Vec::new() });
    let (interval, filter, size) = (Duration::from_secs(1), String::new(), Size::new(80, 24));
    let settings = Settings { color: true, unicode: true, interval, stall: 1.0, recording: None, wanted: None, filter };
    let (mut model, mut terminal) =
        (Model::new(settings, size, Instant::now()), Terminal::new(TestBackend::new(80, 24))?);
    let keys =
        KEYS.chars().map(|key| Msg::Key(KeyEvent::from(if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) })));
    for message in [Msg::Round(Ok(round))].into_iter().chain(keys) {
        update(&mut model, message);
        let screen = terminal.draw(|frame| view(&model, frame))?;
        ensure_harmless(&screen.buffer.content.iter().map(|cell| cell.symbol()).collect::<String>())?;
    }
    Ok(())
}

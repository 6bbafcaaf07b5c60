//! The README's picture of `mpitask top`, taken of a real job. `cargo xtask screenshot` writes it again.

use std::fmt::Write;
use std::fs;

use vt100::{Cell, Color, Screen};

use crate::support::{MPITASK, Mpi, Site, Terminal, eventually, repository};

const FILE: &str = "docs/top.svg";
/// In pixels.
const CELL: (u16, u16) = (9, 19);
const MARGIN: u16 = 12;
const INK: &str = "#e4e4e4";
const PAPER: &str = "#161616";

fn css(color: Color, default: &str) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match color {
        Color::Idx(grey @ 232..) => [8 + 10 * (grey - 232); 3],
        Color::Idx(cube @ 16..) => [(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6].map(level),
        _ => return default.to_owned(),
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Ink, paper and weight.
fn look(cell: &Cell) -> (String, String, &'static str) {
    let (ink, paper) = (css(cell.fgcolor(), INK), css(cell.bgcolor(), PAPER));
    let weight = if cell.bold() { "bold" } else { "normal" };
    if cell.inverse() { (paper, ink, weight) } else { (ink, paper, weight) }
}

fn svg(screen: &Screen) -> String {
    let (rows, columns) = screen.size();
    let (width, height) = (columns * CELL.0 + 2 * MARGIN, rows * CELL.1 + 2 * MARGIN);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='DejaVu Sans Mono,Menlo,Consolas,monospace' font-size='15'>\n\
         <rect width='{width}' height='{height}' rx='6' fill='{PAPER}'/>\n"
    );
    for row in 0..rows {
        let cells: Vec<(u16, &Cell)> =
            (0..columns).map(|at| (MARGIN + at * CELL.0, screen.cell(row, at).unwrap())).collect();
        for run in cells.chunk_by(|a, b| look(a.1) == look(b.1)) {
            let ((ink, paper, weight), y) = (look(run[0].1), MARGIN + row * CELL.1);
            if paper != PAPER {
                let width = run.len() as u16 * CELL.0;
                writeln!(svg, "<rect x='{}' y='{y}' width='{width}' height='{}' fill='{paper}'/>", run[0].0, CELL.1)
                    .unwrap();
            }
            // Each word is placed by itself, so that the columns hold in any font.
            let is_blank = |(_, cell): &(u16, &Cell)| cell.contents().trim().is_empty();
            for word in run.split(is_blank).filter(|word| !word.is_empty()) {
                let text = word
                    .iter()
                    .map(|(_, cell)| cell.contents())
                    .collect::<String>()
                    .replace('&', "&amp;")
                    .replace('<', "&lt;");
                let (x, y, length) = (word[0].0, y + 14, word.len() as u16 * CELL.0);
                writeln!(
                    svg,
                    "<text x='{x}' y='{y}' textLength='{length}' fill='{ink}' font-weight='{weight}'>{text}</text>"
                )
                .unwrap();
            }
        }
    }
    svg + "</svg>\n"
}

#[test]
fn the_readme_shows_the_first_screen() {
    let site = Site::new();
    let _job = site.start(&Mpi::open_mpi(), 16, "programs/heat.c", &[]);
    let top = Terminal::start(Terminal::command(&site).args([MPITASK, "top"]), 87, 21);
    // The columns depend on the call rate, and the time in MPI is that of the last few seconds.
    let settled = regex::Regex::new(r"(?s)COUNT +DATATYPE +TIME +MPI +SOURCE(.* ([3-9]|\d\d)\.\ds +100% ){3}").unwrap();
    eventually(|| top.screen().contents(), |screen| settled.is_match(screen));
    let picture = svg(&top.await_text("q quit").screen());
    if std::env::var_os("MPITASK_WRITE_SCREENSHOT").is_some() {
        fs::write(repository(FILE), &picture).unwrap();
    }
    // Times and the host's name vary, and with them the positions and the length of a rule.
    let words = |svg: &str| {
        let text = regex::Regex::new(">([^<\n]+)</text>").unwrap();
        let words = text.captures_iter(svg).map(|found| found[1].to_owned()).collect::<Vec<_>>().join(" ");
        regex::Regex::new(r"\d+\.\ds|\d+ s\b|─+| on \S+ ·| · exchange").unwrap().replace_all(&words, "").into_owned()
    };
    assert_eq!(words(&fs::read_to_string(repository(FILE)).unwrap()), words(&picture), "run `cargo xtask screenshot`");
}

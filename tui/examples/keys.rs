//! Measures the time from a key to its frame with 1,048,576 ranks, and exits 1 if any takes over 16 ms:
//! `cargo run --release -p mpitask-tui --example keys [NODES [SHAPE]]`.
//!
//! A frame ends when its escape sequences are written. The same keys on one node are timed beside it.

use std::error::Error;
use std::io::{Sink, sink};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use mpitask_model::daemons::as_gathered;
use mpitask_model::large::{self, RANKS_PER_NODE};
use mpitask_model::synthetic::{PROGRAMS, Program, sources};
use mpitask_protocol::level::Level;
use mpitask_tui::{JobData, Model, Msg, Round, Sampler, Settings, update, view};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};

const NODES: u32 = 4096;
const WINDOW: Rect = Rect::new(0, 0, 160, 50);
const ROUNDS: usize = 9;
const MOST_MILLISECONDS: f64 = 16.0;
/// Every screen and every command, ending in the state that it began in. `~` is Esc.
const TOUR: &str = "jG \nwwcdvbbbbbb kusrssssGgu2j3jl\nb45j6l7uGu[]]/recv node r1-5000\n357~1/c1-70000~?bJb1";

struct Top {
    model: Model,
    screen: Terminal<CrosstermBackend<Sink>>,
    /// Owns the samples.
    _sampler: Sampler,
}

impl Top {
    fn new(program: Program, nodes: u32) -> Result<Self, Box<dyn Error>> {
        // No key reads more than one rank's history, so a short one will do.
        let ranks = program(nodes * RANKS_PER_NODE, 1);
        let gather =
            |ids: std::ops::Range<u32>| vec![as_gathered(ids.map(|id| large::node(&ranks, id)), Level::Overview)];
        let gathered = large::for_each_node(nodes, gather).into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        let (interval, filter) = (Duration::from_secs(1), String::new());
        let settings =
            Settings { color: true, unicode: true, interval, stall: 10.0, recording: None, wanted: None, filter };
        let (mut model, mut sampler) = (Model::new(settings, WINDOW.as_size(), Instant::now()), Sampler::new(10.0));
        for nodes in [gathered.clone(), gathered] {
            let (job, sources) = (nodes[0].snapshot.job, sources(&nodes[..1]).into_iter().collect());
            let looks = [(job, JobData { nodes, sources, ..JobData::default() })].into();
            update(
                &mut model,
                Msg::Round(Ok(sampler.analyze(Round { running: [job].into(), looks, notes: Vec::new() }))),
            );
        }
        let options = TerminalOptions { viewport: Viewport::Fixed(WINDOW) };
        Ok(Self { model, screen: Terminal::with_options(CrosstermBackend::new(sink()), options)?, _sampler: sampler })
    }

    fn milliseconds(&mut self, key: char) -> std::io::Result<f64> {
        let code = match key {
            '\n' => KeyCode::Enter,
            '~' => KeyCode::Esc,
            _ => KeyCode::Char(key),
        };
        let start = Instant::now();
        update(&mut self.model, Msg::Key(KeyEvent::from(code)));
        self.screen.draw(|frame| view(&self.model, frame))?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    }
}

fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut code = ExitCode::SUCCESS;
    println!("{:<24}{:>8}{:>15}{:>16}  SLOWEST", "SHAPE", "RANKS", "MEDIAN KEY ms", "SLOWEST KEY ms");
    let (nodes, only) = (std::env::args().nth(1).map_or(Ok(NODES), |it| it.parse())?, std::env::args().nth(2));
    for (name, program, _) in PROGRAMS.into_iter().filter(|(name, ..)| only.as_ref().is_none_or(|only| only == name)) {
        let mut tops = [Top::new(program, 1)?, Top::new(program, nodes)?];
        let mut times = [(); 2].map(|()| vec![Vec::new(); TOUR.len()]);
        for _ in 0..ROUNDS {
            for (top, times) in tops.iter_mut().zip(&mut times) {
                for (key, times) in TOUR.chars().zip(times) {
                    times.push(top.milliseconds(key)?);
                }
            }
        }
        for (size, times) in [RANKS_PER_NODE, nodes * RANKS_PER_NODE].into_iter().zip(&mut times) {
            let mut keys: Vec<f64> = times.iter_mut().map(|rounds| median(rounds)).collect();
            let (slowest, at) = keys.iter().copied().zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).ok_or("no keys")?;
            println!("{name:<24}{size:>8}{:>15.2}{slowest:>16.2}  {:?}", median(&mut keys), &TOUR[at.max(3) - 3..=at]);
            if slowest > MOST_MILLISECONDS {
                eprintln!("{name} misses the target of {MOST_MILLISECONDS} ms");
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

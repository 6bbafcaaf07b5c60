//! Measures the time from a key to its frame with 100,000 ranks, and exits 1 if any takes over 16 ms:
//! `cargo run --release -p mpitask-tui --example keys`.
//!
//! A frame ends when its escape sequences are written. The same keys on 100 ranks are timed beside it.

use std::error::Error;
use std::io::{Sink, sink};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use mpitask_model::synthetic::{SHAPES, Shape, sources};
use mpitask_tui::{JobData, Model, Msg, Round, Sampler, Settings, update, view};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};

const SIZES: [u32; 2] = [100, 100_000];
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
    fn new(shape: Shape, size: u32) -> Result<Self, Box<dyn Error>> {
        let (interval, filter) = (Duration::from_secs(1), String::new());
        let settings =
            Settings { color: true, unicode: true, interval, stall: 10.0, recording: None, wanted: None, filter };
        let (mut model, mut sampler) = (Model::new(settings, WINDOW.as_size(), Instant::now()), Sampler::new(10.0));
        for _ in 0..2 {
            let nodes = shape(size);
            let (job, sources) = (nodes[0].snapshot.job, sources(&nodes).into_iter().collect());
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
    for (name, shape) in SHAPES {
        let mut tops = [Top::new(shape, SIZES[0])?, Top::new(shape, SIZES[1])?];
        let mut times = [(); 2].map(|()| vec![Vec::new(); TOUR.len()]);
        for _ in 0..ROUNDS {
            for (top, times) in tops.iter_mut().zip(&mut times) {
                for (key, times) in TOUR.chars().zip(times) {
                    times.push(top.milliseconds(key)?);
                }
            }
        }
        for (size, times) in SIZES.into_iter().zip(&mut times) {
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

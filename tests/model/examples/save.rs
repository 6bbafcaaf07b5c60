//! Writes a synthetic job as a saved file, to try the views on: `save SHAPE RANKS FILE`.

use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, Write};

use mpitask_model::synthetic::{SHAPES, sources};
use mpitask_protocol::saved::Saved;

fn main() -> Result<(), Box<dyn Error>> {
    let usage = || format!("usage: save {} RANKS FILE", SHAPES.map(|(name, _)| name).join("|"));
    let [name, size, path] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else { return Err(usage().into()) };
    let nodes = SHAPES.iter().find(|(known, _)| known == name).ok_or_else(usage)?.1(size.parse()?);
    let mut file = BufWriter::new(File::create(path)?);
    serde_json::to_writer(&mut file, &Saved::new(String::new(), nodes.as_slice().into(), Vec::new(), sources(&nodes)))?;
    Ok(file.flush()?)
}

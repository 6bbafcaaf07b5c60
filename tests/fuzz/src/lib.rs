//! What is fuzzed: each target takes any bytes, and must neither panic, hang nor print a control character.
//!
//! `cargo xtask fuzz` drives them with libFuzzer. Inputs that once failed are in `found/`, and the tests replay those.

mod region;
mod views;

use anyhow::Result;
use mpitask_protocol::codec;
use mpitask_protocol::saved::{Node, Saved};
use mpitask_protocol::wire::{Encoding, Header, QUERY_LIMIT, Query};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> Result<()>,
    /// Good inputs, to start from.
    pub seeds: fn() -> Result<Vec<Vec<u8>>>,
}

pub const TARGETS: [Target; 4] = [
    Target { name: "region", run: region::scribble, seeds: || Ok(vec![vec![0; 40]]) },
    Target { name: "wire", run: wire, seeds: frames },
    Target { name: "saved", run: views::show_all, seeds: || Ok(FILES.map(Vec::from).into()) },
    Target { name: "selectors", run: selectors, seeds: || Ok(SELECTORS.map(Vec::from).into()) },
];

const FILES: [&str; 2] = [include_str!("../../saved/format-1.json"), include_str!("../../saved/format-1-stacks.json")];
const SELECTORS: [&str; 4] = ["n0-3,0x5 i010 %2", "r0-3,8 p41 n0,i1", "@vm,node[01-04,7].x N", "c0-1 h o C"];

/// A query as a daemon reads it, or the answers of a job's daemons.
fn wire(bytes: &[u8]) -> Result<()> {
    if let Some((header, body)) = bytes.split_first_chunk()
        && let Ok(Header { encoding: Some(encoding), .. }) = Header::parse(*header, QUERY_LIMIT)
    {
        let _ = encoding.decode::<Query>(body);
    }
    codec::decode::<Vec<Node>>(bytes).map_or(Ok(()), views::show_nodes)
}

fn frames() -> Result<Vec<Vec<u8>>> {
    let mut seeds = vec![Encoding::Binary.frame(&Query::EVERYTHING)?, Encoding::Json.frame(&Query::EVERYTHING)?];
    for file in FILES {
        seeds.push(codec::encode(&serde_json::from_str::<Saved>(file)?.nodes)?);
    }
    for (_, shape) in &mpitask_model::synthetic::SHAPES {
        seeds.push(codec::encode(&shape(8))?);
    }
    Ok(seeds)
}

fn selectors(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    let words: Vec<&str> = ["--"].into_iter().chain(text.split(' ')).collect();
    views::show(FILES[0].as_bytes(), &[&words])
}

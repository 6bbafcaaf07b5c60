//! The source files of a job, each read once, so that editing one does not move its lines.

use std::collections::BTreeMap;
use std::sync::Arc;

use mpitask_analysis::sources::SourceMap;

use crate::symbols::{quotation, read_source};

#[derive(Default)]
pub struct SourceFiles(BTreeMap<String, Option<Arc<[String]>>>);

impl SourceFiles {
    /// The files in which every line that `sources` quote reads the same. A saved job's files may be of another
    /// machine.
    pub fn of(&mut self, sources: &SourceMap) -> BTreeMap<String, Arc<[String]>> {
        let read = |path: &String| Some(read_source(path)?.1.lines().map(str::to_owned).collect());
        for source in sources.sources() {
            let (Some(path), Some(line), Some(text)) = (&source.file, source.line, &source.text) else { continue };
            let lines = self.0.entry(path.clone()).or_insert_with_key(read);
            lines.take_if(|lines| lines.get((line as usize).wrapping_sub(1)).is_none_or(|it| quotation(it) != *text));
        }
        self.0.iter().filter_map(|(path, lines)| Some((path.clone(), lines.clone()?))).collect()
    }
}

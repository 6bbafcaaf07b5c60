//! Calls that wait for several things at once, such as a Waitall or a Sendrecv.
//!
//! If such a call has not returned, only one of its parts need be incomplete. The library may long
//! have buffered a send or moved a matched message, so those parts hold the call only while none of its
//! partners can move.

use super::Builder;
use crate::why::graph::{FewVertices, Hold, Vertex};

impl Builder<'_, '_> {
    /// Free if all the waits from `first` on can end.
    pub(super) fn jointly(&mut self, first: usize) -> Vertex {
        let waits = &self.waits[first..];
        let [mut firm, mut soft, mut underway] = <[FewVertices; 3]>::default();
        let (mut quiet, mut is_doubted) = (f32::INFINITY, false);
        for part in waits.iter().flat_map(|wait| self.graph.parts(wait.vertex)) {
            match self.graph.hold(part) {
                Hold::Firm => firm.push(part),
                Hold::Underway => underway.push(part),
                Hold::Doubted => {
                    firm.push(part);
                    is_doubted = true;
                }
                Hold::Soft(seconds) => {
                    soft.push(part);
                    quiet = quiet.min(seconds);
                }
            }
        }
        let is_soft = !soft.is_empty();
        let mut helpers = if is_soft { soft } else { underway };
        if !helpers.is_empty() {
            helpers.extend(waits.iter().map(|wait| wait.blame()));
            helpers.sort_unstable();
            helpers.dedup();
            let hold = match is_soft {
                // The doubted part may be all that is incomplete.
                true if is_doubted => Hold::Doubted,
                true => Hold::Soft(quiet.min(self.quiet_behind(&helpers))),
                false => Hold::Underway,
            };
            firm.push(self.graph.any(hold, helpers));
        }
        self.graph.all(&firm)
    }

    /// For how long none of the processes that these vertices stand for has moved.
    fn quiet_behind(&mut self, vertices: &[Vertex]) -> f32 {
        let least = |known: &[f32], least: f32, vertex: Vertex| least.min(known[vertex.index()]);
        for vertex in (self.quiet_by_vertex.len()..self.graph.len()).map(Vertex::new) {
            let quiet = match self.graph.process_of(vertex) {
                Some(position) => self.states[position].quiet(),
                None => {
                    self.graph.inputs(vertex).fold(f32::INFINITY, |it, input| least(&self.quiet_by_vertex, it, input))
                }
            };
            self.quiet_by_vertex.push(quiet);
        }
        vertices.iter().fold(f32::INFINITY, |it, vertex| least(&self.quiet_by_vertex, it, *vertex))
    }
}

//! What a call such as `MPI_Comm_create_group` waits for: the members of its group, until they are in the same call.

use mpitask_protocol::ids::CommId;
use mpitask_protocol::snapshot::{Activity, Call, FormingGroup};
use rustc_hash::FxHashMap;

use super::{Builder, Need};
use crate::process::Located;
use crate::why::graph::{Hold, Vertex};

/// What the members of one call agree on: the parent communicator, the group and the tag.
pub type GroupCall<'a> = (Option<CommId>, u64, &'a str);

/// For each call, if a member is missing: the vertex that the others wait at, and the one for the missing.
pub type GroupVertices<'a> = FxHashMap<GroupCall<'a>, Option<(Vertex, Vertex)>>;

/// The calls of this kind that `at` is in.
pub fn forming<'a>(at: Located<'a>) -> impl Iterator<Item = (&'a Call, &'a FormingGroup, GroupCall<'a>)> {
    at.books().forming.iter().filter_map(move |group| {
        let thread = at.books().threads.iter().find(|thread| thread.tid == group.tid)?;
        let Activity::Inside(call) = &*thread.activity else { return None };
        let parent = at.books().communicator(call).map(|comm| comm.id);
        call.function.spec().takes_group().then_some((
            call,
            group,
            (parent, group.members.signature, group.tag.as_str()),
        ))
    })
}

impl<'a> Builder<'a, '_> {
    /// A member that is not in the call may have been the first to leave it, so the wait is not firm.
    pub(super) fn add_group(&mut self, at: Located<'a>, call: &'a Call) -> Vertex {
        let own = forming(at).find(|(its, ..)| std::ptr::eq(*its, call));
        let own = own.and_then(|(_, forming, key)| Some((forming.members.group.as_ref()?, key)));
        let Some((group, key)) = own.filter(|(group, _)| group.contains(at.rank())) else { return self.local(call) };
        if !self.groups.contains_key(&key) {
            let members: Vec<_> = group.members().map(|rank| self.job.process(rank?)).collect();
            let is_missing =
                |member: &&Option<Located>| member.is_none_or(|it| forming(it).all(|(.., its)| its != key));
            let missing: Vec<Vertex> =
                members.iter().filter(is_missing).map(|member| self.vertex_of(*member)).collect();
            let all: Vec<Vertex> = members.iter().map(|member| self.vertex_of(*member)).collect();
            let vertices = (!missing.is_empty())
                .then(|| (self.graph.any(Hold::Soft(self.quiet(all.iter().copied())), all), self.graph.all(&missing)));
            self.groups.insert(key, vertices);
        }
        match self.groups[&key] {
            Some((vertex, missing)) => self.wait(call, Need::Group, vertex, missing),
            None => self.local(call),
        }
    }
}

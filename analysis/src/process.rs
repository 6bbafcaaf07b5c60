//! The ways to refer to one process of a system.

use mpitask_protocol::ids::{Gps, JobId, Site, WorldRank};
use mpitask_protocol::snapshot::{Books, Node, Process, World};

/// A process, and where it lives. Keep it small: large jobs copy millions of these.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub(crate) node: &'a Node,
    pub process: &'a Process,
    /// The position among the processes of its job.
    pub position: usize,
}

/// A rank of a named world. Unlike a [`Located`], it may be one that was not heard from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RankRef {
    pub job: JobId,
    pub rank: WorldRank,
}

impl RankRef {
    /// `rank` is among the ranks of all joined worlds.
    pub(crate) fn within(world: World, rank: WorldRank) -> Self {
        Self { job: world.job, rank: WorldRank(rank.0.saturating_sub(world.first)) }
    }
}

/// A site as a module and an offset, which unlike its address are the same in every process.
pub type ModuleOffset<'a> = (&'a [u8], u64);

impl<'a> Located<'a> {
    pub fn books(&self) -> &'a Books {
        &self.process.books
    }

    pub fn job(&self) -> JobId {
        self.node.snapshot.job
    }

    pub fn gps(&self) -> Gps {
        Gps { node: self.node.id, index: self.process.index }
    }

    pub fn host(&self) -> &'a String {
        &self.node.snapshot.host
    }

    /// The world rank, or if the launcher has not told, the index on the node.
    pub fn rank(&self) -> WorldRank {
        self.process.identity.rank.unwrap_or(WorldRank(self.gps().index))
    }

    pub fn rank_ref(&self) -> RankRef {
        RankRef { job: self.job(), rank: self.rank() }
    }

    /// As the program knows the rank, which differs where worlds are joined.
    pub fn in_own_world(&self) -> RankRef {
        self.process.world.map_or(self.rank_ref(), |world| RankRef::within(world, self.rank()))
    }

    pub fn module_offset(&self, site: Site) -> ModuleOffset<'a> {
        self.books().module_of(site).map_or((&[], site.0), |module| (&module.path, site.0.wrapping_sub(module.bias)))
    }
}

//! The host and the libraries that a job runs on.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub builds: Vec<Build>,
    pub ports: Vec<Port>,
    /// Only the ranks' sockets that are in trouble.
    pub sockets: Vec<Socket>,
    /// The host's own, by which the sockets between a job's hosts are told from others.
    pub addresses: Vec<IpAddr>,
}

/// A file that ranks run or have loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub part: Part,
    pub path: String,
    /// The file's build id in hexadecimal, or without one its size, as in `81920 bytes`.
    pub id: String,
    /// The indices of the processes that have the file, ascending.
    pub holders: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Executable,
    Mpi,
    Hwloc,
    Pmix,
    Ucx,
    Libfabric,
}

impl Part {
    /// The library that a file of this name is.
    pub fn of_library(file_name: &str) -> Option<Self> {
        // A wheel renames the libraries that it bundles, as in `libpmix-0a1b2c3d.so.2`.
        let stem = file_name.split_once(".so")?.0.split('-').next()?;
        Some(match stem {
            "libmpi" | "libmpich" | "libmpi_abi" | "libmpi_ibm" => Self::Mpi,
            _ if ["libmpi_cray", "libmpi_gnu", "libmpi_intel", "libmpi_nvidia"]
                .iter()
                .any(|it| stem.starts_with(it)) =>
            {
                Self::Mpi
            }
            "libhwloc" => Self::Hwloc,
            "libpmix" => Self::Pmix,
            "libucp" => Self::Ucx,
            "libfabric" => Self::Libfabric,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Executable => "executable",
            Self::Mpi => "libmpi",
            Self::Hwloc => "hwloc",
            Self::Pmix => "PMIx",
            Self::Ucx => "UCX",
            Self::Libfabric => "libfabric",
        }
    }
}

/// A port of an RDMA device. The fields have the names and values that `ibv_devinfo -v` gives them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub hca_id: String,
    pub port: u32,
    /// Such as `PORT_ACTIVE`.
    pub state: String,
    /// Such as `LINK_UP`.
    pub phys_state: Option<String>,
    /// Such as `4X`.
    pub active_width: Option<String>,
    /// Of each lane, such as `25.0 Gbps`.
    pub active_speed: Option<String>,
    /// `InfiniBand` or `Ethernet`.
    pub link_layer: String,
}

/// A TCP socket whose packets go unanswered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Socket {
    /// The index of the socket's process.
    pub holder: u32,
    /// If not, the socket is connected and its data is not acknowledged.
    pub is_connecting: bool,
    pub local: SocketAddr,
    pub remote: SocketAddr,
    /// The interface that has the local address.
    pub interface: Option<String>,
    /// Since the last acknowledgement.
    pub retransmissions: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_known_by_name_and_their_bindings_are_not() {
        let parts =
            ["libmpi.so.40.30.4", "libmpi_gnu_91.so.12", "libpmix-0a1b2c3d.so.2", "libmpi_mpifh.so.40", "libmpi"];
        assert_eq!(parts.map(Part::of_library), [Some(Part::Mpi), Some(Part::Mpi), Some(Part::Pmix), None, None]);
    }
}

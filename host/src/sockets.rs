//! The ranks' TCP sockets whose packets go unanswered.
//!
//! `procfs` leaves out the count of retransmissions.

use std::collections::HashMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};

use mpitask_protocol::machine::Socket;

use crate::addresses::own_addresses;
use crate::files;

const ESTABLISHED: u32 = 1;
const SYN_SENT: u32 = 2;
/// The most that are reported of one rank, which may have a socket to every other.
const MOST_SOCKETS: usize = 4;

/// `ranks` gives the index and the pid of each rank.
pub fn stuck(ranks: impl Iterator<Item = (u32, u32)>) -> Vec<Socket> {
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let by_inode: HashMap<u64, Socket> = tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect();
    if by_inode.is_empty() {
        return Vec::new();
    }
    let interfaces = own_addresses();
    let of_rank = |(index, pid)| {
        let socket = |(_, target): (_, String)| {
            let socket = by_inode.get(&target.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?)?;
            let interface = interfaces.iter().find(|(_, address)| *address == socket.local.ip());
            Some(Socket { holder: index, interface: interface.map(|(name, _)| name.clone()), ..*socket })
        };
        files::descriptors(pid).filter_map(socket).take(MOST_SOCKETS).collect::<Vec<_>>()
    };
    ranks.flat_map(of_rank).collect()
}

/// The inode and the socket, if the socket is stuck.
fn parse(line: &str) -> Option<(u64, Socket)> {
    let [_, local, remote, state, _, _, retransmissions, _, _, inode, ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (state, retransmissions) = (hex(state)?, hex(retransmissions)?);
    // One lost packet is no trouble. The first repeat of a SYN comes only after a second.
    let is_stuck = state == SYN_SENT && retransmissions >= 1 || state == ESTABLISHED && retransmissions >= 3;
    let (local, remote, is_connecting) = (address(local).filter(|_| is_stuck)?, address(remote)?, state == SYN_SENT);
    Some((inode.parse().ok()?, Socket { holder: 0, is_connecting, local, remote, interface: None, retransmissions }))
}

fn hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}

/// The kernel prints an address as words in the host's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let words = (0..host.len()).step_by(8).map(|at| Some(hex(host.get(at..at + 8)?)?.to_ne_bytes()));
    let bytes = words.collect::<Option<Vec<_>>>()?.concat();
    let old = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let host = old.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(host.to_canonical(), hex(port)? as u16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repeated_retransmissions_count() {
        let line = |address: &str, state, count| {
            parse(&format!(
                " 3: {address}:9C40 {address}:0400 {state} 00000001:00000000 01:000000C8 {count} 1000 0 4242 2"
            ))
        };
        assert_eq!(line("0100000A", "01", "00000001"), None);
        let (inode, socket) = line("0100000A", "02", "00000001").unwrap();
        assert_eq!((inode, socket.is_connecting, socket.remote.to_string()), (4242, true, "10.0.0.1:1024".to_owned()));
        let (_, socket) = line("000080FE000000000000000001000000", "01", "0000000A").unwrap();
        assert_eq!((socket.retransmissions, socket.local.to_string()), (10, "[fe80::1]:40000".to_owned()));
    }
}

//! This host's addresses, and `MPITASK_LISTEN`, which says on which of them a daemon listens for other hosts.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use mpitask_protocol::environment;
use nix::net::if_::InterfaceFlags;

/// The most addresses of one daemon, since a client tries them all.
pub const MOST_ADDRESSES: usize = 8;
const LONGEST_INTERFACE_NAME: usize = 15;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listen {
    Everywhere,
    Off,
    Address(IpAddr),
    Network(IpNet),
    Interface(String),
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.len() <= LONGEST_INTERFACE_NAME
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
        Ok(match (text, text.parse::<IpAddr>(), text.parse()) {
            ("", ..) => Self::Everywhere,
            ("off", ..) => Self::Off,
            (_, Ok(any), _) if any.is_unspecified() => Self::Network(IpNet::new_assert(any, 0)),
            (_, Ok(address), _) => Self::Address(address),
            (.., Ok(network)) => Self::Network(network),
            _ if is_name => Self::Interface(text.to_owned()),
            _ => {
                let forms = "an address, a network like 10.1.0.0/16, an interface like ib0, or off";
                return Err(format!("{} is {text:?}, so daemons listen nowhere; give {forms}", environment::LISTEN));
            }
        })
    }
}

/// This host's addresses, each with the name of its interface.
pub fn own_addresses() -> Vec<(String, IpAddr)> {
    let up = nix::ifaddrs::getifaddrs().into_iter().flatten().filter(|it| it.flags.contains(InterfaceFlags::IFF_UP));
    up.filter_map(|interface| {
        let address = interface.address?;
        let four = address.as_sockaddr_in().map(|it| it.ip().into());
        // A link-local address means nothing without the client's own interface.
        let six = address.as_sockaddr_in6().map(|it| it.ip()).filter(|it| !it.is_unicast_link_local());
        Some((interface.interface_name, four.or(six.map(IpAddr::V6))?))
    })
    .collect()
}

impl Listen {
    pub fn from_environment() -> Result<Self, String> {
        std::env::var_os(environment::LISTEN).unwrap_or_default().to_string_lossy().parse()
    }

    /// The addresses among `own` that the setting allows, IPv4 first.
    pub fn among(&self, own: Vec<(String, IpAddr)>) -> Vec<IpAddr> {
        let allows = |(interface, address): &(String, IpAddr)| match self {
            Self::Everywhere => !address.is_loopback(),
            Self::Network(network) => network.contains(address) && (network.prefix_len() > 0 || !address.is_loopback()),
            Self::Interface(name) => name == interface,
            Self::Off | Self::Address(_) => false,
        };
        let mut addresses: Vec<IpAddr> = own.into_iter().filter(allows).map(|(_, address)| address).collect();
        addresses.extend(if let Self::Address(address) = self { Some(*address) } else { None });
        addresses.sort_by_key(IpAddr::is_ipv6);
        addresses.truncate(MOST_ADDRESSES);
        addresses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_picks_its_addresses() {
        let own = [("lo", "127.0.0.1"), ("ib0", "fd00::5"), ("eth0", "10.0.0.5"), ("ib0", "10.1.0.5")];
        let own = own.map(|(name, address)| (name.to_owned(), address.parse().unwrap()));
        for (text, expected) in [
            ("", "[10.0.0.5, 10.1.0.5, fd00::5]"),
            ("0.0.0.0", "[10.0.0.5, 10.1.0.5]"),
            ("off", "[]"),
            ("127.0.0.2", "[127.0.0.2]"),
            ("10.1.0.0/16", "[10.1.0.5]"),
            ("ib0", "[10.1.0.5, fd00::5]"),
            ("ib1", "[]"),
        ] {
            assert_eq!(format!("{:?}", text.parse::<Listen>().unwrap().among(own.to_vec())), expected);
        }
        assert!(
            ["10.1.0", "10.1.0.0/33", "10.0.0.5:80", "ib0,ib1", "\x1b"].iter().all(|it| it.parse::<Listen>().is_err())
        );
    }
}

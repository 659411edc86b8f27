//! Serving one room: the machine's address on its network, and a link that phones can scan.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};

/// How the names of the interfaces of containers, virtual machines and tunnels begin.
const VIRTUAL: [&str; 13] = [
    "br-",
    "bridge",
    "cni",
    "docker",
    "lx",
    "tailscale",
    "tun",
    "utun",
    "vbox",
    "veth",
    "virbr",
    "vmnet",
    "wg",
];

/// Where others on the network find a node that listens at `address`.
pub fn lan_origin(mut address: SocketAddr) -> Result<String> {
    ensure!(
        !address.ip().is_loopback(),
        "--lan cannot listen on loopback; leave out --listen, or give --listen 0.0.0.0:{}",
        address.port()
    );
    if address.ip().is_unspecified() {
        let best = own_addresses()?.into_iter().next();
        address.set_ip(best.context("--lan found no network; connect this machine to one")?.into());
    }
    Ok(format!("http://{address}"))
}

/// A line on the addresses that the link does not name, since the choice among them is a guess.
pub fn other_addresses(address: SocketAddr) -> Option<String> {
    let others: Vec<_> = own_addresses().ok()?.iter().skip(1).map(ToString::to_string).collect();
    (address.ip().is_unspecified() && !others.is_empty()).then(|| {
        let (others, port) = (others.join(", "), address.port());
        format!("This machine also has {others}. To use one of those, add --listen ADDRESS:{port}")
    })
}

/// Read from the system's table of interfaces, so no packet is sent and no route to the internet is needed.
fn own_addresses() -> Result<Vec<Ipv4Addr>> {
    let interfaces = if_addrs::get_if_addrs().context("cannot list this machine's addresses")?;
    let up = interfaces.into_iter().filter(if_addrs::Interface::is_oper_up);
    Ok(likeliest_first(up.map(|interface| (interface.ip(), interface.name))))
}

fn likeliest_first(interfaces: impl Iterator<Item = (IpAddr, String)>) -> Vec<Ipv4Addr> {
    let usable = |(ip, name): (IpAddr, String)| match ip {
        IpAddr::V4(ip) if !ip.is_loopback() => Some((ip, name.to_ascii_lowercase())),
        _ => None,
    };
    let mut found: Vec<_> = interfaces.filter_map(usable).collect();
    found.sort_by_key(|(ip, name)| {
        (ip.is_link_local(), VIRTUAL.iter().any(|start| name.starts_with(start)), !ip.is_private())
    });
    found.into_iter().map(|(ip, _)| ip).collect()
}

/// The rows of a QR code. Its light modules are the ones drawn, as most terminals are dark.
pub fn qr_code(text: &str) -> Vec<String> {
    let Ok(code) = QrCode::with_error_correction_level(text, EcLevel::L) else { return Vec::new() };
    let picture = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    picture.lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_private_network_comes_before_bridges_and_tunnels() {
        let interfaces = [
            ("127.0.0.1", "lo"),
            ("169.254.3.4", "eth1"),
            ("172.17.0.1", "docker0"),
            ("2001:db8::7", "wlan0"),
            ("192.0.2.2", "eth0"),
            ("192.168.1.5", "wlan0"),
        ];
        let found =
            likeliest_first(interfaces.iter().map(|(ip, name)| (ip.parse().unwrap(), name.to_string())));
        let found: Vec<_> = found.iter().map(ToString::to_string).collect();
        assert_eq!(found, ["192.168.1.5", "192.0.2.2", "172.17.0.1", "169.254.3.4"]);
    }
}

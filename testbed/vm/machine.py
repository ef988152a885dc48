"""QEMU's command line. The processor is emulated, and the guest reaches nothing but the ports that are forwarded."""

from testbed.images import debian
from testbed.vm.disk import SETTINGS

HOST = "10.0.2.100"
"""The guest's address for the ports of the host's loopback that it may reach."""


def qemu_command(folder, *, to_host, to_guest):
    """`to_host` lists ports of the host's loopback. `to_guest` maps such ports to the guest's."""
    debian.require({"qemu-system-x86_64": "qemu-system-x86", "socat": "socat"})
    network = [
        "user,id=net,restrict=on,ipv6=off",
        *(f"guestfwd=tcp:{HOST}:{port}-cmd:socat - TCP:127.0.0.1:{port}" for port in to_host),
        *(f"hostfwd=tcp:127.0.0.1:{outer}-:{inner}" for outer, inner in to_guest.items()),
    ]
    kernel = f"root=/dev/vda rw init={SETTINGS}/init console=ttyS0 quiet net.ifnames=0 mitigations=off panic=-1"
    return [
        *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
        *("-accel", "tcg,tb-size=1024", "-machine", "q35", "-cpu", "Westmere", "-smp", "2", "-m", "6144"),
        *("-kernel", folder / "vmlinuz", "-initrd", folder / "initrd.img", "-append", kernel),
        *("-drive", f"file={folder / 'disk'},format=raw,if=virtio,cache=unsafe"),
        *("-netdev", ",".join(network), "-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"),
    ]

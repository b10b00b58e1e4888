"""Hosts in Linux namespaces, on a bridge that has no route to any other network."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
NAMESPACE_OPTIONS = ["--net", "--mount", "--uts", "--ipc", "--pid"]
HOST_NAMES = ("switch", "spark-head", "spark-node", "ray-head", "ray-node1", "ray-node2")
# From the documentation range of RFC 5737.
ADDRESSES = {name: f"192.0.2.{number}" for number, name in enumerate(HOST_NAMES, 1)}
MAX_PRINTED_LOG_LINES = 20
# The host's PID 1. It exits at the end of its input, so no process of a host outlives pytest.
INIT_SCRIPT = """
name=$1 disk=$2
shift 2
for directory; do
    mkdir -p "$disk${directory#/tmp}"
    mount --bind "$directory" "$disk${directory#/tmp}"
done
mount --rbind "$disk" /tmp
mount -t tmpfs tmpfs /dev/shm
mount --bind /tmp/hosts /etc/hosts
if [[ -e /etc/resolv.conf ]]; then mount --bind /dev/null /etc/resolv.conf; fi
echo "$name" >/proc/sys/kernel/hostname
ip link set lo up
echo ready
read -r
"""


def can_create_hosts():
    if not all(map(shutil.which, ("ip", "nsenter", "unshare"))):
        return False
    command = ["unshare", *NAMESPACE_OPTIONS, "true"]
    return subprocess.run(command, capture_output=True).returncode == 0


class Command:
    """A process on a host. Its stdout and stderr go to `log_path`."""

    def __init__(self, arguments, variables, log_path):
        self._log_path, self._start_time = log_path, time.strftime("%X")
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(
                arguments,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def read_output(self):
        return self._log_path.read_text(errors="replace")

    def print_log(self):
        """Print the end of the output, if there is any."""
        if lines := self.read_output().splitlines()[-MAX_PRINTED_LOG_LINES:]:
            write_time = time.strftime("%X", time.localtime(self._log_path.stat().st_mtime))
            print(f"--- {self._log_path}: started {self._start_time}, last written {write_time}")
            print(*(line[:300] for line in lines), sep="\n")

    def wait_until(self, condition):
        """Fail if the process exits before `condition` holds. pytest-timeout bounds the wait."""
        while True:
            has_exited = self._process.poll() is not None
            if condition():
                return
            assert not has_exited, self.read_output()
            time.sleep(0.1)

    def wait_for_output(self, text):
        self.wait_until(lambda: text in self.read_output())

    def wait_for_success(self):
        """Return the output."""
        assert self._process.wait() == 0, self.read_output()
        return self.read_output()


class Host:
    """Has its own network stack, processes and host name. Its /tmp is the directory `disk`."""

    def __init__(self, name, disk, shared_directory, variables):
        self.name, self.address, self.disk = name, ADDRESSES[name], disk
        self._variables = variables | {"HOME": "/tmp/home", "TMPDIR": "/tmp"}
        self._commands = []
        (disk / "home").mkdir(parents=True)
        entries = {"localhost": "127.0.0.1"} | ADDRESSES
        (disk / "hosts").write_text("".join(f"{ip} {host}\n" for host, ip in entries.items()))
        # The new /tmp would hide these, if they are under the real one.
        paths = map(Path, (ROOT, sys.prefix, sys.base_prefix, shared_directory))
        mounts = [path for path in paths if path.is_relative_to("/tmp") and not path.is_symlink()]
        command = ["unshare", *NAMESPACE_OPTIONS, "--kill-child", "--mount-proc"]
        self._unshare = subprocess.Popen(
            [*command, "bash", "-euc", INIT_SCRIPT, "init", name, disk, *mounts],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._unshare.stdout.readline() == b"ready\n"
        [self.init_process] = psutil.Process(self._unshare.pid).children()

    def start_command(self, script, **variables):
        """Start the shell `script` in the repository's root."""
        arguments = ["nsenter", f"--target={self.init_process.pid}", *NAMESPACE_OPTIONS]
        arguments += ["bash", "-euc", f'cd "$0"; {script}', ROOT]
        variables = self._variables | {name: str(value) for name, value in variables.items()}
        log_path = self.disk / f"command-{len(self._commands)}.log"
        self._commands.append(Command(arguments, variables, log_path))
        return self._commands[-1]

    def run_command(self, script, **variables):
        return self.start_command(script, **variables).wait_for_success()

    def print_logs(self):
        for command in self._commands:
            command.print_log()

    def create_server(self, port):
        """Return a socket that listens on this host, for a server in the calling process."""

        def create_in_namespace():
            with Path(f"/proc/{self.init_process.pid}/ns/net").open("rb") as namespace:
                os.setns(namespace, os.CLONE_NEWNET)  # affects only this thread
            return socket.create_server((self.address, port))

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(create_in_namespace).result()

    def kill(self):
        """End the host's PID 1, upon which the kernel sends SIGKILL to all its processes."""
        self._unshare.stdin.close()
        self._unshare.wait()


class Network:
    """All hosts mount `shared_directory`, and have the environment `variables`."""

    def __init__(self, directory, variables):
        self.shared_directory = directory / "shared"
        self.shared_directory.mkdir()
        self._directory, self._variables, self._hosts = directory, variables, []
        self.switch = self._create_host("switch")
        self.switch.run_command("ip link add eth0 type bridge")
        self._configure_interface(self.switch)

    def add_host(self, name):
        host = self._create_host(name)
        # PIDs are those of this process's namespace, so only the network namespace is entered.
        peer = ["peer", "name", "eth0", "netns", str(host.init_process.pid)]
        command = ["nsenter", f"--target={self.switch.init_process.pid}", "--net"]
        subprocess.run([*command, "ip", "link", "add", name, "type", "veth", *peer], check=True)
        self.restore_link(host)
        self._configure_interface(host)
        return host

    def cut_link(self, host):
        """Drop all packets to and from `host`. Neither end of a connection is notified."""
        self.switch.run_command(f"ip link set {host.name} nomaster")

    def restore_link(self, host):
        self.switch.run_command(f"ip link set {host.name} master eth0 up")

    def close(self):
        """Print the logs, which pytest displays if the test failed, and kill all hosts."""
        for host in reversed(self._hosts):
            host.print_logs()
            host.kill()

    def _create_host(self, name):
        host = Host(name, self._directory / name, self.shared_directory, self._variables)
        self._hosts.append(host)
        return host

    def _configure_interface(self, host):
        # An explicit MAC address, because a bridge otherwise changes its own as ports come and go.
        mac_address = f"02:00:00:00:00:{len(self._hosts):02x}"
        host.run_command(
            f"ip address add {host.address}/24 dev eth0; ip link set eth0 address {mac_address} up"
        )

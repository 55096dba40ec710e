"""A throw-away SLURM of one node with one stand-in GPU, for `make test-slurm`.

It needs root and Debian's slurm-wlm, munge and iproute2. It lives in a network namespace with nothing but loopback, so
it is unreachable from outside, and its jobs are as offline as a compute node.
"""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from studies import ENV


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


class Cluster:
    def __init__(self, folder, namespace):
        # `ip netns exec` would hide /sys/fs/cgroup, which slurmd needs.
        self.enter = ["nsenter", f"--net=/run/netns/{namespace}"]
        self.env = ENV | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{folder}/bin:{ENV['PATH']}"}

    def start(self, *words, log):
        with Path(log).open("w") as file:
            return subprocess.Popen([*self.enter, *map(str, words)], env=self.env, stdout=file, stderr=file)

    def ask(self, *words):
        return subprocess.run([*self.enter, *words], env=self.env, capture_output=True, text=True, check=False).stdout

    def jobs(self, state, columns="%i"):
        return self.ask("squeue", "--noheader", "--states", state, "--format", columns).splitlines()


def _configure(folder):
    settings = {
        "ClusterName": "da4icl",
        "SlurmctldHost": "localhost",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",  # no cgroups in a container
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SchedulerParameters": "batch_sched_delay=0",
        "MinJobAge": 3600,
        "GresTypes": "gpu",
        "NodeName": "localhost CPUs=4 RealMemory=16000 Gres=gpu:a100:1",
        "PartitionName": "gpu Nodes=ALL Default=YES",
    }
    (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (folder / "gres.conf").write_text("Name=gpu Type=a100 File=/dev/null\n")
    (folder / "bin").mkdir()
    (folder / "spool").mkdir()
    # Within a job Snakemake clears the SLURM_ variables, and these programs then would not find this cluster.
    for name in ("srun", "sbatch", "squeue", "scancel", "scontrol", "sinfo"):
        # SLURM shows one node whether or not one was asked for.
        noting = 'echo "$@" >> sbatch.log\n' if name == "sbatch" else ""
        program = folder / "bin" / name
        finding = f"export SLURM_CONF={folder}/slurm.conf"
        program.write_text(f'#!/bin/sh\n{finding}\n{noting}exec {shutil.which(name)} "$@"\n')
        program.chmod(0o755)


@contextmanager
def running_cluster():
    namespace = f"da4icl-{os.getpid()}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)  # munged insists
        subprocess.run(["ip", "netns", "add", namespace], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", namespace], check=True)
        cluster = Cluster(folder, namespace)
        cluster.ask("ip", "link", "set", "lo", "up")
        cluster.ask("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # name look-ups need an address besides .1
        _configure(folder)
        cluster.ask("mungekey", "--create", "--keyfile", str(folder / "key"))
        files = {"key-file": "key", "socket": "munge", "pid-file": "munged.pid", "seed-file": "seed"}
        daemons = [
            (
                ["munged", "--foreground", *(f"--{flag}={folder / name}" for flag, name in files.items())],
                (folder / "munge").exists,
            ),
            (["slurmctld", "-D"], lambda: "UP" in cluster.ask("scontrol", "ping")),
            (["slurmd", "-D", "-N", "localhost"], lambda: cluster.ask("sinfo", "-h", "-o", "%t").strip() == "idle"),
        ]
        for words, is_up in daemons:
            daemon = stack.enter_context(cluster.start(*words, log=folder / f"{words[0]}.log"))
            stack.callback(daemon.terminate)
            try:
                wait_for(is_up, 20)
            except AssertionError:
                raise RuntimeError((folder / f"{words[0]}.log").read_text()) from None
        stack.callback(wait_for, lambda: not cluster.jobs("PD,R,CG"))
        stack.callback(cluster.ask, "scancel", "--partition", "gpu")
        yield cluster

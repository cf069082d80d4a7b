#!/usr/bin/env python3
# fmt: off
#SBATCH --job-name=osls
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=12:00:00
# fmt: on
"""Run an osls command on Dask workers that are Slurm jobs, and exit with its code.

    sbatch cluster/slurm_job.py --interface ib0 --jobs 8 -- estimate model.osls /data/target -o shares.json

This job holds the scheduler and the command. Start it in a folder that every node shares, with the environment of
osls-dask[slurm] active. Other users can reach the nodes, so the cluster speaks TLS, with a key made for this run.
"""

import argparse
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from dask.utils import parse_timedelta
from dask_jobqueue import SLURMCluster
from distributed import Security

# As parts of a worker job's wall time. Its successor joins the queue first, so that there is a worker to hand results
# to; then its workers leave one by one, between 70% and 90%, before Slurm would kill them.
SUCCESSOR, LIFETIME, STAGGER = 0.6, 0.8, 0.1
ROUNDS_OF_FAILURE = 3
WORKERS_A_GPU = 4  # at most. They share the card, since a solve holds its process's GIL


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("slurm_job.py", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--interface", required=True, help="the network that joins the nodes, such as ib0 or eth0")
    add("--jobs", type=positive, default=4, help="worker jobs (4)")
    add("--cores", type=positive, default=8, help="cores of each worker job (8)")
    add("--memory", help="memory of each worker job, such as 32GiB (2 GiB a core)")
    add("--walltime", type=duration, default="1h", help="of each worker job, such as 30m (1h)")
    add("--gpu", action="store_true", help="each job gets one GPU, which up to four workers share")
    add("--sbatch", action="append", default=[], metavar="FLAG", help="for worker jobs: --sbatch=--partition=gpu")
    add("--logs", type=Path, default="osls-logs", help="a shared folder for the workers' logs (osls-logs)")
    add("command", nargs="+", help="after --, the arguments of osls")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def duration(text: str) -> float:
    with suppress(ValueError, KeyError, IndexError):
        if text[-1].isalpha() and (seconds := parse_timedelta(text)) > 0:  # Slurm and Dask read a bare number apart
            return seconds
    raise argparse.ArgumentTypeError("give a number and a unit, such as 30m or 2h")


def stop(message: str, code: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(code)


def make_certificate(folder: str) -> str:
    """One PEM file, which is the authority, the certificate and the key of every member."""
    made, path = Security.temporary(), Path(folder, "cluster.pem")
    path.write_text(made.tls_client_cert + made.tls_client_key)
    return str(path)


def start_scheduler(args: argparse.Namespace, pem: str) -> SLURMCluster:
    files = {f"tls_{role}_{part}": pem for role in ("client", "scheduler", "worker") for part in ("cert", "key")}
    return SLURMCluster(
        job_name=f"osls-worker-{os.environ.get('SLURM_JOB_ID', os.getpid())}",
        cores=args.cores,
        processes=min(max(args.cores // 2, 1), WORKERS_A_GPU) if args.gpu else args.cores,
        memory=args.memory or f"{2 * args.cores}GiB",
        walltime=str(math.ceil(args.walltime / 60)),
        job_extra_directives=[*(["--gres=gpu:1"] if args.gpu else []), *args.sbatch],
        worker_extra_args=[
            f"--lifetime={LIFETIME * args.walltime:.0f}s",
            f"--lifetime-stagger={STAGGER * args.walltime:.0f}s",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ],
        interface=args.interface,
        security=Security(tls_ca_file=pem, **files),
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        log_directory=str(args.logs),
    )


class WorkerJobs:
    """Keeps the jobs up to number. Slurm is asked, as Dask cannot tell a job that waits from one that failed."""

    def __init__(self, cluster: SLURMCluster, args: argparse.Namespace) -> None:
        self.cluster, self.args = cluster, args
        self.running_since: dict[str, float] = {}
        self.failures = 0

    def top_up(self) -> None:
        cluster, now = self.cluster, time.monotonic()
        asked = ["squeue", "--me", "--noheader", "--format=%i %T", f"--name={cluster.job_name}"]
        queue = subprocess.run(asked, stdout=subprocess.PIPE, text=True)
        if queue.returncode:  # the controller is busy; the next look will do
            return
        states = dict(line.split() for line in queue.stdout.splitlines())
        self.running_since = {job: self.running_since.get(job, now) for job in states if states[job] == "RUNNING"}
        ids = {name: getattr(cluster.workers.get(name), "job_id", None) for name in cluster.worker_spec}
        ended = [name for name, job in ids.items() if job not in states]
        old = [job for job, since in self.running_since.items() if now - since > SUCCESSOR * self.args.walltime]

        self.failures = 0 if cluster.scheduler.workers else self.failures + len(ended)
        if self.failures >= ROUNDS_OF_FAILURE * self.args.jobs:
            stop(f"{self.failures} worker jobs in a row ended, and no worker is left. See {self.args.logs}.", 1)
        for _ in range(self.args.jobs + len(old) - (len(ids) - len(ended))):
            cluster.worker_spec.update(cluster.new_worker_spec())
        try:
            cluster.sync(cluster.scale_down, ended)  # which also submits the new jobs, and waits for their ids
        except RuntimeError as error:  # a job with no id counts as ended at the next look
            print(f"A worker job was not submitted, and will be tried again. {error}", file=sys.stderr)


def run(cluster: SLURMCluster, args: argparse.Namespace, pem: str) -> int:
    trial = subprocess.run(["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True)
    if trial.returncode:
        stop(f"Slurm refuses the worker jobs. Change --cores, --memory, --walltime or --sbatch.\n{trial.stderr}", 2)
    env = {
        "OSLS_WAIT_SECONDS": "inf",  # for workers in the queue; this job's own time limit bounds it
        **os.environ,
        **{f"DASK_DISTRIBUTED__COMM__TLS__{name}": pem for name in ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")},
        "DASK_SCHEDULER_ADDRESS": cluster.scheduler_address,
    }
    jobs = WorkerJobs(cluster, args)
    with subprocess.Popen([sys.executable, "-m", "osls_dask", *args.command], env=env) as command:
        try:
            while command.poll() is None:
                jobs.top_up()
                with suppress(subprocess.TimeoutExpired):
                    command.wait(min(30, max(1, args.walltime / 60)))
        finally:
            command.terminate()
    return command.returncode if command.returncode >= 0 else 128 - command.returncode


def main() -> int:
    args = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM):  # unwind, which cancels the worker jobs
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    args.logs = args.logs.resolve()
    if any(character.isspace() for character in str(args.logs)):  # dask-jobqueue quotes nothing in its job scripts
        stop(f"The path {args.logs} has a space in it. Give --logs a folder without one.", 2)
    args.logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tls-", dir=args.logs) as private:
        pem = make_certificate(private)
        try:
            cluster = start_scheduler(args, pem)
        except (ValueError, RuntimeError) as error:
            stop(f"Check --interface and --memory. {error}", 2)
        with cluster:
            return run(cluster, args, pem)


if __name__ == "__main__":
    sys.exit(main())

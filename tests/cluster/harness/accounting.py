"""Gives a running sandbox a real slurmdbd on a private MariaDB."""

import contextlib
import os
import pwd
import socket
import subprocess
from collections.abc import Iterator, Sequence

from tpuslice_sandbox.installation import SYSTEM_PATH
from tpuslice_sandbox.ports import is_listening, reserve_ports
from tpuslice_sandbox.slurm_config import daemon_address
from tpuslice_sandbox.waiting import wait_until

from .machines import terminate
from .sandbox import Sandbox


@contextlib.contextmanager
def server(sandbox: Sandbox, name: str, *argv: object, **env: str) -> Iterator[None]:
    """Runs a daemon beside the sandbox's own, with its output among their logs."""
    variables = {**sandbox.env, "PATH": f"{sandbox.env['PATH']}:{SYSTEM_PATH}", **env}
    with (sandbox.dir / f"log/{name}.log").open("a") as log:
        process = subprocess.Popen(
            [str(word) for word in argv], env=variables, stdout=log, stderr=log, cwd=sandbox.dir
        )
    try:
        yield
    finally:
        process.kill()
        process.wait()


def add_to_slurm_conf(sandbox: Sandbox, lines: Sequence[str]) -> None:
    with (sandbox.dir / "slurm.conf").open("a") as conf:
        conf.writelines(f"{line}\n" for line in lines)


@contextlib.contextmanager
def accounting(sandbox: Sandbox, slurm_conf: Sequence[str]) -> Iterator[None]:
    """Restarts slurmctld with accounting on, and with the further lines of slurm_conf."""
    me = pwd.getpwuid(os.getuid()).pw_name
    lease = reserve_ports(1)
    data, database_socket = sandbox.dir / "database", sandbox.dir / "database.socket"
    data.mkdir()
    (sandbox.dir / "slurmdbd.conf").touch(0o600)
    (sandbox.dir / "slurmdbd.conf").write_text(f"""
        AuthInfo=socket={sandbox.control.layout.munge_socket}
        CommunicationParameters=NoInAddrAny
        DbdHost={socket.gethostname().partition(".")[0]}
        DbdAddr={daemon_address()}
        DbdPort={lease.ports[0]}
        PidFile={sandbox.dir / "slurmdbd.pid"}
        SlurmUser={me}
        StorageType=accounting_storage/mysql
        StorageHost=localhost
    """)
    common = ["--no-defaults", f"--datadir={data}", f"--user={me}", "--innodb-log-file-size=16M"]
    # slurmdbd inherits limits through stored procedures, which need the system tables.
    sandbox.run("mariadb-install-db", *common, "--skip-test-db", "--skip-name-resolve")
    mariadb = [
        *("mariadbd", *common, f"--socket={database_socket}"),
        *("--skip-networking", "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0"),
    ]
    with contextlib.ExitStack() as stack:
        for claim in lease.claims:
            stack.enter_context(claim)
        stack.enter_context(server(sandbox, "mariadb", *mariadb))
        wait_until(lambda: "ready for connections" in sandbox.log("mariadb"), "MariaDB")
        stack.enter_context(
            server(sandbox, "slurmdbd", "slurmdbd", "-D", MYSQL_UNIX_PORT=str(database_socket))
        )
        wait_until(lambda: is_listening(daemon_address(), lease.ports[0]), "slurmdbd")
        sandbox.stop_daemon("slurmctld")
        storage = [
            "AccountingStorageType=accounting_storage/slurmdbd",
            f"AccountingStorageHost={daemon_address()}",
            f"AccountingStoragePort={lease.ports[0]}",
            f"AccountingStoragePass={sandbox.control.layout.munge_socket}",
        ]
        add_to_slurm_conf(sandbox, [*storage, *slurm_conf])
        sandbox.run("sacctmgr", "-i", "add", "cluster", "sandbox")
        if me != "root":
            sandbox.run("sacctmgr", "-i", "add", "user", me, "account=root")
        # The cluster's id now comes from the database.
        (sandbox.dir / "state/clustername").unlink(missing_ok=True)
        sandbox.start_daemon("slurmctld")
        # Once killed, a newer slurmctld needs the usage files that only a clean stop writes.
        terminate(sandbox.control, "slurmctld")
        sandbox.start_daemon("slurmctld")
        yield

"""A real MariaDB server. With `AD_TEST_MYSQLD=PATH` it is Oracle's MySQL instead."""

import os
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pymysql
from pymysql.constants import CLIENT

from tests.support.outside import need_server
from tests.support.servers import free_port, wait_for

ORACLE = os.environ.get("AD_TEST_MYSQLD")


def connect(**options):
    flag = CLIENT.MULTI_STATEMENTS
    return pymysql.connect(autocommit=True, client_flag=flag, ssl_disabled=True, **options)


def run(connection, sql):
    """The rows of the last statement."""
    with connection.cursor() as cursor:
        cursor.execute(sql)
        rows = cursor.fetchall()
        while cursor.nextset():
            rows = cursor.fetchall()
        return list(rows)


@dataclass
class MySql:
    port: int
    root: pymysql.Connection

    def __call__(self, sql):
        return run(self.root, sql)


@contextmanager
def mysql_server(folder):
    port, path = free_port(), str(folder / "sock")
    options = ["--no-defaults", f"--datadir={folder / 'data'}"]
    options += ["--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if not os.getuid() else [])]
    if program := ORACLE:
        options += ["--mysqlx=0", "--skip-log-bin"]
        install = [program, *options, "--initialize-insecure"]
    else:
        program = need_server("mariadbd", "/usr/sbin", os.environ["PATH"])
        options += ["--innodb-log-file-size=8M", "--debug-no-sync"]
        install = [need_server("mariadb-install-db"), *options, "--skip-test-db"]
        install += ["--auth-root-authentication-method=normal"]
    subprocess.run(install, check=True, capture_output=True)

    def root():
        assert server.poll() is None
        with suppress(pymysql.OperationalError):
            return connect(unix_socket=path, user="root")

    argv = [program, *options, f"--socket={path}", f"--port={port}", "--bind-address=127.0.0.1"]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as server:
        try:
            with wait_for(root) as connection:
                yield MySql(port, connection)
        finally:
            server.kill()

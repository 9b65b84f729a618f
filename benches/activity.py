#!/usr/bin/env python3
"""Time the activity page with 100 runs stored and with 100,000, for people who may read all, few or none of them.

Each person signs in to a real `grappy serve`, through a stand-in for GitHub. The two servers are asked in turn.
"""

from __future__ import annotations

import csv
import http.client
import io
import json
import random
import re
import secrets
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from urllib.parse import parse_qs, urlsplit

from measure import argument_parser, grappy_env, print_table, progress

DAY = 86_400_000
# The number of runs, and the days that they are spread over.
SIZES = ((100, 30), (100_000, 365))
COLUMNS = (
    "id, repo_key, issue, command, targets, requester, created_at, updated_at, head_seq, status, attainment, "
    "cost_micros, title, words"
)
# The command, the status, the attainment, and how many runs in 100 are so.
KINDS = (
    ("fix", "pr_opened", "reached", 35),
    ("fix", "escalated", "missed", 20),
    ("fix", "needs_approval", "open", 12),
    ("fix", "rejected", "missed", 8),
    ("repro", "reproduced", "reached", 10),
    ("verify", "verified", "reached", 10),
    ("verify", "refused", "missed", 5),
)
RARE_WORD = "zebra"


@dataclass(frozen=True)
class Server:
    address: str
    cookies: Mapping[str, str]
    # Where a page begins that has 95% of the runs before it.
    deep: str


def runs(count: int, days: int, repositories: int) -> list[tuple[object, ...]]:
    """Oldest first. The nth repository has 1/n as many as the first, and only the oldest run has the rare word."""
    pick, now = random.Random(1), int(time.time() * 1000)
    vocabulary = ["".join(pick.choices("abcdefghijklmnop", k=7)) for _ in range(3000)]
    repos = pick.choices(range(1, repositories + 1), [1 / n for n in range(1, repositories + 1)], k=count)
    kinds = pick.choices(KINDS, [share for *_, share in KINDS], k=count)
    rows: list[tuple[object, ...]] = []
    for number, (repo, (command, status, attainment, _)) in enumerate(zip(repos, kinds)):
        run, at = f"{pick.getrandbits(48):012x}", now - days * DAY * (count - number) // count
        title = " ".join(pick.sample(vocabulary, 4)) + (f" {RARE_WORD}" if number == 0 else "")
        target = "tests/test_{}.py::test_{}".format(*pick.sample(vocabulary, 2))
        words = dict.fromkeys(re.findall("[a-z0-9]+", f"{run} {command} acme repo{repo} {number} ann {title} {target}"))
        asked = (run, f"github:{repo}", number, command, json.dumps([target]), "github:ann", at, at, 1)
        rows.append((*asked, status, attainment, pick.randrange(200_000), title, f" {' '.join(words)} "))
    return rows


def psql(url: str, command: str, data: str = "") -> None:
    subprocess.run(["psql", "-qX", "-v", "ON_ERROR_STOP=1", url, "-c", command], input=data, text=True, check=True)


def store(url: str, repositories: int, rows: list[tuple[object, ...]]) -> None:
    """Only the rows that lists are read from. The database's own triggers do the rest."""
    repos = ", ".join(f"('github:{n}', 'acme/repo{n}', 1)" for n in range(1, repositories + 1))
    installed = f"INSERT INTO github_installations VALUES (1, 'acme', 0); INSERT INTO repos VALUES {repos};"
    if url.startswith("sqlite:"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:"))) as database, database:
            database.executescript(f"PRAGMA cache_size = -500000; {installed}")
            database.executemany(f"INSERT INTO change_runs ({COLUMNS}) VALUES ({', '.join('?' * len(rows[0]))})", rows)
    else:
        table = io.StringIO()
        csv.writer(table).writerows(rows)
        psql(url, installed)
        psql(url, f"COPY change_runs ({COLUMNS}) FROM STDIN (FORMAT csv)", table.getvalue())
        psql(url, "VACUUM ANALYZE")


@contextmanager
def github(readable: Mapping[str, range]) -> Iterator[str]:
    """A sign-in's code is the person's name, and so is the token that it is traded for."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.answer({"access_token": next(name for name in readable if name in body), "token_type": "bearer"})

        def do_GET(self) -> None:
            name, path = self.headers["Authorization"].split()[-1], urlsplit(self.path).path
            account = {"id": 1, "login": "acme", "type": "Organization"}
            if path.endswith("/repositories"):
                repos = [{"id": n, "full_name": f"acme/repo{n}", "owner": account} for n in readable[name]]
                self.answer({"total_count": len(repos), "repositories": repos})
            elif path.endswith("/installations"):
                self.answer({"total_count": 1, "installations": [{"id": 1, "account": account}]})
            else:
                self.answer({"id": len(readable[name]) + 1, "login": name})

        def answer(self, value: object) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def get(connection: http.client.HTTPConnection, path: str, cookie: str) -> tuple[http.client.HTTPResponse, str]:
    connection.request("GET", path, headers={"Cookie": cookie})
    response = connection.getresponse()
    return response, response.read().decode()


def sign_in(address: str, name: str) -> str:
    def cookies(response: http.client.HTTPResponse) -> str:
        return "; ".join(cookie.split(";")[0] for cookie in response.headers.get_all("Set-Cookie", []))

    with closing(http.client.HTTPConnection(address)) as connection:
        leaving, _ = get(connection, "/auth/sign-in", "")
        (state,) = parse_qs(urlsplit(leaving.headers["Location"]).query)["state"]
        return cookies(get(connection, f"/auth/callback?code={name}&state={state}", cookies(leaving))[0])


@contextmanager
def serving(grappy: Path, env: Mapping[str, str]) -> Iterator[str]:
    command = [str(grappy), "serve", "--workers=0", "--poll-seconds=0", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            found = (re.search(r"listening on http://([0-9.:]+)", line) for line in server.stderr)
            address = next(match[1] for match in found if match)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield address
        finally:
            server.terminate()


def compare(servers: list[Server], person: str, query: str, rounds: int) -> list[str]:
    """The runs on each page, the medians, and their ratio."""
    times: list[list[float]] = [[] for _ in servers]
    shown = [0 for _ in servers]
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(http.client.HTTPConnection(it.address))) for it in servers]
        for _ in range(rounds):
            for index, server in enumerate(servers):
                start = time.perf_counter()
                response, page = get(connections[index], f"/?{query.format(server.deep)}", server.cookies[person])
                times[index].append(time.perf_counter() - start)
                if response.status != 200 or "<h1>Activity" not in page:
                    raise RuntimeError(f"that is not the activity page:\n{page}")
                shown[index] = page.count('href="/runs/')
    small, large = map(median, times)
    return [" and ".join(map(str, shown)), f"{small * 1000:.2f}", f"{large * 1000:.2f}", f"{large / small:.2f}"]


def main() -> None:
    parser = argument_parser(__doc__, rounds=101)
    parser.add_argument("--postgres", metavar="URL", help="a superuser's URL; needs psql (default: use SQLite)")
    parser.add_argument("--repositories", type=int, default=20)
    args = parser.parse_args()
    readable = {
        "reads-all": range(1, args.repositories + 1),
        "reads-few": range(2, 5),
        "reads-none": range(0),
    }
    views = {
        "first page": "",
        "deep page": "before={}",
        "one repository": "repository=acme/repo2",
        "a status": "status=escalated",
        "still working": "status=working",
        "a command": "command=verify",
        "filters that match nothing": "command=verify&status=pr_opened",
        "a word of every run": "q=tests",
        "a word of one run": f"q={RARE_WORD}",
        "both words": f"q=tests+{RARE_WORD}",
        "a word, and filters that match nothing": "q=tests&command=verify&status=pr_opened",
    }
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run(["openssl", "genrsa", "-out", str(home / "app.pem"), "2048"], check=True, capture_output=True)
        settings = grappy_env(home) | {
            "GRAPPY_GITHUB_URL": stack.enter_context(github(readable)),
            "GRAPPY_APP_ID": "1",
            "GRAPPY_CLIENT_ID": "bench",
            "GRAPPY_CLIENT_SECRET": secrets.token_hex(),
            "GRAPPY_WEBHOOK_SECRET": secrets.token_hex(),
        }
        servers = []
        for count, days in SIZES:
            progress(f"storing {count} runs")
            url = f"sqlite:{home}/{count}.db"
            if args.postgres:
                name = f"grappy_bench_{secrets.token_hex(6)}"
                psql(args.postgres, f"CREATE DATABASE {name}")
                stack.callback(psql, args.postgres, f"DROP DATABASE {name} WITH (FORCE)")
                url = urlsplit(args.postgres)._replace(path=name).geturl()
            env = settings | {"GRAPPY_DATABASE_URL": url}
            subprocess.run([args.grappy, "runs"], env=env, check=True, capture_output=True)
            rows = runs(count, days, args.repositories)
            store(url, args.repositories, rows)
            address, deep = stack.enter_context(serving(args.grappy, env)), rows[count // 20]
            servers.append(Server(address, {name: sign_in(address, name) for name in readable}, f"{deep[6]}-{deep[0]}"))
        cases = [(person, view) for person in readable for view in views if readable[person] or not views[view]]
        table = [[person, view, *compare(servers, person, views[view], args.rounds)] for person, view in cases]
        print_table(["Person", "View", "Runs shown", "100 runs, ms", "100,000 runs, ms", "Ratio"], table)


if __name__ == "__main__":
    main()

"""Redis and nginx as child processes on loopback."""

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import subprocess

import redis

from tests.support import until

REDIS_SERVER = os.environ.get("REDIS_SERVER", "redis-server")

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream replicas {{ {servers} keepalive 256; }}
    server {{
        listen 127.0.0.1:{port};
        client_max_body_size 16m;
        location / {{
            proxy_pass http://replicas;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header Connection "";
            proxy_buffering off;
            proxy_read_timeout 1h;
            add_header X-Replica $upstream_addr always;
        }}
    }}
}}
"""


# Below the ports that the system hands out, so that none is taken while its server restarts.
# Each process has a stretch of its own.
_PORTS = itertools.cycle(range(20_000 + os.getpid() % 120 * 100, 32_000)[:100])


def free_port():
    for port in itertools.islice(_PORTS, 100):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no free port")


class Server:
    process = None

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        folder.mkdir(parents=True, exist_ok=True)

    async def start(self):
        log = self.folder / "output.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=output, stderr=output
            )
        await until(lambda: self.process.poll() is not None or self._listens())
        assert self.process.poll() is None, log.read_text()
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        self.kill()


class Redis(Server):
    """It keeps nothing on disk, so it comes back empty unless told to SAVE."""

    password = "a-redis-password"

    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}"

    def command(self):
        settings = {"bind": "127.0.0.1", "port": self.port, "save": ""}
        settings |= {"requirepass": self.password}
        return [REDIS_SERVER, *(text for k, v in settings.items() for text in (f"--{k}", str(v)))]

    def run(self, *command):
        with redis.Redis.from_url(self.url, protocol=2) as client:
            return client.execute_command(*command)

    def user(self, name, *rules):
        """Adds a user who may do all but what `rules` deny, and returns their URL."""
        self.run("ACL", "SETUSER", name, "on", ">pass", "~*", "&*", "+@all", *rules)
        return f"redis://{name}:pass@127.0.0.1:{self.port}"

    @contextlib.contextmanager
    def shutting_out(self, user):
        self.run("ACL", "SETUSER", user, "off")
        self.run("CLIENT", "KILL", "USER", user)
        try:
            yield
        finally:
            self.run("ACL", "SETUSER", user, "on")

    def expire(self, pattern):
        """Ends keys now, in place of waiting out a lease."""
        self.run("DEL", *self.run("KEYS", pattern))

    def contents(self):
        return {key: self.run("GET", key) for key in self.run("KEYS", "*")}

    def commands(self):
        """How often each command has run, counting those inside scripts."""
        ours = ("cmdstat_info", "cmdstat_auth", "cmdstat_client")
        stats = self.run("INFO", "commandstats")
        return {name[8:]: row["calls"] for name, row in stats.items() if not name.startswith(ours)}

    @contextlib.contextmanager
    def frozen(self):
        with frozen(self.process):
            yield


class Nginx(Server):
    """Plain round-robin. It passes a request on only if a replica refused the connection."""

    def __init__(self, folder, ports):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        servers = " ".join(f"server 127.0.0.1:{port} max_fails=0;" for port in ports)
        (folder / "nginx.conf").write_text(NGINX.format(servers=servers, port=self.port))

    def command(self):
        return ["nginx", "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]


@contextlib.contextmanager
def frozen(process):
    """As on a machine that hangs: connections stay open and nothing answers."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


async def timed(work):
    started = asyncio.get_running_loop().time()
    result = await work
    return result, asyncio.get_running_loop().time() - started

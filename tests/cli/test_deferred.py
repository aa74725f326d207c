import subprocess
import sys

PROGRAM = """
import sys
from gateway.cli.deferred import defer
defer("aiohttp")
import gateway.app, gateway.console.routes, gateway.console.pages, gateway.downstream.server
print("aiohttp.client" in sys.modules)
from aiohttp import ClientSession, web
print(ClientSession.__module__, web.Server is gateway.downstream.server.web_server.Server)
"""


def test_the_server_loads_without_the_client_which_is_still_there_for_whoever_asks():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.split() == ["False", "aiohttp.client", "True"]

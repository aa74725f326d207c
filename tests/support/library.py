"""Libraries of prompt files, in folders and in git repositories."""

import os
import subprocess

from tests.support.waiting import until

PDF = {
    "skills/pdf/SKILL.md": "---\nname: pdf\ndescription: Fill forms\n---\nSee refs/forms.md.\n",
    "skills/pdf/refs/forms.md": "Every field has a name.\n",
    "skills/pdf/logo.png": b"\x89PNG\r\n\x1a\n\0\xff",
}


def skill(name, body="Do it.", more=""):
    return f"---\nname: {name}\ndescription: About {name}\n{more}---\n{body}\n"


def write(folder, files):
    """Writes text or bytes at each path, or removes the file for None. Gives the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        file = folder / path
        if content is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def entry(folder, files, **settings):
    """The config entry of a new library."""
    return {"folder": str(write(folder, files)), **settings}


async def becomes(read, expected):
    """Waits until the coroutine function `read` gives this."""

    async def equal():
        return await read() == expected

    await until(equal)


async def problems(gateway, name="team"):
    """Each as `level path:line`, with its message."""
    found = (await gateway.status(name))["problems"]
    return {f"{each['level']} {each['path']}:{each['line']}": each["message"] for each in found}


class Repository:
    """A git repository, whose default branch is `trunk`."""

    def __init__(self, folder):
        self.folder, self.url = write(folder, {}), folder.as_uri()
        self.git("init", "--initial-branch=trunk")

    def git(self, *arguments, given=""):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        ran = subprocess.run(
            ["git", *who, *arguments],
            cwd=self.folder,
            env=env,
            input=given.encode(),
            check=True,
            capture_output=True,
        )
        return ran.stdout.decode().strip()

    def commit(self, files):
        write(self.folder, files)
        self.git("add", "--all")
        self.git("commit", "--message=Change")
        return self.git("rev-parse", "HEAD")

"""Photographs the console of `prompt-gateway demo`: python -m tests.console.screenshot FILE"""

import asyncio
import re
import sys

from tests.console.chromium import chromium

SECONDS_OF_TRAFFIC = 120
TRAFFIC = """async (seconds) => {
  const { ask } = await import("./console/client.js");
  const requests = [
    ["prompts/list"],
    ["prompts/get", { name: "code__commit_message" }],
    ["prompts/get", { name: "tickets__triage", arguments: { ticket: "BUG-102" } }],
    ["prompts/get", { name: "ops__release_notes", arguments: { since: "v1.0" } }],
  ];
  await ask("prompts/get", { name: "tickets__triage" }).catch(() => {});
  await ask("prompts/get", { name: "code__reveiw" }).catch(() => {});
  for (const end = Date.now() + seconds * 1000; Date.now() < end; ) {
    for (const request of requests) await ask(...request);
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}"""


async def photograph(url, path):
    async with chromium() as browser:
        size = {"width": 1280, "height": 1700}
        page = await browser.new_page(viewport=size, device_scale_factor=1.5)
        await page.goto(url)
        await page.get_by_role("option", name="tickets__triage").click()
        await page.evaluate(TRAFFIC, SECONDS_OF_TRAFFIC)
        await page.get_by_role("combobox").click()
        await page.get_by_role("option", name="BUG-101").click()
        await page.get_by_role("button", name="Run prompt").click()
        await page.locator(".message").first.wait_for()
        below = await page.locator("#connect").bounding_box()
        await page.screenshot(path=path, clip={**size, "x": 0, "y": 0, "height": below["y"]})


async def main(path):
    command = (sys.executable, "-m", "gateway", "demo", "--port", "0")
    demo = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        printed = (await demo.stdout.readuntil(b"Ctrl-C")).decode()
        await photograph(re.search(r"Console +(http\S+)", printed)[1], path)
    finally:
        demo.terminate()
        await demo.wait()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
